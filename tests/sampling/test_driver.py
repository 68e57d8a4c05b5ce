"""When a run of NUTS is repeated."""

import numpy as np
import pytest

from gslbnn_stan.sampling.draws import PARAMETERS, Draws
from gslbnn_stan.sampling.driver import Run, sample
from gslbnn_stan.sampling.methods import make_settings


@pytest.mark.parametrize(("apart", "tried"), [(0, [0.9]), (1, [0.9, 0.975])])
def test_chains_that_disagree_on_one_further_parameter_are_run_again(apart, tried):
    rng, seen = np.random.default_rng(0), []

    def run(settings, refinement, last):
        seen.append(settings.adapt_delta)
        variables = {name: rng.normal(size=(4, 1000)) for name in PARAMETERS}
        variables |= {"own": rng.normal(size=(4, 1000, 5)), "constant": np.ones((4, 1000))}
        variables["own"][0, :, 3] += 0 if last else apart
        statistics = {"diverging": np.zeros((4, 1000), bool)}
        return Run(Draws.from_variables(variables), statistics, settings, "", None)

    sample(run, make_settings(seed=1), 0.9)
    assert seen == tried


def test_chains_that_only_mix_slowly_are_lengthened_and_thinned():
    rng, lengths = np.random.default_rng(0), []

    def run(settings, refinement, last):
        lengths.append(settings.draws)
        slow = rng.normal(size=(4, settings.draws // 20)).repeat(20, axis=1)
        statistics = {"diverging": np.zeros(slow.shape, bool)}
        return Run(Draws.from_variables({"own": slow}), statistics, settings, "", None)

    found = sample(run, make_settings(seed=1), 0.9)
    assert lengths == [1000, 1000, 1000, 3000]
    assert (found.settings.draws, len(found.draws)) == (1000, 4000)

"""Fits in threads neither hide one another's warnings nor change the process's filters."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import gslbnn_stan as gsl
from gslbnn_stan.support.arviz_compat import arviz
from gslbnn_stan.support.errors import diverted, note, warn

TOO_SHORT = {"chains": 2, "warmup": 100, "draws": 20}


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


@pytest.fixture
def said():
    """Return a function that lists the warnings shown so far."""
    arviz()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(each.message) for each in caught]


@pytest.fixture
def model(small):
    return gsl.Model(small[0], varying=False, depth=20, prior=gsl.Prior.paper())


def test_diverting_holds_for_one_thread_and_nests(said):
    outer, inner = [], []
    with diverted(on_warning=outer.append, on_note=outer.append):
        in_another_thread(warn, "elsewhere")
        with diverted(on_warning=inner.append):
            warn("inner")
            note("note")
        warn("outer")
    assert (said(), outer, inner) == (["elsewhere"], ["note", "outer"], ["inner"])


def test_every_fit_in_a_pool_of_threads_gives_its_verdict(model, said):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: model.fit(seed=seed, **TOO_SHORT), range(8)))
    warn("afterwards")
    assert sum("effective sample size" in message for message in said()) == 8
    assert said()[-1] == "afterwards"

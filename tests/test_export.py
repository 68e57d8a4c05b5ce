import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.sampling.build import get_program
from gslbnn_stan.support.arviz_compat import chain_statistics


@pytest.mark.parametrize("which", ["small_fit", "awkward_fit"])
def test_plain_cmdstan_gives_the_same_posterior(which, request, tmp_path):
    fit, folder = request.getfixturevalue(which), tmp_path / "out"
    fit.save(tmp_path / "fit.nc")
    assert main(["export", str(tmp_path / "fit.nc"), "-o", str(folder)]) == 0
    # The cache is keyed by the code, so this is the build of exactly the exported program.
    program = get_program((folder / "model.stan").read_text())
    (folder / "model").symlink_to(program.executable)
    subprocess.run([program.toolchain.path / "bin" / "stanc", "model.stan"], cwd=folder, check=True)
    loop = re.search(r"for chain .*?done", (folder / "README.txt").read_text(), re.DOTALL)[0]
    loop = re.sub(r"num_samples=\d+", "num_samples=3000", loop.replace("seed=1 ", "seed=2 "))
    subprocess.run(["sh", "-ec", loop], cwd=folder, check=True, capture_output=True)

    chains = [pd.read_csv(path, comment="#") for path in sorted(folder.glob("draws_*.csv"))]
    assert len(chains) == fit.settings.chains
    summary = fit.summary(interval=0.8)
    for name, column in zip(summary.index, ("theta", "delta", "b", "beta.1"), strict=False):
        draws = np.array([chain[column] for chain in chains])
        error = np.hypot(chain_statistics(draws)["mcse_mean"], summary.loc[name, "mcse_mean"])
        assert draws.mean() == pytest.approx(summary.loc[name, "mean"], abs=4 * error)
        below = [(draws < summary.loc[name, end]).mean() for end in ("low", "high")]
        assert below == pytest.approx([0.1, 0.9], abs=0.05)

    data, pairs = json.loads((folder / "data.json").read_text()), pd.read_csv(folder / "pairs.csv")
    np.testing.assert_allclose(pairs["distance"], data["distance"])
    labels = dict(zip(data["labelled"], data["label"], strict=True))
    assert pairs.set_index("pair")["label"].dropna().to_dict() == labels


def test_a_model_and_its_fits_export_the_same_data(small_model, map_fit, tmp_path):
    of_model = gsl.export_stan(small_model, tmp_path / "model")
    of_fit = gsl.export_stan(map_fit, tmp_path / "fit")
    assert (of_model / "data.json").read_text() == (of_fit / "data.json").read_text()
    exact = gsl.export_stan(small_model.fit(method="map", exact=True, seed=1), tmp_path / "exact")
    assert json.loads((exact / "data.json").read_text())["K"] == 0
    with pytest.raises(gsl.InputError, match="Cannot make the folder"):
        gsl.export_stan(small_model, of_fit / "data.json")

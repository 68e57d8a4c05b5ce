"""The rolling windows example, on its own prices and on a user's."""

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from batch.harness import read_summary
from helpers import ROOT

EXAMPLE = ROOT / "examples" / "rolling_windows.py"


@pytest.mark.slow
def test_it_finds_the_stock_that_changes_sector(tmp_path, python):
    example = python(EXAMPLE, "--step", 600, MPLBACKEND="Agg")
    assert example.finish() == 0, example.stderr
    assert matplotlib.image.imread(tmp_path / "rolling_windows.png").std() > 0
    first, last = (
        pd.read_csv(file).set_index(["source", "target"])["probability"]["bank0"]
        for file in sorted((tmp_path / "rolling_windows" / "fits").glob("*.edges.csv"))
    )
    assert first.filter(like="bank").mean() > first.filter(like="tech").mean() + 0.3
    assert last.filter(like="tech").mean() > last.filter(like="bank").mean() + 0.3


def test_it_takes_a_dated_price_table(project, python):
    returns = pd.concat(pd.read_csv(project / "data" / f"{name}.csv") for name in "ab")
    prices = np.exp(returns.cumsum() / 100).set_axis(pd.date_range("2020-01-01", periods=80))
    prices.to_csv(project / "prices.csv", index_label="Date")
    words = "--prices prices.csv --sectors groups.csv --window 40 --step 40"
    example = python(EXAMPLE, *words.split(), cwd=project, MPLBACKEND="Agg")
    assert example.finish() == 0, example.stderr
    assert list(read_summary(project / "rolling_windows/fits").index) == ["day-00040", "day-00080"]
    assert (project / "rolling_windows.png").exists()

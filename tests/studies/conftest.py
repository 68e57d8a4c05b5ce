import runpy
from types import SimpleNamespace

import matplotlib
import pytest
from support import ROOT

matplotlib.use("agg")


@pytest.fixture(scope="session")
def simulate():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/subjects.py")))

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Twelve observations of five awkwardly named nodes, some negative and some in thousands."""
    values = np.random.default_rng(0).normal(500, 900, (12, 5)).round(2)
    return pd.DataFrame(values, columns=["Zürich", "NA", "007", "New York", "Oslo"])


@pytest.fixture
def save(tmp_path):
    """Return a function that writes text or bytes to a file and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write

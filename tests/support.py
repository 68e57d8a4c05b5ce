"""Helpers that several test files share."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def shared_file(name):
    """Return a path under the reference folder, or skip the test where that is absent."""
    if not SHARED.is_dir():
        pytest.skip("the reference data (../shared) is not beside this checkout")
    return SHARED / name


def reference():
    return json.loads(shared_file("reference.json").read_text())

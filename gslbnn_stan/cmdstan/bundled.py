"""The compiled programs that a platform wheel holds. ``tools/bundle.py`` puts them there."""

from __future__ import annotations

import hashlib
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "bundled"
#: Beside the programs: the version of the CmdStan that built them.
VERSION_FILE = "cmdstan-version.txt"


def bundled_executable(code: str) -> Path:
    """Return where a build of exactly this code would be."""
    return FOLDER / hashlib.sha256(code.encode()).hexdigest()[:16] / "gslbnn"

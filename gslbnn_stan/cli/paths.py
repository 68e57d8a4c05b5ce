"""Checking a command's output path before any work is done."""

from __future__ import annotations

import argparse
import os

from ..errors import InputError
from ..files import check_writable
from .inputs import PATH_OPTIONS


def check_output(args: argparse.Namespace, option: str = "output") -> None:
    """Refuse an output path that cannot be written, or that is one of the inputs."""
    target = check_writable(getattr(args, option))
    for name in (*PATH_OPTIONS, "fit", "prior"):
        given = getattr(args, name, None) or []
        for path in given if isinstance(given, list) else [given]:
            if target.exists() and os.path.exists(path) and target.samefile(path):
                raise InputError(f"The output {path} is also an input. Choose another path.")

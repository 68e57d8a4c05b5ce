"""Checking a command's output path before any work is done."""

from __future__ import annotations

import argparse
import os

from ..options.inputs import input_files
from ..support.errors import InputError
from ..support.files import check_writable


def check_output(args: argparse.Namespace, option: str = "output") -> None:
    """Refuse an output path that cannot be written, or that is one of the inputs."""
    target = check_writable(getattr(args, option))
    others = filter(
        None, map(vars(args).get, ("fit", "prior", "stan_file", "stan_data", "subjects"))
    )
    for path in (*input_files(args), *others):
        if target.exists() and os.path.exists(path) and target.samefile(path):
            raise InputError(f"The output {path} is also an input. Choose another path.")

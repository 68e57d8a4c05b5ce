"""Many first runs at once share one compilation."""

import shlex

import pytest

import gslbnn_stan as gsl
from gslbnn_stan.sampling.build import builtin_program

RUNS = 8

# It stands in for the compiler, which takes over a minute, and ends when the test lets it.
MAKE = """#!/bin/sh
echo "$1" >> {folder}/builds
while [ ! -e {folder}/go ]; do sleep 0.1; done
cp {built} "$1"
"""


@pytest.mark.slow
def test_eight_first_runs_at_once_on_an_empty_cache_compile_once(project, tmp_path, gslbnn):
    program, cmdstan = builtin_program("reparameterised"), tmp_path / "cmdstan"
    (cmdstan / "bin").mkdir(parents=True)
    (cmdstan / "bin" / "stanc").symlink_to(program.toolchain.stanc)
    (cmdstan / "makefile").write_text(f"CMDSTAN_VERSION := {program.toolchain.version}\n")
    make = cmdstan / "counting-make"
    paths = {"folder": cmdstan, "built": program.executable}
    make.write_text(MAKE.format(**{name: shlex.quote(str(path)) for name, path in paths.items()}))
    make.chmod(0o755)
    environment = {
        "GSLBNN_CACHE_DIR": str(tmp_path / "cache"),
        "GSLBNN_NO_INSTALL": "1",
        "CMDSTAN": str(cmdstan),
        "MAKE": str(make),
        "CXX": "true",
    }
    fit = "fit --signals data/a.csv --groups groups.csv --depth 9 --method map --exact --cores 1 -o"
    runs = [gslbnn(*fit.split(), f"{n}.nc", cwd=project, **environment) for n in range(RUNS)]
    for run in runs:
        run.wait_for(
            lambda run=run: "Compiling" in run.stderr or "Waiting for another" in run.stderr,
            "it needs the program",
        )
    (cmdstan / "go").touch()
    assert [run.finish() for run in runs] == [0] * RUNS
    assert len((cmdstan / "builds").read_text().splitlines()) == 1
    assert len({gsl.load_fit(project / f"{n}.nc").draws.theta.item() for n in range(RUNS)}) == 1

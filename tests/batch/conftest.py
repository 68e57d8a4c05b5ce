import shutil

import pytest
from batch.harness import Command, failures, make_project, run_here

import gslbnn_stan as gsl


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A project whose three jobs have run, one after the other, into ``out``."""
    folder = tmp_path_factory.mktemp("unbroken")
    with pytest.warns(gsl.GslWarning, match="unconverged"):
        summary = run_here(make_project(folder), folder / "out")
    assert not failures(summary), list(summary["message"])
    return folder


@pytest.fixture
def project(tmp_path):
    """A project that has not run."""
    return make_project(tmp_path / "project").parent


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of `unbroken`, in another place."""
    return shutil.copytree(unbroken, tmp_path / "finished")


@pytest.fixture
def python(tmp_path):
    """Start Python commands, and end what is left of them after the test."""
    commands = []

    def start(*words, cwd=tmp_path, **environment):
        commands.append(Command(tmp_path / f"command-{len(commands)}", words, cwd, environment))
        return commands[-1]

    yield start
    for command in commands:
        command.end()


@pytest.fixture
def gslbnn(python):
    return lambda *words, **options: python("-m", "gslbnn_stan", *words, **options)

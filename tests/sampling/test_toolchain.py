"""Choosing a CmdStan and caching builds, with stand-ins whose `make` takes no time."""

import shutil
import subprocess
import sys
import threading
import traceback
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import ROOT

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.sampling import build, toolchain
from gslbnn_stan.sampling.toolchain import managed_prefix
from gslbnn_stan.support.parallel import run_tool

BUILDS = (
    "echo built >> builds; printf '#!/bin/sh\\necho stan_version_major = 2\\n' > $@; chmod +x $@"
)


def make_cmdstan(path, version="2.38.0", recipe=BUILDS):
    (path / "bin").mkdir(parents=True)
    (path / "bin/stanc").touch(0o755)
    (path / "bin/stanc").write_text("#!/bin/sh\n")
    (path / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n%/gslbnn:\n\t{recipe}\n")
    return path


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """A machine without CmdStan, and the list of downloads that were started on it."""
    for name in ("CMDSTAN", "CONDA_PREFIX", "GSLBNN_NO_INSTALL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GSLBNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CXX", "true")
    started = []

    def download(command, env):
        started.append(command)
        make_cmdstan(managed_prefix() / "bin/cmdstan", "2.39.0")

    monkeypatch.setattr(toolchain, "run_tool", download)
    return started


def test_the_users_cmdstan_is_used_and_builds_once_per_source(tmp_path, downloads):
    make_cmdstan(tmp_path / ".cmdstan/cmdstan-2.37.0", "2.37.0")
    own = make_cmdstan(tmp_path / ".cmdstan/cmdstan-2.38.0")
    first, second, other = build.get_program(), build.get_program(), build.get_program("// other")
    assert first == second
    assert first.toolchain.path == own
    assert other.executable != first.executable
    assert (own / "builds").read_text().count("built") == 2
    assert not downloads


def test_without_one_the_download_is_announced_and_happens_once(downloads, caplog):
    assert build.get_program() == build.get_program()
    assert len(downloads) == 1
    assert "Downloading CmdStan and a C++ compiler from conda-forge" in caplog.text


def test_an_interrupted_installation_and_a_broken_executable_are_redone(downloads):
    make_cmdstan(managed_prefix() / "bin/cmdstan", recipe="false")
    executable = build.get_program().executable
    assert len(downloads) == 1
    executable.write_text("")
    assert build.starts(build.get_program().executable)


@pytest.mark.parametrize(
    ("fault", "message"), [({"version": "2.30.1"}, "too old"), ({"recipe": "false"}, "build")]
)
def test_a_cmdstan_that_does_not_work_gives_way(tmp_path, monkeypatch, capsys, fault, message):
    monkeypatch.setenv("CMDSTAN", str(make_cmdstan(tmp_path / "own", **fault)))
    for _ in range(2):
        with pytest.warns(gsl.GslWarning, match=message):
            assert build.get_program().toolchain.version == "2.39.0"
    assert main(["doctor"]) == 0
    assert "(from the CMDSTAN variable): unusable" in capsys.readouterr().out


def test_the_download_can_be_forbidden(monkeypatch, downloads, capsys):
    assert main(["doctor"]) == 0
    monkeypatch.setenv("GSLBNN_NO_INSTALL", "1")
    with pytest.raises(gsl.RunError, match="GSLBNN_NO_INSTALL forbids"):
        build.get_program()
    assert main(["doctor"]) == 1
    assert "install CmdStan yourself" in capsys.readouterr().out
    assert not downloads


def test_a_failed_download_names_its_cause(monkeypatch):
    def offline(command, env):
        raise subprocess.CalledProcessError(1, command, "Traceback\nGatewayError: dns error\n")

    monkeypatch.setattr(toolchain, "run_tool", offline)
    with pytest.raises(gsl.RunError, match="dns error"):
        build.get_program()


def test_awkward_cache_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("GSLBNN_CACHE_DIR", str(tmp_path / "my cache"))
    with pytest.raises(gsl.RunError, match="has a space"):
        build.get_program()
    monkeypatch.setenv("CMDSTAN", str(make_cmdstan(tmp_path / "own")))
    assert build.starts(build.get_program().executable)
    monkeypatch.setenv("GSLBNN_CACHE_DIR", str(tmp_path / "own/makefile/cache"))
    with pytest.warns(gsl.GslWarning), pytest.raises(gsl.RunError, match="writable folder"):
        build.get_program()


def test_the_wheel_holds_every_module_and_stan_file(tmp_path):
    source = tmp_path / "source"
    for folder in ("gslbnn_stan", "stan"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {p.relative_to(source).as_posix() for p in source.glob("*/**/*") if p.is_file()}
    command = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", command], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.replace("gslbnn_stan/stan/", "stan/") for name in wheel.namelist()} >= expected


def test_the_installer_outlasts_a_busy_mirror_and_keeps_its_password(monkeypatch):
    asked, commands = [], []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            found = self.path.endswith("/repodata.json")
            self.send_response(404 if not found else 200 if asked.count(self.path) > 1 else 503)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        def do_HEAD(self):
            self.send_response(404)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(
        toolchain, "run_tool", lambda words, env: run_tool(commands.append(words) or words, env=env)
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://me:s3cret@127.0.0.1:{server.server_port}"
        monkeypatch.setattr(toolchain, "_settings", lambda: {"channel_alias": address})
        # It gets as far as the solver, which finds the mirror empty.
        with pytest.raises(gsl.RunError, match=r"(?i)no candidates") as error:
            build.get_program()
        server.shutdown()
    assert asked.count("/conda-forge/noarch/repodata.json") == 2
    assert "s3cret" not in "".join([*traceback.format_exception(error.value), *commands[0]])

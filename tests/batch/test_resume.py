"""Which jobs a second run skips, and that the folder is sound at every moment."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from batch.harness import (
    DEFAULTS,
    NAMES,
    SUBJECTS,
    failures,
    read_summary,
    run_here,
    stamps,
    write_manifest,
    write_signals,
)

import gslbnn_stan as gsl
from gslbnn_stan.batch.manifest import read_manifest
from gslbnn_stan.batch.store import Folder, plan
from gslbnn_stan.support.files import PARTIAL_PREFIX

pytestmark = pytest.mark.filterwarnings("ignore:Not every job is ok")


def left_to_do(project, output="out"):
    steps = plan(read_manifest(project / "jobs.toml"), Folder(project / output), 0)
    return [step.job.name for step in steps if step.action != "skip"]


def test_a_moved_project_is_skipped_and_its_summary_rebuilt(finished, unbroken):
    before = stamps(finished / "out")
    (finished / "out" / "summary.csv").unlink()
    (finished / "data" / "a.csv").touch()
    gsl.fit_batch(finished / "jobs.toml", finished / "out")
    assert stamps(finished / "out") == before
    pd.testing.assert_frame_equal(read_summary(finished / "out"), read_summary(unbroken / "out"))


@pytest.mark.parametrize(
    "key",
    [
        "depth = 31",
        "draws = 151",
        "seed = 1",
        "prior = 'paper'",
        "transform = 'rank'",
        "covariates = 'auto'",
        "exact = true",
    ],
)
def test_a_changed_setting_is_noticed(finished, key):
    write_manifest(finished, SUBJECTS + key)
    assert left_to_do(finished) == NAMES


def test_cores_and_the_place_of_a_key_do_not_matter(finished):
    write_manifest(finished, SUBJECTS.replace("depth = 30", "") + "cores = 2\ndepth = 30")
    assert left_to_do(finished) == []


def test_changed_data_and_damaged_output_are_noticed(finished):
    write_signals(finished / "data" / "a.csv", 99)
    assert left_to_do(finished) == ["s-a"]
    fit = finished / "out" / "s-b.nc"
    fit.write_bytes(fit.read_bytes()[:-1])
    assert left_to_do(finished) == ["s-a", "s-b"]
    for damage in ("", "[]", '{"format": 1}', '{"format": "x"}'):
        (finished / "out" / ".gslbnn-batch" / "s-c.json").write_text(damage)
        assert left_to_do(finished) == NAMES


def test_a_job_that_now_fails_keeps_its_earlier_fit_and_says_so(finished):
    data, before = finished / "data" / "a.csv", stamps(finished / "out")
    good = data.read_bytes()
    data.write_text("")
    row = run_here(finished / "jobs.toml", finished / "out").loc["s-a"]
    assert row["status"] == "failed" and pd.isna(row["theta_mean"])
    assert "s-a.nc in the folder is from an earlier run" in row["message"]
    data.write_bytes(good)
    assert not failures(run_here(finished / "jobs.toml", finished / "out"))
    assert stamps(finished / "out") == before


def test_the_folder_is_sound_wherever_a_kill_could_leave_it(project, monkeypatch):
    """Files appear only by renaming, so the states just before each rename are all there are."""
    text = '[jobs.j]\nsignals = "data/a.csv"\ntest.signals = "data/b.csv"'
    manifest, output = write_manifest(project, DEFAULTS + text), project / "out"
    states, rename = [], Path.replace

    def copy_then_rename(source, target):
        if output in Path(target).parents:
            states.append(shutil.copytree(output, project / f"state-{len(states)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        run_here(manifest, output)
    assert {(state / "j.nc").exists() for state in states} == {False, True}
    for state in states:
        present = [gsl.load_fit(fit) for fit in state.glob("*.nc")]
        assert left_to_do(project, state.name) == ([] if present else ["j"])
    assert list(states[-1].glob(f"{PARTIAL_PREFIX}*"))
    run_here(manifest, states[-1])
    assert not list(states[-1].rglob(f"{PARTIAL_PREFIX}*"))


@pytest.fixture
def format_1(tmp_path):
    """A folder that commit 884f5ae wrote. Never write it again: add another beside it."""
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "format-1")


def test_a_folder_from_a_later_release_is_refused(format_1):
    (record,) = (format_1 / "out" / ".gslbnn-batch").glob("*.json")
    record.write_text(json.dumps({"format": 2}))
    with pytest.raises(gsl.InputError, match="newer format 2"):
        gsl.fit_batch(format_1 / "jobs.toml", format_1 / "out")


def test_a_folder_from_the_first_release_opens_and_keeps_its_files(format_1):
    written = read_summary(format_1 / "out")
    [job] = written.index
    before = {path: path.read_bytes() for path in format_1.glob(f"out/{job}.*")}
    old = gsl.load_fit(format_1 / f"out/{job}.nc")
    assert old.summary().loc["theta", "mean"] == pytest.approx(written["theta_mean"][job])
    summary = gsl.fit_batch(format_1 / "jobs.toml", format_1 / "out").set_index("job")
    assert "fitted before 0.3.0, which changes results" in summary["message"][job]
    assert summary["theta_mean"][job] == pytest.approx(written["theta_mean"][job])
    assert {path: path.read_bytes() for path in before} == before


def test_an_earlier_releases_fit_is_kept_when_its_job_has_changed(format_1):
    [fit] = format_1.glob("out/*.nc")
    before = fit.read_bytes()
    with (format_1 / "signals-a.csv").open("a") as stream:
        stream.write("\n")
    gsl.fit_batch(format_1 / "jobs.toml", format_1 / "out")
    assert [path.read_bytes() for path in format_1.glob("out/*.nc.earlier-*")] == [before]
    assert fit.read_bytes() != before


def test_a_file_that_the_user_changed_is_kept(format_1):
    [job] = read_summary(format_1 / "out").index
    (format_1 / f"out/{job}.edges.csv").write_text("my notes")
    gsl.fit_batch(format_1 / "jobs.toml", format_1 / "out")
    assert [path.read_text() for path in format_1.glob("out/*.changed-*")] == ["my notes"]

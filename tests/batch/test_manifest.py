"""What a manifest expands to, and how a faulty one is refused."""

import pytest
from batch.harness import DEFAULTS, NAMES, write_manifest, write_signals

import gslbnn_stan as gsl
from gslbnn_stan.batch.manifest import map_files, read_manifest
from gslbnn_stan.cli.main import build_parser, main
from gslbnn_stan.options import FIT_FLAGS

JOB = '[jobs.j]\nsignals = "data/a.csv"\n'


def jobs_of(project, text):
    return {job.name: job for job in read_manifest(write_manifest(project, DEFAULTS + text))}


def test_keys_mean_what_the_flags_of_fit_mean(project, monkeypatch):
    monkeypatch.chdir(project)
    text = """
    [jobs.j]
    signals = ["data/a.csv", "data/b.csv"]
    transform = ["rank", "center"]
    covariates = ["auto", "near=data/c.csv"]
    density = [0.1, 0.3]
    prior_b = [-1, 2]
    adapt-delta = 0.9
    header = false
    nodes-in-rows = true
    drop = [3, "x"]
    seed = 5
    """
    write_manifest(project, DEFAULTS + text)
    (job,) = read_manifest("jobs.toml")
    flags = (
        "--signals data/a.csv data/b.csv --transform rank --transform center --covariates auto "
        "near=data/c.csv --density 0.1 0.3 --prior-b -1 2 --adapt-delta 0.9 --no-header "
        "--nodes-in-rows --drop 3 x --seed 5 --groups groups.csv --metric correlation --depth 30 "
        "--chains 2 --warmup 150 --draws 150 -o unused"
    )
    expected = vars(build_parser().parse_args(["fit", *flags.split()]))
    del expected["output"], expected["command"]
    assert vars(FIT_FLAGS.namespace(map_files(job.fit, lambda f: f.word(f.path)))) == expected


def test_a_job_replaces_or_takes_back_defaults(project):
    text = '[jobs.j]\ndistances = "d.csv"\nedges = "e.csv"\nmetric = false\ndepth = 9'
    options = jobs_of(project, text)["j"].fit
    assert options["depth"] == 9
    assert not {"groups", "metric"} & set(options)


def test_stars_pair_files_and_multiply_with_the_grid(project):
    text = """
    [jobs.s]
    signals = "data/*.csv"
    edges = "labels/*_edges.csv"
    test.signals = "later/*.csv"
    grid.depth = [10, 20]
    grid.density = [[0.1, 0.2]]
    """
    jobs = jobs_of(project, text)
    assert list(jobs) == [f"s-{s}-density=0.1_0.2-depth={d}" for d in (10, 20) for s in "abc"]
    job = jobs["s-b-density=0.1_0.2-depth=20"]
    files = ["data/b.csv", "labels/b_edges.csv", "later/b.csv"]
    assert job.paths == [str(project / file) for file in files]
    assert job.varied == {"match": "b", "grid_density": "0.1 0.2", "grid_depth": 20}
    assert (job.fit["depth"], job.fit["density"]) == (20, [0.1, 0.2])


def test_patterns_take_folders_parts_and_odd_names(project):
    for name in ("sub-1/sub-1[x].mat", "sub-a,b/sub-a,b[x].mat", "sub-3/sub-3x.mat"):
        write_signals(project / name, 0)
    jobs = jobs_of(project, '[jobs.s]\nsignals = "./sub-*/sub-*[x].mat:X"')
    assert list(jobs) == ["s-1", "s-a_b"]
    (file,) = jobs["s-1"].fit["signals"]
    assert (file.path, file.part) == (str(project / "sub-1/sub-1[x].mat"), "X")


def test_a_seed_follows_from_the_batch_seed_and_the_name_alone(project):
    alone = jobs_of(project, JOB)["j"].fit["seed"]
    jobs = jobs_of(project, JOB.replace(".j]", ".first]") + JOB)
    assert jobs["j"].fit["seed"] == alone != jobs["first"].fit["seed"]
    (job,) = read_manifest(write_manifest(project, DEFAULTS.replace("seed = 7", "seed = 8") + JOB))
    assert job.fit["seed"] != alone


def test_test_files_are_read_with_the_layout_of_the_training_files(project):
    job = jobs_of(project, JOB + 'nodes-in-rows = true\ntest.signals = "t.csv"')["j"]
    assert job.test["nodes_in_rows"] is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "dept = 3", r"\[jobs.j\]: Unknown key 'dept'. Did you mean 'depth'"),
        (JOB + "grid.chanes = [1]", "Did you mean 'chains'"),
        (JOB + "test.signal = 'a'", "test: Unknown key 'signal'. Did you mean 'signals'"),
        (JOB + "test-signals = 'a'", "Did you mean 'test.signals'"),
        (JOB + "test.groups = 'a'", "test: One of --signals and --distances"),
        ("chanes = 2\n" + JOB, r"\[defaults\]: Unknown key 'chanes'"),
        ("[job.j]", "Did you mean 'jobs'"),
        ("", "no jobs"),
        ("[jobs]\nj = 3", "must be a table"),
        ("[jobs.j]", "--signals and --distances is required"),
        (JOB + "distances = 'd.csv'", "together need --no-labels"),
        (JOB + "output = 'x.nc'", "no output key"),
        (JOB + "depth = 'three'", "depth: invalid int"),
        (JOB + "depth = true", "depth must be a number"),
        (JOB + "depth = [1, 2]", r"write grid.depth = \["),
        (JOB + "grid.depth = [5, 0]", "depth must be"),
        (JOB + "grid.depth = 5", "must be a list"),
        (JOB + "grid.depth = [5, 5]", "would write the same files"),
        (JOB + "depth = 4\ngrid.depth = [5]", "both alone and in the grid"),
        (JOB + "exact = 'yes'", "true or false"),
        (JOB + "density = 0.2", "list of 2 values"),
        (JOB + "density = [0.4, 0.2]", "not a reachable range"),
        (JOB + "cores = 0", "cores must be"),
        (JOB + "method = 'nutz'", "choose from .*nuts"),
        (JOB + "method = 'map'", "does not apply to the method map"),
        (JOB + "transform = 'logreturns'", "Did you mean 'log-returns'"),
        (JOB + "prior = 'absent.json'", "absent.json cannot be read"),
        ("[jobs.j]\ndistances = 'd.csv'", "apply to --signals"),
        ("[jobs.j]\nsignals = 'date/*.csv'", r"No file matches .*date/\*.csv"),
        ("[jobs.j]\nsignals = '**/*.csv'", "one . for each level"),
        (JOB + JOB.replace(".j]", ".J]"), "would write the same files"),
        (JOB + "depth = 0\n[jobs.k]", r"(?s)\[jobs.j\]: .*\[jobs.k\]: "),
        (JOB + "depth = ?", "not valid TOML.*line 12"),
        *[
            (JOB.replace(".j]", f".'{name}']"), "cannot name a job")
            for name in ("../up", "/root", "a/b", r"a\b", "..", ".hidden", "", "C:x")
        ],
        (JOB.replace(".j]", f".{'x' * 300}]"), "Shorten it"),
    ],
)
def test_a_faulty_manifest_is_refused_before_anything_is_written(project, text, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.fit_batch(write_manifest(project, DEFAULTS + text), project / "out")
    assert not (project / "out").exists()


def test_an_input_is_never_written_over(project):
    write_signals(project / "summary.csv", 0)
    before = (project / "summary.csv").read_bytes()
    manifest = write_manifest(project, DEFAULTS + '[jobs.j]\nsignals = "summary.csv"')
    with pytest.raises(gsl.InputError, match="also an output"):
        gsl.fit_batch(manifest, project)
    assert (project / "summary.csv").read_bytes() == before


def test_dry_run_lists_the_jobs_and_writes_nothing(project, capsys):
    assert main(["batch", str(project / "jobs.toml"), "-o", str(project / "o"), "--dry-run"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [line[:2] for line in lines] == [[name, "fit"] for name in NAMES]
    assert not (project / "o").exists()

"""Reading a user's Stan file, and what the real stanc says of it."""

import pytest

import gslbnn_stan as gsl
from gslbnn_stan.sampling import build
from gslbnn_stan.sampling.build import read_stan_file, stan_code, stan_dir

PROGRAM = """\
functions {
  #include "my functions.stan"  // the user's
  #include functions/dpg.stan
  /*
  #include absent.stan
  */
}
data { int N; array[N] vector[2] y; }
parameters { real mu; }
transformed parameters { vector[2] both = rep_vector(twice(mu), 2); }
model { y ~ multi_normal(both, identity_matrix(2)); }
generated quantities { real half = mu / 2; }
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    build.describe(stan_code())
    monkeypatch.setattr(build, "_compile", lambda *_: pytest.fail("C++ was compiled"))
    (tmp_path / "my functions.stan").write_text("#include <inner.stan>")
    (tmp_path / "inner.stan").write_text("real twice(real x) {\n  return 2 * x;\n} // no newline")
    (tmp_path / "mine.stan").write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "mine.stan"


def test_a_program_is_made_self_contained_and_described_without_a_build(path):
    code = read_stan_file(path)
    for file in path.parent.glob("*.stan"):
        file.unlink()
    assert build.describe(code, path=path) == build.Description(
        {"N": 0, "y": 2}, {"mu": 0}, {"both": 1}, {"half": 0}
    )


def test_the_users_folder_comes_before_ours(path):
    ours = (stan_dir() / "functions/dpg.stan").read_text().splitlines()[0]
    assert ours in read_stan_file(path)
    (path.parent / "functions").mkdir()
    (path.parent / "functions/dpg.stan").write_text("// replaced")
    assert "// replaced" in read_stan_file(path)
    assert ours not in read_stan_file(path)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("mine.stan", "mu / 2", "nu / 2", r"(?s)mine.stan', line 12,.*\"nu\" not in scope"),
        ("inner.stan", "2 * x", "2 * z", r"(?s)inner.stan', line 2,.*\"z\" not in scope"),
        ("mine.stan", "my functions", "lost", "includes lost.stan, which is not in"),
        ("inner.stan", "real twice", "#include inner.stan\nreal twice", "includes itself"),
    ],
)
def test_a_fault_is_shown_in_the_users_own_file_before_any_build(path, file, old, new, message):
    edited = path.with_name(file)
    edited.write_text(edited.read_text().replace(old, new))
    with pytest.raises(gsl.InputError, match=message):
        build.get_program(read_stan_file(path), path=path)

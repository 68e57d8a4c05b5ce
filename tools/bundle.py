"""Compile the built-in programs, and put them into the package with their libraries and licences.

It needs Linux and patchelf. ``make wheel`` runs it on a copy of the sources.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gslbnn_stan.sampling import build
from gslbnn_stan.sampling.build import builtin_names, get_program, stan_code
from gslbnn_stan.support.parallel import thread_map

# Every Linux has the rest, but its libstdc++ may be too old.
LIBRARIES = re.compile(r"(lib(?:tbb|stdc\+\+|gcc_s)\S*) => (\S+)")
LICENCES = {
    "cmdstan": "LICENSE",
    "stan": "stan/LICENSE.md",
    "stan-math": "stan/lib/stan_math/LICENSE.md",
    "boost": "stan/lib/stan_math/licenses/boost*",
    "eigen": "stan/lib/stan_math/lib/eigen*/COPYING.MPL2",
    "sundials": "stan/lib/stan_math/lib/sundials*/LICENSE",
    "tbb": "stan/lib/stan_math/lib/tbb*/LICENSE",
    "gpl-3": "stan/lib/stan_math/lib/eigen*/COPYING.GPL",
    "gcc-exception": "../../share/licenses/libstdc++/RUNTIME*",
}
EXPRESSION = (
    "MIT AND BSD-3-Clause AND BSL-1.0 AND MPL-2.0 AND Apache-2.0 AND "
    "GPL-3.0-only WITH GCC-exception-3.1"
)
NOTICE = """\
The programs hold code of CmdStan, Stan, Stan Math, Boost, Eigen, SUNDIALS and RapidJSON.
libtbb is oneTBB. libstdc++ and libgcc_s are GCC's, under the GPL 3 with its Runtime Library
Exception. Their licences are in this folder. They are conda-forge's builds, whose recipes name
the sources: https://github.com/conda-forge (cmdstan-feedstock, tbb-feedstock and
ctng-compilers-feedstock).
"""


def copy_binary(source: Path, target: Path, libraries: str) -> None:
    """Copy a program or a library, stripped, so that it looks for libraries beside itself."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    subprocess.run([strip, "--strip-unneeded", target], check=True)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", libraries, target], check=True)


shutil.rmtree(build.FOLDER, ignore_errors=True)
codes = [stan_code(name) for name in builtin_names()]
programs = thread_map(get_program, codes)
cmdstan = programs[0].toolchain.path
strip = next(cmdstan.parent.glob("*-conda-*-strip"), "strip")
for code, program in zip(codes, programs, strict=True):
    executable = build.bundled_executable(code)
    copy_binary(program.executable, executable, "$ORIGIN/../lib")
    shutil.copy(program.executable.with_name("info.json"), executable.parent)
    executable.with_name(build.VERSION_FILE).write_text(program.version)
for name, path in LIBRARIES.findall(
    subprocess.check_output(["ldd", program.executable], text=True)
):
    copy_binary(Path(path), build.FOLDER / "lib" / name, "$ORIGIN")
(notices := build.FOLDER / "licences").mkdir()
(notices / "README.txt").write_text(NOTICE)
for name, pattern in LICENCES.items():
    if not (found := sorted(cmdstan.glob(pattern))):
        sys.exit(f"{cmdstan} has no licence of {name}. Unset CMDSTAN, to use the package's own.")
    shutil.copy(found[0], notices / f"{name}.txt")
# CmdStan ships only RapidJSON's copyright line. The terms are the MIT licence's, as ours are.
root = Path(__file__).resolve().parents[1]
header = next(cmdstan.glob("stan/lib/rapidjson*/rapidjson/fwd.h")).read_text()
terms = (root / "LICENSE").read_text()
owner = re.search(r"Copyright.*", header)[0]
(notices / "rapidjson.txt").write_text(re.sub(r"Copyright.*", owner, terms, count=1))
project = (root / "pyproject.toml").read_text()
project = project.replace('license = "MIT"', f'license = "{EXPRESSION}"')
files = '["LICENSE", "gslbnn_stan/bundled/licences/*"]'
(root / "pyproject.toml").write_text(project.replace('["LICENSE"]', files))

"""Export the Stan program, change it in three ways, fit each, and compare them by LOO.

Each edit is compiled on first use, which takes about a minute.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main as gslbnn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="edit_the_model.png")
args = parser.parse_args()

graphs = gsl.simulate_graphs(graphs=4, nodes=16, radius=0.4, observations=60, seed=2)
for part in ("distances", "labels"):
    matrices = np.zeros((4, 16, 16))
    matrices[:, *np.triu_indices(16, 1)] = getattr(graphs, part).reshape(4, -1)
    np.save(f"{part}.npy", matrices + matrices.transpose(0, 2, 1))
fit = ["fit", "--distances", "distances.npy", "--adjacency", "labels.npy", "--depth", "60"]
fit += ["--prior", "paper", "--seed", "1"]
gslbnn([*fit, "-o", "exported.nc"])
gslbnn(["export", "exported.nc", "-o", "stan"])

EDITS = {
    # A strong opinion that theta is large, which the labels do not share.
    "student_t": {
        "\ndata {": "\ndata {\n  vector[3] opinion;",
        "theta ~ lognormal(prior_theta[1], prior_theta[2]);": (
            "theta ~ student_t(opinion[1], opinion[2], opinion[3]);"
        ),
    },
    # The probit's log odds, from both tails so that neither rounds away.
    "probit": {
        "  return delta * weight - b + x * beta;": """\
  vector[rows(weight)] eta = delta * weight - b + x * beta;
  for (i in 1:rows(eta)) {
    eta[i] = std_normal_lcdf(eta[i]) - std_normal_lcdf(-eta[i]);
  }
  return eta;""",
    },
    "intercepts": {
        "  vector[J] beta;\n}": "  vector[J] beta;\n  vector[G] alpha;\n}",
        "  target += log_lik;": "  alpha ~ normal(0, 0.5);\n  target += log_lik;",
        "log_odds(weight, x, delta, b, beta)": "log_odds(weight, x, delta, b, beta) + alpha[graph]",
    },
}
OPINION = [400, 0.5, 0.005]
Path("opinion.json").write_text(json.dumps({"opinion": OPINION}))


def refit(name: str) -> gsl.Fit:
    """Write one edit of the exported program, and fit it."""
    code = Path("stan/model.stan").read_text()
    for old, new in EDITS[name].items():
        code = code.replace(old, new)
    Path(f"{name}.stan").write_text(code)
    extra = ["--stan-data", "opinion.json"] if name == "student_t" else []
    gslbnn([*fit, "--stan-file", f"{name}.stan", *extra, "-o", f"{name}.nc"])
    return gsl.load_fit(f"{name}.nc")


fits = {"exported": gsl.load_fit("exported.nc")} | {name: refit(name) for name in EDITS}
comparison = gsl.compare(fits, by="pair")
print(comparison.round(2))

plt.errorbar(comparison["elpd_diff"], comparison.index, xerr=comparison["se_diff"], fmt="o")
plt.xlabel("elpd, less that of the best")
plt.savefig(args.output, dpi=110, bbox_inches="tight")

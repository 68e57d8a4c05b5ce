"""Complete one graph of which a fifth of the pairs are labelled, and choose what to label next."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nodes", type=int, default=36)
parser.add_argument("-o", "--output", default="complete_graph.png")
args = parser.parse_args()

truth = gsl.simulate_graphs("block", nodes=args.nodes, within=0.7, observations=200, seed=2)
unknown = np.random.default_rng(2).random(len(truth.labels)) > 0.2
data = truth.with_labels(np.where(unknown, np.nan, truth.labels))

fit = gsl.Model(data).fit(seed=1)
prediction = fit.predict()

selected = gsl.select_edges(prediction, fdr=0.1, unknown_only=True)
print(
    f"Selected {selected.sum()} unknown pairs at a false discovery rate of 0.1: "
    f"{truth.labels[selected].sum():.0f} of the {truth.labels[unknown].sum():.0f} hidden edges."
)
print("Most worth labelling next:")
print(gsl.rank_unknown_pairs(prediction, top=5).round(3))

gsl.plot_prediction(prediction)
plt.savefig(args.output, dpi=90, bbox_inches="tight")

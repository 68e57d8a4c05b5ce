"""The whole workflow: prior, fit, checks, comparison, decisions and a report."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graphs", type=int, default=20, help="to train on")
parser.add_argument("-o", "--output", default="tutorial.png", help="the report goes beside it")
args = parser.parse_args()

# 1. Data. Your own come from GraphData.from_signals or from_distances.
graphs = gsl.simulate_graphs(graphs=args.graphs + 1, observations=100, seed=7)
train, new = graphs[:-1], graphs[-1]

# 2. Without labels, the convex problem gives weights, but no probabilities.
print(gsl.learn_graph(new, degree=5))

# 3. State what you believe, and see what the prior makes of it before fitting.
model = gsl.Model(train, prior=gsl.calibrate_prior(train, degree=(3, 7)))
print(gsl.prior_check(model, draws=200, seed=1))

# 4. Fit, and read the verdict before anything else.
fit = model.fit(seed=1)
print(fit.diagnose(), fit.summary().round(3).to_string(), sep="\n")

# 5. Does the fit reproduce the labels? Does it lean on the prior?
check = gsl.posterior_check(fit, seed=1)
print(check, gsl.prior_sensitivity(fit).round(3), sep="\n")

# 6. Would other layers predict unseen graphs better?
shallow = gsl.Model(train, prior=model.prior, depth=20).fit(seed=1)
print(gsl.compare({"200 layers": fit, "20 layers": shallow}).round(2))

# 7. Decide: which edges of a new graph to report, and which of its nodes is central.
prediction = fit.predict(new)
edges = prediction.to_frame()[gsl.select_edges(prediction, fdr=0.05)]
print(edges[["source", "target", "probability"]].round(3).head(), f"{len(edges)} in all", sep="\n")
centrality = gsl.graph_statistic(prediction, nx.betweenness_centrality, draws=200, seed=1)
print("Chance of being the most central node:")
print(centrality.idxmax(axis=1).value_counts(normalize=True).head(3))

# 8. Share it.
gsl.write_report(fit, Path(args.output).with_suffix(".html"))
figure, (top, bottom) = plt.subplots(2, 3, figsize=(15, 8), layout="constrained")
gsl.plot_prior(fit, ax=top[:2])
gsl.plot_network(prediction, ax=top[2])
gsl.plot_check(check, ax=bottom)
figure.savefig(args.output, dpi=100)

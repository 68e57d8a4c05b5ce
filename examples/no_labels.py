"""Find the signalling network of 11 proteins from 853 cells, without any label.

The data are Sachs et al.'s (2005) observational condition, published at
github.com/cmu-phil/example-causal-datasets. Any table with a column per node will do.
"""

import argparse

import matplotlib.pyplot as plt

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("signals", help="a row per cell, a column per protein")
parser.add_argument("--edges", help="source,target: a known graph, used only to score the result")
parser.add_argument("-o", "--output", default="no_labels.png")
args = parser.parse_args()

data = gsl.GraphData.from_signals(args.signals, edges=args.edges, transforms=["log"])
fit = gsl.Model.without_labels(data).fit(seed=1)
print(fit.diagnose())
prediction = fit.predict()
print(prediction.to_frame()[gsl.select_edges(prediction, fdr=0.1)].round(2).to_string())
if args.edges:
    print(f"Average precision: {prediction.score()['average_precision']:.2f}")

axes = plt.subplots(1, 3, figsize=(16, 5), layout="constrained")[1]
gsl.plot_network(prediction, threshold=0.3, ax=axes[0])
gsl.plot_z_scores(prediction, ax=axes[1:])
plt.savefig(args.output, dpi=110)

"""The paper's synthetic evaluation, and what happens when the test graphs are of another kind.

One fit to geometric graphs with noise-free distances predicts new geometric graphs, other
families, and distances from few signals.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graphs", type=int, default=50, help="to train on; twice as many to test on")
parser.add_argument("-o", "--output", default="synthetic.png")
args = parser.parse_args()


def test_graphs(family: str = "geometric", observations: int | None = None) -> gsl.GraphData:
    """Return the second half of the seed's graphs, which training never sees."""
    graphs = gsl.simulate_graphs(family, graphs=4 * args.graphs, observations=observations, seed=50)
    return graphs[2 * args.graphs :]


train = gsl.simulate_graphs("geometric", graphs=args.graphs, seed=50)
fit = gsl.Model(train, prior=gsl.Prior.paper()).fit(seed=1)
print(fit.summary().round(3).to_string())

families = ("geometric", "erdos-renyi", "barabasi-albert", "block")
tests = {family: test_graphs(family) for family in families}
tests |= {f"{count} signals": test_graphs(observations=count) for count in (1000, 100, 10)}
predictions = {name: fit.predict(data, extrapolate=True) for name, data in tests.items()}
scores = pd.DataFrame(
    {name: p.score() | {"predictive_sd": p.predictive_sd.mean()} for name, p in predictions.items()}
).T
print(scores[["nll_per_graph", "error", "ece", "predictive_sd"]].round(4))

figure, (top, bottom) = plt.subplots(2, 3, figsize=(14, 8.5), layout="constrained")
gsl.plot_prediction(predictions["geometric"], 0, ax=top)
gsl.plot_reliability(predictions["geometric"], ax=bottom[0])
gsl.plot_uncertainty(predictions["geometric"], ax=bottom[1])
shifts = scores[["error", "predictive_sd"]][::-1]
shifts.plot.barh(ax=bottom[2], color=["#0072B2", "#E69F00"], title="Other kinds of test graph")
figure.savefig(args.output, dpi=110)

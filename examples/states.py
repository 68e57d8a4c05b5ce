"""Which US states' incomes move together, with the kilometres between them as the prior.

The folder holds signals.csv and edges.csv: PySAL's incomes per person, and the states' borders.
The centres in state_centres.csv are those of `state.center` in R's package datasets, rounded.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder

centres = pd.read_csv(Path(__file__).with_name("state_centres.csv"), index_col="state")
longitude, latitude = np.radians(centres.to_numpy().T)
points = np.c_[
    np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
]
angles = np.arccos(np.clip(points @ points.T, -1, 1))
kilometres = pd.DataFrame(6371 * angles, centres.index, centres.index)

# The borders only score the result. Neither fit sees them.
data = gsl.GraphData.from_signals(
    folder / "signals.csv", edges=folder / "edges.csv", transforms="log-returns,center"
)
alone = gsl.Model.without_labels(data).fit(seed=1).predict()
fit = gsl.Model.without_labels(data, distances=kilometres).fit(seed=1)
prediction = fit.predict()
scores = pd.DataFrame({"signals alone": alone.score(), "with kilometres": prediction.score()})
print(fit.diagnose(), scores.loc[["average_precision", "nll_per_pair"]].round(3), sep="\n")

figure, axes = plt.subplots(1, 2, figsize=(15, 5.5), width_ratios=[1.7, 1], layout="constrained")
positions = {state: (row.longitude, 1.3 * row.latitude) for state, row in centres.iterrows()}
gsl.plot_strengths(prediction, positions=positions, ax=axes[0])
gsl.plot_distance_prior(prediction, ax=axes[1])
axes[1].set_xlabel("Kilometres between the states' centres")
figure.savefig("states.png", dpi=100)

"""A personality questionnaire, from the file to the figure for a paper and a comparison.

The folder holds answers_with_people.csv and scales.csv: the bfi data of the R package psych.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
answers, scales = folder / "answers_with_people.csv", folder / "scales.csv"

everyone = gsl.GraphData.from_signals(answers, drop=["gender", "age"], groups=scales)
fit = gsl.Model.without_labels(everyone).fit(seed=1)
prediction = fit.predict()
print(prediction.centrality.query("measure == 'strength'").nlargest(5, "mean").round(2))

by_gender = gsl.GraphData.from_signals(answers, by="gender", drop="age")
study = gsl.study(fit, by_gender, formula="~ gender")
print(study.terms.round(3), study.effects.nlargest(5, "probability_differs").round(3), sep="\n")

figure, axes = plt.subplots(1, 3, figsize=(16, 7), width_ratios=[3, 1, 1.4], layout="constrained")
gsl.plot_strengths(prediction, ax=axes[0])
gsl.plot_centrality(prediction, measures=["strength"], ax=[axes[1]])
gsl.plot_effects(study, ax=axes[2])
figure.savefig("questionnaire.png", dpi=110)
gsl.write_report(fit, "questionnaire.html")

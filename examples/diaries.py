"""Students' mood diaries: what predicts what a few hours later, and whether the network changed.

The file has a row for each subject, day and beep: the data of Fried, Papanikolaou and Epskamp.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
table = pd.read_csv(parser.parse_args().file)

people = gsl.GraphData.from_signals(table, by="subject", time=["day", "beep"])
fit = gsl.Model.without_labels(people, lags=1).fit(seed=1)
study = gsl.study(fit)
print(study.lagged.query("source != target").nlargest(8, "probability").round(3))
gsl.write_report(study, "diaries.html")

# To ask about change, everyone's deviations from their own means are put in the order of time.
items = table.columns.drop(["subject", "day", "beep"])
deviations = table[items] - table.groupby("subject")[items].transform("mean")
in_time = deviations.loc[table.sort_values(["day", "beep"]).index]
days = gsl.GraphData.from_signals(in_time)
same_time = gsl.Model.without_labels(days).fit(seed=1)
over_time = gsl.study(same_time, window=len(in_time) // 14, change_points=True)
print(over_time)

figure = plt.figure(figsize=(14, 11), layout="constrained")
axes = figure.subplot_mosaic("AB\nCD", height_ratios=[2, 1])
gsl.plot_lagged(study, ax=[axes["A"], axes["B"]])
gsl.plot_changes(over_time, ax=axes["C"])
gsl.plot_edges_over_time(over_time, ax=axes["D"])
figure.savefig("diaries.png", dpi=100)

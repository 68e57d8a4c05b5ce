"""From the EEG files of two groups of subjects to a population network, a contrast and a report.

The recordings are Begleiter's, published in Helwig's R package eegkitdata. The folder has a table
of times by channels for each subject (s01.csv.gz, ...), and subjects.csv with graph,group.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("-o", "--output", default="eeg_study.png", type=Path)
args = parser.parse_args()

data = gsl.GraphData.from_signals(sorted(args.folder.glob("*.csv.gz")))
fit = gsl.Model.without_labels(data).fit(seed=1)
study = gsl.study(fit, subjects=args.folder / "subjects.csv", contrast="group")
print(fit.diagnose(), study.diagnose(), study, study.terms.round(3), sep="\n")
gsl.write_report(study, args.output.with_suffix(".html"))

axes = plt.subplots(1, 2, figsize=(15, 6.5), layout="constrained")[1]
gsl.plot_groups(study, ax=axes)
plt.savefig(args.output, dpi=110)

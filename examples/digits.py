"""Which handwritten digits are the same digit: real data that comes with scikit-learn.

Each image is a node and its 64 pixels are its observations. The fit learns from sets of
the digits 0 to 4, and predicts sets of 5 to 9, which it has never seen.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--graphs", type=int, default=5, help="to train on, and to test on")
parser.add_argument("-o", "--output", default="digits.png")
args = parser.parse_args()

pixels, digit = load_digits(return_X_y=True)
rng = np.random.default_rng(1)


def image_sets(digits: range) -> gsl.GraphData:
    """Return graphs of eight images of each of these digits. No image is used twice."""
    picks = [rng.choice(np.flatnonzero(digit == d), (args.graphs, 8), False) for d in digits]
    sets = np.hstack(picks)
    return gsl.GraphData.from_signals(
        [pixels[images].T for images in sets],
        groups=[[f"digit {d}" for d in digit[images]] for images in sets],
        metric="correlation",
    )


train, test = image_sets(range(5)), image_sets(range(5, 10))
prediction = gsl.Model(train).fit(seed=1).predict(test)
for name, value in prediction.score().items():
    print(f"{name:<30} {value:.3f}")

gsl.plot_prediction(prediction, 0)
plt.savefig(args.output, dpi=110, bbox_inches="tight")

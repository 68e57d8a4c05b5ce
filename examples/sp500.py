"""Learn from 40 stocks what sharing a sector looks like, and predict it for 42 others.

The prices are Cardoso, Ying and Palomar's, published at github.com/maxwass/gsl-bnn as
data/financial/stock-data-2014-2018.csv, with SP500-sectors.csv beside it. Split the stocks'
columns into two CSV files, and give the sectors as the two columns node,group.
"""

import argparse

import matplotlib.pyplot as plt

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train_prices", help="a row per day, a column per stock")
parser.add_argument("test_prices", help="the same, for other stocks")
parser.add_argument("sectors", help="node,group")
parser.add_argument("-o", "--output", default="sp500.png")
args = parser.parse_args()

train, test = (
    gsl.GraphData.from_signals(
        prices, groups=args.sectors, transforms=["log-returns"], metric="abs-correlation"
    )
    for prices in (args.train_prices, args.test_prices)
)
prior = gsl.calibrate_prior(train, density=(0.2, 0.4))
fit = gsl.Model(train, prior=prior).fit(seed=1)
prediction = fit.predict(test)
for name, value in prediction.score().items():
    print(f"{name:<30} {value:.3f}")
# Sectors are cliques, which pairs that are drawn independently do not make.
print(gsl.posterior_check(fit, test, seed=1))

gsl.plot_prediction(prediction)
plt.savefig(args.output, dpi=110, bbox_inches="tight")

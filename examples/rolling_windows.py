"""Fit rolling windows of a price table as one batch, and plot edge probabilities through time.

Each window gets a fit of its own, with stocks of one sector as the labelled edges. Without a
table, prices are simulated, and halfway through one stock starts to move with another sector.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gslbnn_stan as gsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--prices", help="CSV: a row a day, a column a stock; dates may come first")
parser.add_argument("--sectors", help="CSV with node,group; needed with --prices")
parser.add_argument("--window", type=int, default=120, help="days in a window (%(default)s)")
parser.add_argument("--step", type=int, default=60, help="days between windows (%(default)s)")
parser.add_argument("--folder", type=Path, default="rolling_windows", help="for windows and fits")
parser.add_argument("-o", "--output", default="rolling_windows.png")
args = parser.parse_args()
if bool(args.prices) != bool(args.sectors):
    parser.error("give --prices and --sectors together")


def simulate(days: int = 720) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the prices and the sectors of 18 stocks, of which bank0 turns to tech."""
    rng = np.random.default_rng(1)
    sectors = {f"{sector}{i}": sector for sector in ("bank", "oil", "tech") for i in range(6)}
    factors = pd.DataFrame(rng.normal(size=(days, 3)), columns=["bank", "oil", "tech"])
    returns = pd.DataFrame({stock: factors[sector] for stock, sector in sectors.items()})
    returns.loc[days // 2 :, "bank0"] = factors["tech"]
    returns += rng.normal(size=(days, 1)) / 2 + rng.normal(size=returns.shape) * 1.6
    table = pd.DataFrame({"node": list(sectors), "group": list(sectors.values())})
    return 100 * np.exp(returns.cumsum() / 100), table


prices, sectors = (
    (pd.read_csv(args.prices), pd.read_csv(args.sectors)) if args.prices else simulate()
)
if not pd.api.types.is_numeric_dtype(prices.iloc[:, 0]):
    prices = prices.set_index(pd.to_datetime(prices.pop(prices.columns[0]))).sort_index()
if not (args.step > 0 and 2 < args.window <= len(prices) - args.step):
    parser.error(f"{len(prices)} days do not make two windows; lower --window or --step")

# A file and a job for each window. A second run fits only the windows that are new or changed.
(args.folder / "windows").mkdir(parents=True, exist_ok=True)
sectors.to_csv(args.folder / "sectors.csv", index=False)
jobs, last_days = {}, {}
for end in range(args.window, len(prices) + 1, args.step):
    name = f"day-{end:05}"
    file = args.folder / "windows" / f"{name}.csv"
    prices.iloc[end - args.window : end].to_csv(file, index=False)
    jobs[name] = {"signals": file, "test": {"signals": file}}
    last_days[name] = prices.index[end - 1]
defaults = {
    "groups": args.folder / "sectors.csv",
    "transform": "log-returns",
    "metric": "abs-correlation",
    "seed": 1,
}
summary = gsl.fit_batch({"defaults": defaults, "jobs": jobs}, args.folder / "fits", retries=1)
print(summary[["job", "status", "theta_mean", "max_r_hat", "seconds"]].to_string(index=False))

good = summary["job"][summary["status"] == "ok"]
if len(good) < 2:
    raise SystemExit(f"Too few windows were fitted: {' '.join(summary['message'].unique()[:2])}")
edges = pd.concat(
    pd.read_csv(args.folder / "fits" / f"{name}.edges.csv", keep_default_na=False).assign(
        day=last_days[name]
    )
    for name in good
)
edges["pair"] = edges["source"].astype(str) + " – " + edges["target"].astype(str)
by_pair = edges.groupby("pair")
changeable = by_pair["probability"].std().nlargest(6).index

figure, panels = plt.subplots(2, 3, figsize=(10, 5), sharex=True, sharey=True, layout="constrained")
for panel, pair in zip(panels.flat, changeable, strict=False):
    rows = by_pair.get_group(pair)
    panel.fill_between(rows["day"], rows["probability_low"], rows["probability_high"], alpha=0.25)
    panel.plot(rows["day"], rows["probability"], marker=".")
    panel.set(title=pair, ylim=(-0.03, 1.03))
if isinstance(prices.index, pd.DatetimeIndex):
    figure.autofmt_xdate()
figure.suptitle("The pairs whose edge probability changes most, with 95% intervals")
figure.supxlabel(f"Last day of the {args.window}-day window")
figure.supylabel("Edge probability")
figure.savefig(args.output, dpi=80)

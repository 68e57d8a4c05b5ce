"""A user's script, written against the first release. It must run unchanged in every later one."""

import sys
from dataclasses import replace
from pathlib import Path

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main

folder = Path(sys.argv[1])
graphs = gsl.simulate_graphs("geometric", graphs=8, nodes=14, radius=0.42, observations=50, seed=1)
train, test = graphs[:6], graphs[[6, 7]]

wide = gsl.calibrate_prior(train, density=(0.2, 0.5), depth=40)
prior = replace(wide, b=replace(wide.b, sigma=0.5), delta=gsl.LogNormal(wide.delta.mu, 1.5))
assert wide.delta.median > 0 < wide.beta.scale
assert gsl.Prior(**prior.to_dict()) == prior

model = gsl.Model(train, prior=prior, depth=40, layers="plain", covariates=None)
assert "theta" in model.stan_code()
assert model.stan_data(exact=True)["K"] == 0 < model.stan_data()["K"]
assert len(model.stan_inits(chains=2, seed=3)) == 2
fit = model.fit(chains=4, warmup=500, draws=1000, seed=1, cores=2, progress=False)
assert fit.diagnose().converged and fit.audit.table.passed and fit.audit.modes[0].mass > 0.9
assert list(fit.summary().index) == ["theta", "delta", "b"]
assert fit.draws.beta.shape == (4000, 0) and fit.settings.warmup == 500

fit.save(folder / "fit.nc")
prediction = gsl.load_fit(folder / "fit.nc").predict(test, interval=0.9)
assert list(prediction.to_frame())[:4] == ["graph", "source", "target", "probability"]
assert prediction.score()["auroc"] > 0.9 and gsl.select_edges(prediction, fdr=0.1).any()
assert gsl.add_groups(fit, "log_likelihood").log_likelihood["edge"].dims[-1] == "graph"
assert gsl.compare({"a": fit, "b": fit}, by="pair")["elpd_diff"].abs().max() == 0
assert len(gsl.posterior_check(fit, test, draws=50, seed=1).replicated) == 50
assert gsl.learn_graph(test, degree=4).weight.any()
assert main(["export", str(folder / "fit.nc"), "-o", str(folder / "stan")]) == 0
assert main(["summary", str(folder / "fit.nc"), "--json"]) == 0

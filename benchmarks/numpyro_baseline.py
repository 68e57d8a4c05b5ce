"""The speed baseline: the same model, built as its authors describe theirs.

NumPyro's NUTS, a dense incidence matrix, forward-mode gradients, float32 and a diagonal metric
(or, as METRIC, a dense one),
with one chain per device. Prints JSON. Needs the ``benchmarks`` extra.

    python benchmarks/numpyro_baseline.py DISTANCES.npy ADJACENCY.npy [METRIC WARMUP DRAWS]
"""

from __future__ import annotations

import json
import sys

import numpy as np
import numpyro

CHAINS, DEPTH = 4, 200
numpyro.set_host_device_count(CHAINS)

import jax  # noqa: E402 (the device count must be set first)
import jax.numpy as jnp  # noqa: E402
import numpyro.distributions as dist  # noqa: E402


def model(distances: jax.Array, labels: jax.Array, incidence: jax.Array) -> None:
    """Define the paper's model and prior. Arrays are (graphs, pairs) and (pairs, nodes)."""
    theta = numpyro.sample("theta", dist.LogNormal(np.log(10**-0.5), 2))
    delta = numpyro.sample("delta", dist.LogNormal(np.log(100), np.sqrt(2)))
    b = numpyro.sample("b", dist.LogNormal(0, np.sqrt(2)))
    others = incidence.shape[1] - 1

    def layer(state: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple, None]:
        weights, duals = state
        d = weights @ incidence - others * duals
        duals = (jnp.sqrt(d**2 + 4 * others) - d) / (2 * others)
        return (jax.nn.relu(duals @ incidence.T / 2 - theta * distances), duals), None

    start = jnp.full(distances.shape, 0.5), jnp.full((len(distances), others + 1), 17.0)
    (weights, _), _ = jax.lax.scan(layer, start, None, length=DEPTH)
    numpyro.sample("labels", dist.Bernoulli(logits=delta * weights - b), obs=labels)


def main(
    distances_file: str,
    adjacency_file: str,
    metric: str = "diagonal",
    warmup: str = "500",
    draws: str = "1000",
) -> None:
    """Sample, and print each parameter's mean and bulk ESS."""
    distances, adjacency = np.load(distances_file), np.load(adjacency_file)
    nodes = distances.shape[1]
    sources, targets = np.triu_indices(nodes, 1)
    incidence = np.eye(nodes)[sources] + np.eye(nodes)[targets]
    arrays = (distances[:, sources, targets], adjacency[:, sources, targets], incidence)
    # Started at the prior's medians, no chain sticks on a plateau; that would flatter us.
    sampler = numpyro.infer.NUTS(
        model,
        dense_mass=metric == "dense",
        forward_mode_differentiation=True,
        init_strategy=numpyro.infer.init_to_median,
    )
    mcmc = numpyro.infer.MCMC(
        sampler,
        num_warmup=int(warmup),
        num_samples=int(draws),
        num_chains=CHAINS,
        progress_bar=False,
    )
    mcmc.run(jax.random.PRNGKey(1), *(jnp.asarray(array, jnp.float32) for array in arrays))

    from gslbnn_stan.support.arviz_compat import chain_statistics

    samples = {k: np.asarray(v, float) for k, v in mcmc.get_samples(group_by_chain=True).items()}
    print(json.dumps({k: {"mean": v.mean(), **chain_statistics(v)} for k, v in samples.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])

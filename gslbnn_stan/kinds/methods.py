"""The paragraph that describes a fit in a paper's methods section."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..data.graph import Sample
from ..data.graph_data import GraphData
from ..sampling.diagnosis import Diagnosis
from ..sampling.draws import Draws
from ..sampling.methods import Settings
from ..signals.evidence import evidence_in
from ..signals.normal_means import Hyperprior
from ..support.errors import counted
from .specification import Specification

_REFERENCES = {
    "George and McCulloch, 1993": "George, E. I. and McCulloch, R. E. (1993). Variable selection "
    "via Gibbs sampling. Journal of the American Statistical Association 88, 881-889.",
    "Hoff, 2007": "Hoff, P. D. (2007). Extending the rank likelihood for semiparametric copula "
    "estimation. The Annals of Applied Statistics 1, 265-283.",
    "Minka, 2001": "Minka, T. P. (2001). Expectation propagation for approximate Bayesian "
    "inference. Uncertainty in Artificial Intelligence. arXiv:1301.2294.",
    "Wang, 2015": "Wang, H. (2015). Scaling it up: stochastic search structure learning in "
    "graphical models. Bayesian Analysis 10, 351-377.",
    "Wasserman and Mateos, 2024": "Wasserman, M. and Mateos, G. (2024). Graph structure learning "
    "with interpretable Bayesian neural networks. arXiv:2406.14786.",
}
_METHODS = {
    "pathfinder": "Pathfinder, with importance resampling",
    "advi": "full-rank variational inference, with importance resampling",
    "laplace": "Laplace's approximation, with importance resampling",
    "map": "optimiser, which gives only the mode",
}
Paragraph = list[str]


def negligible_size(draws: Draws) -> float:
    """Return the partial correlation that is two of the spike's standard deviations from zero."""
    return float(2 * np.mean(draws["size"] * draws["spike"]))


def with_references(sentences: Paragraph) -> str:
    """Return the paragraph, and after it the works that it cites."""
    text = " ".join(sentences)
    cited = [reference for citation, reference in _REFERENCES.items() if citation in text]
    return "\n\n".join([text, *cited])


def of_sampling(settings: Settings, diagnosis: Diagnosis, versions: Mapping[str, str]) -> Paragraph:
    """Return the sentences about the sampler, its checks and the software."""
    if settings.method == "nuts":
        method = (
            f"No-U-Turn sampler ({counted(settings.chains or 1, 'chain')} of {settings.draws:,} "
            f"draws after {settings.warmup} of warm-up, target acceptance {settings.adapt_delta}, "
            f"seed {settings.seed})"
        )
    else:
        method = f"{_METHODS[settings.method]} (seed {settings.seed})"
    sentences = [f"The posterior came from Stan's {method}."]
    measures = diagnosis.measures
    if "max_r_hat" in measures:
        sentences.append(
            f"R-hat was at most {measures['max_r_hat']:.3f}, the effective sample size at least "
            f"{min(measures['min_ess_bulk'], measures['min_ess_tail']):.0f}, and the number of "
            f"divergent transitions {measures['divergences']}."
        )
    if "pareto_k" in measures:
        sentences.append(f"The importance weights had a Pareto k of {measures['pareto_k']:.2f}.")
    if not diagnosis.converged:
        sentences.append(f"THE FIT FAILED ITS CHECKS. {' '.join(diagnosis.problems)}")
    sentences.append(
        f"We used gslbnn_stan {versions['gslbnn_stan']} and CmdStan {versions['cmdstan']}."
    )
    return sentences


def of_labels(data: GraphData, specification: Specification, prior: object) -> Paragraph:
    """Return the sentences about a model that learns from labels."""
    source = f" The distances came from {data.preprocessing}." if data.preprocessing else ""
    return [
        "We estimated the probability of each edge with an unrolled dual proximal gradient "
        "network, which turns the distances between nodes into weights, and a Bernoulli likelihood "
        "of the known edges (Wasserman and Mateos, 2024).",
        f"The data were {data.describe()}.{source}",
        f"The model had {specification}.",
        f"The prior was {prior}.",
    ]


def of_scores(data: GraphData, samples: list[Sample], specification: Specification) -> Paragraph:
    """Return the sentences about what was done to the signals before the likelihood."""
    transforms = data.preprocessing.transforms if data.preprocessing else ()
    terms = list(data.layout.adjust)
    if data.layout.has_confounds:
        terms.append("the tables of confounds")
    optional = {
        f"The signals were transformed by {', '.join(transforms)}.": transforms,
        "Each node's ranks were taken as those of a normal variable.": True,
        f"Every node was regressed on {', '.join(terms)}.": terms,
        "Values with ties were taken as cuts of that variable, and so as its noisy measures, with "
        "polychoric correlations.": any(each.noise.any() for each in samples),
        "Counts were taken as Poisson, at a rate whose logarithm is that variable.": any(
            each.are_counts for each in samples
        ),
        "Missing values were taken as missing at random, and filled in by the EM algorithm.": any(
            graph.n_missing for graph in data
        ),
        "Series lost a polynomial trend and any strict cycles that nodes shared, and Bartlett's "
        "formula gave each pair's effective number of rows.": any(
            each.is_series for each in samples
        ),
        "The mean of each row was taken as unobserved.": any(s.lost_mean.any() for s in samples),
        f"Each node was regressed on {counted(specification.lags, 'earlier row')} of all nodes, "
        "under a spike-and-slab prior of its own, and the network is that of the residuals.": (
            specification.lags
        ),
        f"The edges are those left by {counted(specification.factors, 'unobserved common factor')}"
        ".": specification.factors,
    }
    return [sentence for sentence, applies in optional.items() if applies]


def described(data: GraphData) -> str:
    """Return the line about some signals, without a word of labels."""
    return data.with_labels(np.nan * data.labels).describe().replace(", no labels", "")


def of_share(prior: Hyperprior) -> str:
    """Return the sentence about a probability of an edge that all pairs share."""
    return f"Its prior was logit(π) ~ Student-t(4, {prior.location:.2f}, {prior.scale:.2f})."


def of_prior(share: str, draws: Draws) -> Paragraph:
    """Return the sentences about the spike and slab, given that about π."""
    low, high = np.quantile(draws["edge_share"], [0.025, 0.975])
    return [
        f"A pair was an edge with probability π. {share}",
        "An edge's partial correlation was normal, with the "
        "standard deviation s, around μ with probability w and otherwise around -μ. Without an "
        "edge it was normal around 0, with the standard deviation τ.",
        "The priors were log(μ) ~ normal(-1.5, 0.5), log(s/μ) ~ normal(-0.9, 0.4), logit(w) ~ "
        "normal(0, 2) and logit(τ/0.3μ) ~ normal(0, 0.5), times exp(-(2τ/0.1)⁴).",
        f"The posterior mean of π was {draws['edge_share'].mean():.2g} (95% interval {low:.2g} to "
        f"{high:.2g}), that of μ was {draws['size'].mean():.2g}, and partial correlations within "
        f"about ±{negligible_size(draws):.2g} (2τ) counted as negligible.",
        "An edge's strength is the posterior mean of its partial correlation, with a negligible "
        "one counted as zero, and its Bayes factor compares the slab with the spike.",
    ]


def of_signals(
    data: GraphData,
    specification: Specification,
    share: str,
    draws: Draws,
    settings: Settings,
) -> Paragraph:
    """Return the sentences about the model without labels."""
    sentences = [
        "We estimated the network with a Bayesian Gaussian copula graphical model (Hoff, 2007), "
        "with a continuous spike-and-slab prior on its partial correlations (George and McCulloch, "
        "1993; Wang, 2015).",
        f"The data were {described(data)}.",
        *of_scores(data, [each.sample for each in evidence_in(data)], specification),
    ]
    if specification.program:
        name = specification.program.name
        return [*sentences, f"The model and its priors were edited, as the program {name} states."]
    sentences += of_prior(share, draws)
    if settings.exact:
        return [*sentences, "All the parameters were sampled together."]
    return [
        *sentences,
        "The partial correlations were integrated out by expectation propagation (Minka, 2001), "
        "and the other parameters were sampled.",
    ]

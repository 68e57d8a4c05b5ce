"""The paragraph that describes a study in a paper's methods section."""

from __future__ import annotations

from ..kinds.methods import Paragraph, described, of_prior, of_scores
from .comparison import Comparison


def of_comparison(comparison: Comparison, fdr: float) -> Paragraph:
    """Return the sentences about a study of signals."""
    pool = comparison.pool
    design = comparison.design
    samples = [each.sample for each in pool.recordings]
    sentences = [
        "We took each recording to follow a Gaussian copula graphical model (Hoff, 2007).",
        f"The data were {described(pool.data)}.",
        *of_scores(pool.data, samples, comparison.model.specification),
        "Expectation propagation (Minka, 2001) on the pooled recordings chose what each pair is "
        "conditioned on, and each recording then gave an unshrunk estimate of each partial "
        "correlation.",
        "Each pair's estimates were regressed on "
        f"{', '.join(design.terms) or 'an intercept'} by generalised least squares.",
    ]
    if design.has_samples:
        paired = (
            ", and the errors of those that shared people as correlated" if design.paired_by else ""
        )
        sentences.append(
            f"The recordings were taken as samples with no spread of their own{paired}."
        )
    else:
        people = design.person.max() + 1
        paired = f", and one between {people:,} people" if people < len(samples) else ""
        sentences.append(
            f"It had a spread between the recordings of each group{paired}. Each pair's variance "
            "was a sandwich estimate, moderated towards those of the other pairs."
        )
    sentences += [
        "The mean network had a continuous spike-and-slab prior (George and McCulloch, 1993).",
        *of_prior(comparison.model.share_stated, comparison.run.draws),
    ]
    if not design.terms:
        return sentences
    permuted = (
        "dealing the rows out among the recordings again, up to 400 times"
        if design.has_samples
        else "flipping the signs of each person's residuals, 1,000 times"
    )
    test = (
        f"The test of any difference summed exp(z²/4) over pairs, with a p-value from {permuted}."
    )
    return [
        *sentences,
        "A term's effect on a pair was zero, or normal around plus or minus a typical size of at "
        "least two standard errors. The shares of edges and of other pairs that it affected had "
        "beta(1, 4) and beta(1, 15) priors.",
        f"Pairs were selected at an expected false discovery rate of {fdr:g} within each term.",
        "The same data chose the times of the changes." if design.is_chosen else test,
    ]

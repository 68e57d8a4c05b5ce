"""The policy for NUTS's target acceptance rate, ``adapt_delta``.

A model says what shape its posterior has. The more that curves, the shorter the steps must be.
"""

#: Normal, and so narrow that its tails are not skewed.
TIGHT = 0.7
#: Close to normal.
NORMAL = 0.85
#: Skewed, or of a shape that is not known.
SKEWED = 0.9
#: With funnels, or too slow to sample twice.
CURVED = 0.95
#: A ridge that bends, or labels that are all but separable.
RIDGE = 0.96


def for_retry(tried: float) -> float:
    """Return the rate at which a fit repeats a failed run: four times as close to 1."""
    return round(1 - (1 - tried) / 4, 3)


def for_new_fit(tried: float) -> float:
    """Return the rate to advise once a fit has failed; the same one if no higher would help."""
    return max(tried, 0.99 if tried < 0.99 else 0.999)

"""The parameters, their priors, the likelihood, and the frozen description of a model."""

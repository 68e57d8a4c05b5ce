"""Priors, and their calibration to a belief about sparsity."""

"""Fitting without labels, by training on simulations that resemble the data."""

"""Sampling and its diagnostics, and the accelerator of the pooled model."""

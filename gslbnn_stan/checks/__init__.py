"""Predictive checks, cross-validation, sensitivity and decisions."""

"""Checks, cross-validation, decisions, plots and the report."""

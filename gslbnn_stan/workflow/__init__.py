"""Checks, cross-validation, decisions, studies and export."""

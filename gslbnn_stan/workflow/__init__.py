"""Checks, cross-validation, sensitivity, decisions and export."""

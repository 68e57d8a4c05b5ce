"""The ``gslbnn`` command."""

"""The global scan of theta that places the knots and the starts."""

"""What a user holds: `Model`, `Fit` and `Prediction`, and the fit file with its migrations."""

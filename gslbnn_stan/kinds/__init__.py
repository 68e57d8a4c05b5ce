"""The kinds of model. Each owns its Stan program, data, starts, predictor and likelihood."""

"""From draws to each pair's logit, and its scores."""

"""From draws to each pair's probability."""

"""`GraphData`, read or simulated."""

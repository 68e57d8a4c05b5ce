"""One graph as arrays: pairs, names, transforms and metrics."""

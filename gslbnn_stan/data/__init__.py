"""Graphs, their distances and labels, and the files that hold them."""

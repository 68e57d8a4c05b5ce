"""Studies of many graphs on the same nodes: what they share, and where two groups differ."""

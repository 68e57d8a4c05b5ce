"""Many graphs on the same nodes: what they share, and how they differ by group or in time."""

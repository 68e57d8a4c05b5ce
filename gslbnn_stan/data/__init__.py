"""`GraphData`: graphs as arrays, from what was read or simulated."""

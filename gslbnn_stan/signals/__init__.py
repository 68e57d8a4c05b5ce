"""The model of the signals: from a table to each pair's estimate, and on to its posterior."""

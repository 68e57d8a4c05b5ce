"""The dual proximal gradient network in NumPy, and its converged limit."""

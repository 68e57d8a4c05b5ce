"""The unrolled network in NumPy, its parameters and their prior."""

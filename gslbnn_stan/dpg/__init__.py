"""The paper: the unrolled network in NumPy, its prior, and the accelerators of its programs."""

"""The scan of theta, the run of Stan, the audit and the verdict."""

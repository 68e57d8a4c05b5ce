"""Many fits from one manifest, on local processes, a Dask cluster or any executor."""

from .runner import fit_batch

__all__ = ["fit_batch"]

"""Many fits from one manifest, on local processes, a Dask cluster or any executor."""

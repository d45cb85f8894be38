"""Dask's graphs on Treadle. Only `default` and `steps` can be imported without Dask."""

"""Dask's graphs on Treadle. Only `config`, `default` and `steps` can be imported without Dask."""

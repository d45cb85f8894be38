"""Dask's graphs on Treadle. `config`, `default` and `steps` can be imported without Dask."""

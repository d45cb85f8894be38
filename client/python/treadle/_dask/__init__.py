"""Runs Dask's graphs on Treadle, with one Treadle task for each node of a graph.

Begin reading at `scheduler`, which submits a graph. It uses the other modules in this order:

- `annotations` gets the graph from Dask, with the options of each node.
- `shuffles` adds checks to a graph that has a disk shuffle.
- `translation` turns a node into a list of calls, and `literals` pickles the values in them.
- `read_only` and `aliasing` decide which values a call needs its own copies of.
- `client_only` finds the calls that only the client can make, and `splitting` makes them.
- `steps` makes a node's calls in the executor, and `stores` writes a chunk there for da.store().

Two more modules serve every client. `default` makes it Dask's default scheduler, and `config`
carries Dask's configuration to its tasks. These two, and `steps`, can be imported without Dask.
"""

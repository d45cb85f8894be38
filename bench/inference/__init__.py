"""The benchmark of examples/inference. `bench/run inference` runs it; see docs/performance.md."""

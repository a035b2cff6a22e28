"""Benchmarks of cgpu beside SciPy, CuPy and JAX; run from the root of the repository."""

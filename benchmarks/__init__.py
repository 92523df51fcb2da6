"""Benchmarks: the product and its peers, timed in one run."""

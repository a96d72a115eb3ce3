"""Oracles and data that tests and benchmarks share."""

"""Basis functions, which the core computes a tile at a time."""

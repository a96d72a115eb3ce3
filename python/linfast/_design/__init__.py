"""Designs: how the rows of a source become the columns of a model."""

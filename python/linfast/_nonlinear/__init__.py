"""What non-linear least squares needs of Python: the user's function, and SciPy's optimisers."""

"""Sources: the user's data, in whatever container, as a stream of pieces."""

"""Non-linear least squares. The model is Python, so the loop over its batches is too."""

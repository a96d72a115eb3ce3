"""Fitted models, and how they are shown and stored."""

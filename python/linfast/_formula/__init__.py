"""Formulas: their terms, and the safe evaluation of their expressions."""

"""Columns of user data, in the forms that the core reads."""

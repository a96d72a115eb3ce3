"""The passes over the data, which every model shares."""

"""Restoration jobs on arrays, and the loader of model files."""

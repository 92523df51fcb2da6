"""Estimating parameters from the data."""

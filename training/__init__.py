"""Retraining the learned models: `python -m training --help`."""

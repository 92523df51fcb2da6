"""Solvers for lowered problems, and their results."""

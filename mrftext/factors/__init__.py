"""The built-in cliques and the observation term."""

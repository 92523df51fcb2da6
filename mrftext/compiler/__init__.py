"""From a declared energy to a posterior: analyse, lower, plan."""

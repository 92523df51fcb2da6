"""jaxopt, imported without its notice that it is no longer maintained."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import jaxopt
    import jaxopt.linear_solve

__all__ = ["jaxopt"]

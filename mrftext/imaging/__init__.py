"""Image operations: arrays in, arrays out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["calibration", "documents", "metrics"])

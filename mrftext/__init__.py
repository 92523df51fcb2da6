"""Markov random fields on images of text: declare cliques, compile them, restore scans."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Inference on new threads: scores, topic shares, outcomes and commenters."""

import lazy_loader

# The modules in `__init__.pyi` load on first use, so that a fit does not wait for them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

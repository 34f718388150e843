"""A model zoo for threaded conversations, with samplers derived from NumPyro declarations."""

import lazy_loader

from ppl_models import forks

# Names load on first use, so that `ppl-models --help` and `stats` do not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

forks.watch()

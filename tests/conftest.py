import os

# Tests keep nothing in the user's cache. Their kernels are tiny, so compiling them well would only cost time.
os.environ.setdefault("PPL_MODELS_CACHE", "")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

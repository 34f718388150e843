"""From a NumPyro function to a factor graph."""

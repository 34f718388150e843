"""Inference on new data with the shared sites held fixed, and marginal likelihoods."""

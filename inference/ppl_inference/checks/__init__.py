"""Simulating from a model, testing its sampler, and explaining its plan."""

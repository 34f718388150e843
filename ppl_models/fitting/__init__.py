"""From a model and a corpus to a `Fit`, and from a `Fit` to new data."""

"""The user's entry points: `fit`, `load`, the `Fit` that they give, and a look at a declaration."""

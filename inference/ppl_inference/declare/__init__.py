"""What a model may use beyond NumPyro: `MarkovTree` and `proportions`."""

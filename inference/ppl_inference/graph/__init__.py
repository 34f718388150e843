"""The factor graph, its tables, its densities and its label symmetries."""

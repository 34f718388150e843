"""The conjugate families, one in each file, and the likelihoods whose sufficient statistics they take."""

"""Tables and plots from a fit."""

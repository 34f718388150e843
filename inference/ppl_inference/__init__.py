"""Samplers and EM derived from NumPyro functions. Knows plates, tables and trees; nothing of text."""

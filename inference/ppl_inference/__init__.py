"""Samplers derived from NumPyro declarations. Knows plates, tables and trees; nothing of text or files."""

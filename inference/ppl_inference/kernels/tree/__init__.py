"""Exact inference in a forest: its schedule, and the passes over it."""

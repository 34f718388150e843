"""Fitting several models to one split, and scoring them side by side."""

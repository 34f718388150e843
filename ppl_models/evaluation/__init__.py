"""Splitting by time, scoring predictions of commenters, and baselines to measure models against."""

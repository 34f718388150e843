"""Inference on new threads: scores, topic shares, outcomes and commenters."""

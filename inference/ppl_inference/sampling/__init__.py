"""Choosing each site's update, and running those updates as a Markov chain."""

"""The parts of the engine that declarations and their users need."""

from ppl_inference import AutoGibbs, Cluster, MarkovTree, ModelError, proportions

__all__ = ["AutoGibbs", "Cluster", "MarkovTree", "ModelError", "proportions"]

"""The parts of the engine that declarations and their users need."""

from ppl_inference.cluster import Cluster
from ppl_inference.errors import ModelError
from ppl_inference.kernel import AutoGibbs
from ppl_inference.markov_tree import MarkovTree
from ppl_inference.summaries import proportions

__all__ = ["AutoGibbs", "Cluster", "MarkovTree", "ModelError", "proportions"]

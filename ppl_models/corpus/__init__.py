"""From a message table to the flat integer arrays that models read."""

from ppl_models.corpus.corpus import Corpus, Encoder
from ppl_models.corpus.options import PRESETS, Options

__all__ = ["PRESETS", "Corpus", "Encoder", "Options"]

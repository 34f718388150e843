"""Making sure that a model does not read the values that it is to predict or to draw."""

from enum import Enum, auto


class Target(Enum):
    """What a model is asked to predict, and so may not read."""

    WORDS = auto()  # some of the words, from the others
    OUTCOMES = auto()  # the observed columns, from the words
    THREADS = auto()  # all that it observes, each part from those before it in its thread

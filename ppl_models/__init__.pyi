from .corpus import Corpus as Corpus
from .errors import InputError as InputError
from .evaluation.compare import compare as compare
from .evaluation.split import split as split
from .reading import read as read

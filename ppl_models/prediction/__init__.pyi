from . import commenters as commenters
from . import outcomes as outcomes
from . import scoring as scoring

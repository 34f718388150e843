"""What a fit without its words still knows, because it was worked out before they were left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Digest:
    """All of it is about the best chain. A checkpoint has no time for this work, and holds no results."""

    # Whether the model can do without the words, which it cannot if it has learnt from single messages' own.
    predicts: bool = True
    # (thread, topic) under "thread", and (message, topic) under "message".
    shares: Mapping[str, np.ndarray] = field(default_factory=dict)
    # By MarkovTree: `FittedTree.labellings` under its defaults, and each field's words counted by state.
    labellings: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    emissions: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    # The fields of the fit's own `Diagnosis`.
    diagnosis: Mapping[str, Any] | None = None
    # What its chains need to go on, which only the training data can open: see `sealing`. A slim fit has none.
    sealed: np.ndarray | None = None
    is_slim: bool = False

"""Whether a fit will still predict once the words of its training messages are left out."""

from dataclasses import replace

import numpy as np

from ppl_models.corpus import Corpus, withholding
from ppl_models.errors import InputError
from ppl_models.prediction.company import training_statistics
from ppl_models.record.record import Record


def predicts_without_words(fit: Record) -> bool:
    """A model may compute constants from its corpus. Word totals survive, but document frequencies would not."""
    if not fit.has_model:
        return fit.settings.in_zoo
    blank = withholding.without_words(fit.corpus.contents, fit.corpus.fingerprint())
    corpora = fit.corpus, Corpus(replace(blank, withheld=None))
    try:
        true, found = (training_statistics(fit.model, corpus) for corpus in corpora)
    except InputError:  # it reads a column of prose
        return False
    return len(true) == len(found) and all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=0, equal_nan=True)
        for a, b in zip(true, found)
    )

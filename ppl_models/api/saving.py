"""Saving a fit whole, without its words, or slim."""

from contextlib import suppress
from typing import Any

from ppl_models.errors import InputError
from ppl_models.files import FIT, Location, check_replaceable
from ppl_models.record import storage
from ppl_models.record.digest import Digest
from ppl_models.record.record import Record


def save(fit: Record, path: Location, text: bool = True, slim: bool = False, overwrite: bool = False) -> None:
    """What `Fit.save` does."""
    check_replaceable(path, FIT, overwrite)
    storage.write(fit, path, None if text and not slim else fit.digest or _digest(fit), slim)


def _digest(fit: Record) -> Digest:
    """What needs the words is worked out now. What this fit could not tell even with them is left out."""
    # These are slow to import, and a whole fit is saved without them.
    from ppl_models.analysis.fitted_tree import FittedTree, tree_sites
    from ppl_models.diagnostics import diagnose
    from ppl_models.prediction.shares import transform
    from ppl_models.prediction.without_words import predicts_without_words

    shares: dict[str, Any] = {}
    for unit in ("thread", "message"):
        with suppress(InputError):
            shares[unit] = transform(fit, by=unit).select(r"^topic_\d+$").to_numpy().astype("float32")
    labellings, emissions = {}, {}
    for site in tree_sites(fit.schema):
        tree = FittedTree(fit, site, None)
        with suppress(InputError):
            emissions[site] = tree.counted_emissions()
            labellings[site] = tree.labellings(most_probable=False, seed=0)
    diagnosis = {name: part for name, part in vars(diagnose(fit)).items() if name != "others"}
    return Digest(predicts_without_words(fit), shares, labellings, emissions, diagnosis)

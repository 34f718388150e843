"""Which users a model's own groups stand for, such as its pairs of an author and a recipient."""

from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus.tracking import Step, Tracker, Unique
from ppl_models.prediction.layout import Traced
from ppl_models.record.record import Record
from ppl_models.record.schema import AUTHOR_DIMS, RESERVED_DIMS


def with_members(fit: Record, site: str, frame: pl.DataFrame) -> pl.DataFrame:
    """With author, and to_author for pairs, if the site's first axis numbers groups that `np.unique` made of authors.

    A name is null for an unknown author, and for a key of -1.
    """
    info, known = fit.schema.sites[site], {*RESERVED_DIMS, *fit.schema.labels, *fit.schema.coords}
    if not info.dims or info.dims[0] in known or {*AUTHOR_DIMS} & {*frame.columns} or not fit.has_model:
        return frame
    axis = Traced(fit.model, fit.stand_in, groups := _GroupsOfAuthors()).axes_of(site)[0]
    found = [keys for keys in groups.keys if axis and (axis.name, axis.size) == ("group", len(keys))]
    if len(found) != 1 or found[0].shape[1] > len(AUTHOR_DIMS):
        return frame
    names, keys = pl.Series([*fit.corpus.authors, None], dtype=pl.String), found[0][frame[info.dims[0]]]
    columns = [names.gather(key).alias(dim) for dim, key in zip(AUTHOR_DIMS, keys.T)]
    return frame.select(info.dims[0], *columns, pl.exclude(info.dims[0]))


class _GroupsOfAuthors(Tracker):
    def __init__(self) -> None:
        super().__init__()
        self.keys: list[np.ndarray] = []

    def result_of(self, step: Step) -> Any:
        if step.function is np.unique and (values := step.meanings[0].values) and values.name == "author":
            call = Unique.of(step.args, step.keywords)
            if call.return_inverse:
                keys = np.moveaxis(step.result[0], call.axis or 0, 0)
                self.keys.append(keys.reshape(len(keys), -1))
        return step.result

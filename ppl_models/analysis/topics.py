"""The fitted topics as tables of words, before any is merged or set aside."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.errors import InputError
from ppl_models.prediction.graphs import source_at_means
from ppl_models.record.record import Record, word_fields, word_tables
from ppl_models.record.schema import VOCABULARY

if TYPE_CHECKING:
    import xarray as xr

# The columns of a list of words, which no further axis may be called.
COLUMNS = ("name", "field", "rank", "word", "score")
_LOCAL_DIMS = ("thread", "message", "sentence", "reply")


def topic_table(fit: Record, field: str | None = None, chain: int | None = None) -> "xr.DataArray":
    """(..., topic, word), with every further axis that the model gives its topics, such as eras or sentiments.

    `field` is a word field, "authors", or a table over words. Only an axis over single threads is pooled.
    """
    table, usage = _table(fit, field, chain)
    return _pooled(table, usage, [str(dim) for dim in table.dims if dim in _LOCAL_DIMS])


def topic_word(fit: Record, field: str | None = None, chain: int | None = None) -> "xr.DataArray":
    """(topic, word), for analyses that need one row a topic: further axes are pooled by how much each is used."""
    table, usage = _table(fit, field, chain)
    return _pooled(table, usage, [str(dim) for dim in table.dims[:-2]])


def _table(fit: Record, field: str | None, chain: int | None) -> tuple["xr.DataArray", np.ndarray]:
    """(..., topic, word), and the usage of its rows."""
    estimate = fit.chain(chain)
    name, axis, dims, last = _source(fit, field or word_fields(fit)[0])
    table = (
        np.atleast_2d(estimate.means[name]) if name in estimate.means else source_at_means(fit, name, chain)
    )
    usage = estimate.usage.get(name, np.ones(table.shape[:-1])).reshape(*table.shape[:-1], 1) + 1e-9
    dims = dims or tuple(f"axis_{place}" for place in range(table.ndim - 1))
    further = [f"{dim}_index" if dim in COLUMNS else dim for dim in (*dims[:axis], *dims[axis + 1 :])]
    labelled = fit.labelled(np.moveaxis(table, axis, -2), (*further, "topic", last), name)
    return labelled if last == "author" else labelled.rename({last: "word"}), np.moveaxis(usage, axis, -2)


def _pooled(table: "xr.DataArray", usage: np.ndarray, dims: Sequence[str]) -> "xr.DataArray":
    rows = (table.values * usage).sum(axis=table.get_axis_num(dims), dtype=float)
    kept = table.isel(dict.fromkeys(dims, 0), drop=True)
    return kept.copy(data=rows / rows.sum(axis=-1, keepdims=True))


def _source(fit: Record, field: str) -> tuple[str, int, tuple[str, ...], str]:
    """The table's name, its axis of topics, the dimensions of its rows if they are known, and its last one."""
    schema = fit.schema
    if emission := schema.topics.get(field):
        dims = schema.sites[emission.source].dims[:-1] if emission.source in schema.sites else emission.dims
        return emission.source, emission.axis, dims, "author" if field == "authors" else VOCABULARY[field]
    if field in word_tables(fit):
        *rows, last = schema.sites[field].dims
        return field, rows.index("topic") if "topic" in rows else 0, tuple(rows), last
    raise InputError(f"{fit.name} has no topics over {field!r}; it has them over {', '.join(schema.topics)}.")


def term_score(table: np.ndarray) -> np.ndarray:
    """Blei and Lafferty (2009): a probability, times its log ratio to the word's geometric mean over topics."""
    logs = np.log(np.maximum(table, np.finfo(np.float32).tiny))
    return table * (logs - logs.mean(axis=0))

"""Sentence embeddings for a table of messages."""

import sys
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus.tokens import message_texts
from ppl_models.errors import InputError
from ppl_models.reading import read

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(
    messages: Any, encoder: Any = DEFAULT_ENCODER, *, column: str = "embedding", progress: bool | None = None
) -> pl.DataFrame:
    """The message table with a vector for each message, as `embedding_flow` reads it. One without text gets null.

    Args:
        messages: Anything that `read` takes.
        encoder: The name or folder of a sentence-transformers model, which needs the extra `embeddings`; or any
            object whose `encode` turns a list of texts into an array. The default is for English.
        column: The name of the new column.
        progress: Whether to show a progress bar. By default, only on a terminal.
    """
    table = read(messages)
    if column in table.columns:
        raise InputError(f"the messages have a column {column!r} already. Drop it, or choose another name.")
    texts = message_texts(table).str.strip_chars()
    distinct = texts.filter(texts != "").unique(maintain_order=True)
    if not len(distinct):
        raise InputError("none of the messages has any text to embed.")
    if isinstance(encoder, str) or not hasattr(encoder, "encode"):
        show = sys.stderr.isatty() if progress is None else progress
        vectors = _sentence_transformer(str(encoder)).encode(distinct.to_list(), show_progress_bar=show)
    else:
        vectors = encoder.encode(distinct.to_list())
    if np.ndim(vectors) != 2 or len(vectors) != len(distinct):
        raise InputError(f"the encoder gave an array of shape {np.shape(vectors)} for {len(distinct)} texts.")
    place = texts.replace_strict(distinct, range(len(distinct)), default=None, return_dtype=pl.UInt32)
    return table.with_columns(pl.Series(column, np.asarray(vectors, np.float32)).gather(place))


def _sentence_transformer(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            'embedding needs sentence-transformers: install it with pip install ".[embeddings]". '
            "Or bring a column of vectors of your own."
        ) from error
    return SentenceTransformer(name)

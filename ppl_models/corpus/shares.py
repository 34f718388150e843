"""From a whole corpus to the shares of several processes, and back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import owners
from ppl_models.corpus.corpus import Corpus, as_corpus
from ppl_models.corpus.team import Team, check_enough_threads, even_shares
from ppl_models.errors import InputError
from ppl_models.reading import spilling


def own_share(data: Any, team: Team) -> Corpus:
    """This process's threads, of messages or of a corpus. A whole corpus is dealt out by the first process."""
    is_corpus = isinstance(data, Corpus)
    are_shares = team.each(is_corpus and data.contents.is_share)
    if all(are_shares):
        return as_corpus(data)
    wholes = team.each(data.fingerprint() if is_corpus else None)
    if any(are_shares) or {*wholes} - {None, wholes[0]}:
        raise InputError(
            "the processes were given different corpora. Make them together, with Corpus.from_messages(..., "
            "cluster=), or give the whole to process 0 and None to the others."
        )
    if wholes[0] is None:
        return Corpus.from_messages(data, cluster=team.cluster)
    check_enough_threads(team.send(is_corpus and data.num_threads, sender=0), team.size)
    own = None if team.index else share(as_corpus(data), 0, team.size)
    for receiver in range(1, team.size):
        arrays = {} if team.index else share(data, receiver, team.size).to_arrays()
        names = team.send(list(arrays), 0, receiver)
        if values := list(team.stream(arrays.values(), 0, receiver)):
            own = Corpus(replace(Corpus.from_arrays(dict(zip(names, values))).contents, is_share=True))
    assert own is not None
    return own


def share(corpus: Corpus, index: int, count: int) -> Corpus:
    """One of `count` runs of whole threads with about equal numbers of tokens, under the same indices."""
    contents = corpus.contents
    ends = np.cumsum(contents.lengths)
    first, last = even_shares(corpus.threads.post, ends, count)[index : index + 2]
    rows, tokens = slice(first, last), slice(ends[first] - contents.lengths[first], ends[last - 1])
    parts: dict[str, Any] = dict.fromkeys(("table", "author", "known", "placeholder", "responder"), rows)
    parts |= dict.fromkeys(("word", "sentence_start", "word_author"), tokens)
    sliced = {
        name: whole[part] for name, part in parts.items() if (whole := getattr(contents, name)) is not None
    }
    message = owners(contents.lengths[rows])
    return Corpus(replace(contents, **sliced, message=message, drawn={}, truth=None, is_share=True))


def gathered(own: Corpus, team: Team) -> Corpus | None:
    """On the first process, the whole of a corpus that the team has made. A large one lies on disk."""
    contents = own.contents
    frames = [team.stream(spilling.frame_pieces(own.table), sender, 0) for sender in range(1, team.size)]
    others = spilling.shelved(frame for stream in frames for frame in stream)
    names = ("author", "known", "placeholder", "word", "lengths")
    arrays: dict[str, Any] = {name: gathered_rows(getattr(contents, name), team) for name in names}
    files = tuple(dict.fromkeys(name for names in team.each(contents.files) for name in names))
    if team.index:
        return None
    table, message = pl.concat([own.table, *others]), owners(arrays.pop("lengths"))
    return Corpus(replace(contents, **arrays, table=table, message=message, files=files, is_share=False))


def gathered_rows(array: np.ndarray, team: Team) -> np.ndarray:
    """On the first process, the rows of all, of which a great many lie on disk. The others keep their own."""

    def parts() -> Iterator[np.ndarray]:
        for sender in range(team.size):
            yield from team.stream((array[piece] for piece in spilling.pieces(len(array))), sender, 0)
        if team.index:
            yield array

    return spilling.concatenated(parts())

"""Made-up forums, which need no download."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus


def skeleton(
    words: Sequence[str],
    authors: Sequence[str],
    num_threads: int,
    replies: tuple[int, int],
    length: tuple[int, int],
    seed: int = 0,
) -> pl.DataFrame:
    """Reply trees of random words and authors, over three years: the shape that `simulate` then fills.

    `replies` and `length` are the least and the most replies in a thread, and words in a message. The columns
    `score`, `tags` and `links` are there for the models that read such things.
    """
    rng = np.random.default_rng(seed)
    rows: list[dict[str, object]] = []
    for thread in range(num_threads):
        first = len(rows)
        created = datetime(2021, 1, 1, tzinfo=UTC) + timedelta(days=1090 * thread / num_threads)
        cited = rows[-1]["thread_id"] if thread % 20 == 2 else "m0" if thread % 5 == 1 else None
        for number in range(1 + rng.integers(replies[0], replies[1] + 1)):
            size = rng.integers(max(length[0], not number), length[1] + 1)
            marks = rng.choice([" ", ". "], size, p=[0.85, 0.15])
            rows.append(
                {
                    "id": f"m{first + number}",
                    "parent_id": f"m{first + rng.integers(number)}" if number else None,
                    "thread_id": f"m{first}",
                    "author": str(rng.choice(authors)) if rng.random() < 0.97 else None,
                    "created": created + timedelta(hours=number),
                    "text": "".join(word + mark for word, mark in zip(rng.choice(words, size), marks)),
                    "score": int(rng.poisson(3)),
                    "tags": ",".join(sorted(set(rng.choice(["help", "news", "review"], 2)))),
                    "links": cited,
                }
            )
    return pl.DataFrame(rows, infer_schema_length=None)


def tiny_corpus() -> Corpus:
    """Small enough for hundreds of fits, with enough threads for every rule to apply."""
    words = ["good", "bad", "rain", "bread", "chess", "piano"]
    messages = skeleton(words, ["user1", "user2", "user3", "user4"], 32, replies=(0, 2), length=(0, 4))
    site = pl.when(pl.col("thread_id").rle_id() % 2 == 0).then(pl.lit("north")).otherwise(pl.lit("south"))
    embedding = pl.Series(np.random.default_rng(0).normal(size=(len(messages), 2)))
    return Corpus.from_messages(
        messages.with_columns(site=site, embedding=embedding), stop_words=False, min_count=1
    )

"""Small message tables for the tests of the corpus and of the evaluation."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2020, 1, 1, tzinfo=UTC)


def table(rows, **columns):
    """From rows of (id, parent_id, author, day, text)."""
    ids, parents, authors, days, texts = zip(*rows)
    created = [None if day is None else START + timedelta(days=float(day)) for day in days]
    return pl.DataFrame(
        {
            "id": ids,
            "parent_id": pl.Series(parents, dtype=pl.String),
            "author": pl.Series(authors, dtype=pl.String),
            "created": pl.Series(created, dtype=pl.Datetime("us", "UTC")),
            "text": texts,
            **columns,
        }
    )


def pets():
    """Two threads, interleaved, with a reply ahead of its post. Sorted, the ids read p a b c q d e f."""
    return table(
        [
            ("c", "b", "bob", 3, "Cats purr. Dogs bark! Fish swim"),
            ("p", None, "ann", 0, "the cats and dogs"),
            ("q", None, None, 1, "fish tanks"),
            ("b", "a", None, 2, "[deleted]"),
            ("a", "p", "bob", 1, "dogs dogs"),
            ("d", "q", None, 2, "tanks leak"),
            ("e", "q", None, 3, "fish"),
            ("f", "e", "ann", 4, "cats"),
        ],
        title=[None, "Pets", None, None, None, None, None, None],
        score=[4, 1, 3, None, 2, 5, 6, 7],
        flair=["x", "ask", "tell", None, "x", "x", "x", "x"],
        tags=[None, "cat, dog", "fish", None, None, None, None, "dog"],
    )


def random_forum(seed, num_threads=120, follow_up=0.6):
    """A thread a day. Three regulars at a time reply, and are replaced every twenty days."""
    rng = np.random.default_rng(seed)
    words = ["apple", "pear", "plum", "grape", "lemon", "melon", "olive", "mango"]
    rows = []
    for day in range(num_threads):
        asker = f"asker{rng.integers(200)}"
        rows.append((f"t{day}", None, asker, day, " ".join(rng.choice(words, 5))))
        repliers = [f"regular{day // 20}.{number}" for number in rng.choice(3, 2, replace=False)]
        for number, author in enumerate(repliers + [asker] * (rng.random() < follow_up)):
            rows.append((f"t{day}.{number}", f"t{day}", author, day + rng.uniform(0.1, 2.5), "some fruit"))
    return table(rows)

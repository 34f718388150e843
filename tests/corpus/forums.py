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


def busy_forum():
    """With all that preprocessing learns from a whole corpus: bots, a chain letter, a phrase, rare words and links."""
    rng = np.random.default_rng(0)
    words = [
        a + b + c for a in "bcdfgk" for b in ("al", "em", "ir", "on", "us") for c in ("ta", "ne", "po", "x")
    ]
    chances = 1 / np.arange(1, len(words) + 1) ** 1.3

    def prose():
        return " the ".join(rng.choice(words, rng.integers(0, 25), p=chances / chances.sum()))

    rows = []
    for day in range(90):
        # The first half of the threads alone, or the second, would find no chain letter.
        letter = "forward lucky letter quickly seven distant friends midnight tonight lest ruin follows"
        texts = [prose(), f"**{prose()}** financial aid &amp; more", letter if day % 15 == 0 else prose()]
        texts += [f"see http://forum.example/t/t{(day + 40) % 90}" if day % 9 == 0 else "[message deleted]"]
        authors = [None if n == day % 7 else f"user{rng.integers(day // 3, day // 3 + 9)}" for n in range(4)]
        rows += [(f"t{day}", None, authors[0], None if day % 11 == 0 else day, texts[0])]
        rows += [(f"t{day}.{n}", f"t{day}", authors[n], day + n / 9, texts[n]) for n in range(1, 4)]
        rows += [(f"t{day}.4", f"t{day}", "helper", day + 1, f"{prose()}. I am a bot.")] * (day % 14 == 0)
    titles = [None if parent else f"About {words[number % 9]}" for number, (_, parent, *_) in enumerate(rows)]
    return table(rows, title=titles, score=rng.integers(9, size=len(rows)))


BUSY_OPTIONS = {"phrases": True, "min_count": 3, "min_messages": 2, "min_post_words": 4, "stem": True}


def differences(corpus, expected):
    """The names of the parts in which two corpora differ."""
    same = {
        "tokens": corpus.fingerprint() == expected.fingerprint(),
        "table": corpus.table.equals(expected.table),
        "encoder": corpus.encoder.to_dict() == expected.encoder.to_dict(),
        "history": corpus.history.table.equals(expected.history.table),
        "counts": corpus.counts == expected.counts,
    }
    return [part for part, equal in same.items() if not equal]

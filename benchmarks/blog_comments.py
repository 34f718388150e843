"""The tables of Yano, Cohen and Smith (2009) on your own forums, and the models that go beyond them."""

import argparse
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ppl_models.api.handle import Fit
from ppl_models.cli.output import AS_TEXT, print_rows
from ppl_models.comparing.cells import Cells
from ppl_models.comparing.entries import Entry, entries
from ppl_models.comparing.suite import Suite
from ppl_models.evaluation.baselines import BASELINES, CEILING
from ppl_models.evaluation.tables import Scored, commenters_table, readable
from ppl_models.text import printable

PARTS = {
    "table1": "Table 1: the corpus",
    "table2": "Table 2: precision in percent, by the paper's own procedure",
    "table3": "Table 3: the topics of Com-c, by term score",
    "seeds": "Link-r from each seed",
    "forum": "forum_lda and the baselines that know as much, under each protocol",
    "targets": "forum_lda's precision at 5 over each rival's",
    "background": "CommentLDA with a learned share of topical comment words",
}

_SIX = {
    f"{short}-{count_by[0]}": f"{model}:count_by={count_by}"
    for short, model in (("Link", "link_lda"), ("Com", "comment_lda"))
    for count_by in ("verbosity", "response", "comment")
}
_PROCEDURE = {"alpha": 0.1, "maximize": ("beta", "gamma", "beta_comment")}
_THEIR_BASELINES = ("Freq", "Naive Bayes")
_INFORMED = ("Recent Freq", "Author, then recent Freq", "Ranker")
_TARGETS = {"paper": 1.35, "live": 2.0}
_WORDS_A_FIELD = 20


class Site:
    """One forum's tables, a method for each of `PARTS`. They share their fits through the cells."""

    def __init__(self, file: str, args: argparse.Namespace) -> None:
        self._suite = Suite(file, 0.1, {"preset": "blog-comments"}, Cells(args.cells))
        self._options = {"num_topics": args.topics, "num_draws": args.draws, "search": args.search}
        self._seeds = args.seeds

    def table1(self) -> pl.DataFrame:
        train = self._suite.train
        posts, comments, responses = train.num_threads, train.replies("comment"), train.replies("response")
        dates = train.table["created"]
        rows: dict[str, Any] = {
            "time span": "undated"
            if dates.is_null().all()
            else f"{dates.dt.date().min()!s} to {dates.dt.date().max()!s}",
            "training posts": posts,
            "words in posts": len(train.post_words),
            "  a post": len(train.post_words) / posts,
            "comments": len(comments),
            "  on a post": len(comments) / posts,
            "  named commenters on a post": responses.known.sum() / posts,
            "words in comments": len(train.comment_words),
            "  under a post": len(train.comment_words) / posts,
            "  a comment": len(train.comment_words) / len(comments),
            "post vocabulary": train.post_words.vocab_size,
            "comment vocabulary": train.comment_words.vocab_size,
            "user pool": len(np.unique(responses.author[responses.known])),
            "test posts": self._suite.test.num_threads,
        }
        values = [
            f"{v:,.1f}" if isinstance(v, float) else f"{v:,}" if isinstance(v, int) else v
            for v in rows.values()
        ]
        return pl.DataFrame({"count": list(rows), "value": values})

    def table2(self) -> pl.DataFrame:
        return readable(self._table2)

    def table3(self) -> pl.DataFrame:
        return self._suite.cell(self._six["Com-c"], "table3", shared_and_own_words)

    def seeds(self) -> pl.DataFrame:
        link = self._six["Link-r"]
        runs = [
            replace(link, name=f"seed {seed}", options={**link.options, "seed": seed})
            for seed in range(1, self._seeds)
        ]
        rows = [self._scored(entry, "paper") for entry in (link, *runs)]
        table = commenters_table(rows, "paper", None).select(pl.col(r"^(p@\d+|oracle)$") * 100)
        spread = table.select(pl.all().max() - pl.all().min())
        names = pl.Series("seed", [*map(str, range(self._seeds)), "range"])
        return pl.concat([table, spread]).select(pl.all().round(2)).insert_column(0, names)

    def forum(self) -> pl.DataFrame:
        return readable(self._forum)

    def targets(self) -> pl.DataFrame:
        """The paper's rows keep their own protocol: they cannot use what "live" adds."""
        theirs = self._table2.filter(pl.col("model") != CEILING).sort("p@5").tail(1)
        rows = []
        for protocol, target in _TARGETS.items():
            own = self._forum.filter(protocol=protocol)
            ours = own.filter(model="forum_lda")["p@5"].item()
            rivals: list[Any] = [
                (f"the best of Table 2 ({theirs['model'].item()})", theirs["p@5"].item(), target)
            ]
            rivals += [(name, own.filter(model=name)["p@5"].item(), None) for name in _INFORMED]
            rows += [(protocol, name, ours / value if value else None, aim) for name, value, aim in rivals]
        table = pl.DataFrame(rows, ["protocol", "rival", "ratio", "target"], orient="row")
        return table.with_columns(met=pl.col("ratio") >= pl.col("target"))

    def background(self) -> pl.DataFrame:
        (entry,) = entries("background_comment_lda", self._suite.train, self._options)
        rows = [self._scored(own, "paper") for own in (entry, self._six["Com-r"], self._six["Link-r"])]
        return readable(commenters_table(rows, "paper", "Com-r")).with_columns(
            pl.Series("topical (90% interval)", [self._topical(entry), "", ""])
        )

    @cached_property
    def _six(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in entries(_SIX, self._suite.train, self._options | _PROCEDURE)}

    @cached_property
    def _table2(self) -> pl.DataFrame:
        rows = [self._baseline(name, "paper") for name in _THEIR_BASELINES]
        rows += [self._scored(entry, "paper") for entry in self._six.values()]
        return commenters_table([*rows, self._baseline(CEILING, "paper")], "paper", "Link-r")

    @cached_property
    def _forum(self) -> pl.DataFrame:
        (entry,) = entries("forum_lda", self._suite.train, self._options)
        return pl.concat(
            commenters_table(
                [self._scored(entry, protocol), *(self._baseline(name, protocol) for name in BASELINES)],
                protocol,
                "Author, then recent Freq",
            )
            for protocol in _TARGETS
        )

    def _topical(self, entry: Entry) -> str:
        summary = self._suite.cell(entry, "topical", lambda fit: fit.summary("topical"))
        return "{mean:.3f} ({lower:.3f} to {upper:.3f})".format(**summary.row(0, named=True))

    def _scored(self, entry: Entry, protocol: str) -> Scored:
        start = time.perf_counter()
        threads = self._suite.commenters(entry, protocol)
        # While the fit is at hand.
        if entry.name == "Com-c":
            self.table3()
        elif entry.name == "background_comment_lda":
            self._topical(entry)
        print(f"  {entry.name}, {protocol}: {time.perf_counter() - start:.1f} s", file=sys.stderr)
        return Scored(entry.name, entry.num_topics, threads)

    def _baseline(self, name: str, protocol: str) -> Scored:
        return Scored(name, None, self._suite.baseline(name, protocol))


def shared_and_own_words(fit: Fit) -> pl.DataFrame:
    """topic, where, words: which of a topic's top words lead in both fields, and which in one."""
    top = fit.topics(_WORDS_A_FIELD, by="term_score")
    own = pl.col("field").replace_strict({"post_words": "in posts", "comment_words": "in comments"})
    where = pl.when(pl.len().over("topic", "word") == 2).then(pl.lit("in both")).otherwise(own)
    return (
        top.with_columns(where=where.cast(pl.Enum(["in both", "in posts", "in comments"])))
        .sort("topic", "where", "rank", maintain_order=True)
        .group_by("topic", "where", maintain_order=True)
        .agg(words=pl.col("word").unique(maintain_order=True).str.join(" "))
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks blog-comments", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="a forum each")
    parser.add_argument(
        "--only", action="append", choices=PARTS, help="one part; repeat it for more (default: all)"
    )
    parser.add_argument("--topics", type=int, default=15, metavar="K", help="default: 15")
    parser.add_argument(
        "--draws", type=int, default=200, metavar="N", help="exact sweeps to keep (default: 200)"
    )
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="default: 10")
    parser.add_argument(
        "--cells",
        default="results/blog-comments",
        metavar="FOLDER",
        help="keeps finished cells; name a new one to start afresh (default: results/blog-comments)",
    )
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        for file in args.files:
            start, site = time.perf_counter(), Site(file, args)
            for part in args.only or PARTS:
                table = getattr(site, part)()
                print(f"\n{printable(Path(file).name)}. {PARTS[part]}")
                print_rows(table, AS_TEXT)
                sys.stdout.flush()
            print(f"\n{time.perf_counter() - start:.0f} s in all, with any kept cells reused.")
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0

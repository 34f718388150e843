"""Does a small site gain from being fitted together with a large one?

The small site is the latest threads of the first file. The large one is, in turn, the latest threads of each other
file and the earlier threads of the first, whose authors are renamed so that only its topics can help. Every fit
has the small site's own vocabulary, and is tested on its last threads.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import polars as pl

import ppl_models as ppl
from ppl_models.evaluation.metrics import commenters

_RANKS = 5
_COLUMNS = ("id", "parent_id", "thread_id", "author", "created", "title", "text")


def _site(messages: pl.DataFrame, name: str) -> pl.DataFrame:
    """With ids and authors that no other site has."""
    renamed = pl.lit(f"{name}/") + pl.col("id", "parent_id", "thread_id", "author")
    return messages.select(_COLUMNS).with_columns(renamed.name.keep(), site=pl.lit(name))


def _in_vocabulary(small: ppl.Corpus, messages: pl.DataFrame) -> pl.DataFrame:
    """With the small site's tokens as their text."""
    corpus = small.encoder.encode(messages)
    tokens = pl.Series(corpus.words.vocabulary)[corpus.words.id]
    texts = pl.DataFrame({"row": corpus.words.message, "text": tokens}).group_by("row")
    rows = corpus.table.drop("title", "text").with_row_index("row").cast({"row": pl.Int32})
    return rows.join(texts.agg(pl.col("text").str.join(" ")), "row", "left", maintain_order="left").drop(
        "row"
    )


def _scores(model: str, train: pl.DataFrame, test: pl.DataFrame, args: argparse.Namespace) -> pl.DataFrame:
    """For each test thread: log_likelihood and tokens of its hidden words, and hits among the predicted commenters."""
    options = {"stop_words": False, "min_count": 1, "shared_vocabulary": True, "keep_boilerplate": True}
    corpus = ppl.Corpus.from_messages(train, tokenizer=str.split, **options)  # type: ignore[arg-type]
    fit = ppl.fit(model, corpus, num_topics=args.topics, num_draws=args.draws, search=args.search)
    hits = fit.predict_commenters(test, _RANKS).join(commenters(test), ["thread_id", "author"])
    return (
        fit.score(test)
        .join(hits.group_by("thread_id").len("hits"), "thread_id", "left")
        .fill_null(0)
        .sort("thread_id")
    )


def _row(label: str, scores: pl.DataFrame, alone: pl.DataFrame) -> str:
    tokens, gains = scores["tokens"].sum(), (scores["log_likelihood"] - alone["log_likelihood"]).to_numpy()
    noise = 1.96 * np.linalg.norm(gains - scores["tokens"].to_numpy() * gains.sum() / tokens)
    change, low, high = np.expm1(-(gains.sum() + np.array([0, noise, -noise])) / tokens)
    perplexity = np.exp(-scores["log_likelihood"].to_numpy().sum() / tokens)
    against = f"{change:+.1%} ({low:+.1%} to {high:+.1%})" if gains.any() else ""
    return f"| {label} | {perplexity:.0f} | {against} | {scores['hits'].to_numpy().mean() / _RANKS:.1%} |"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks cross-site", description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the forum from which the small site is taken")
    parser.add_argument("others", nargs="*", metavar="OTHER", help="unrelated forums")
    parser.add_argument("--small", type=int, default=150, help="its training threads; default: 150")
    parser.add_argument("--test", type=int, default=150, help="its test threads; default: 150")
    parser.add_argument("--large", type=int, default=1500, help="threads of the large site; default: 1500")
    parser.add_argument("--topics", type=int, default=15, help="default: 15")
    parser.add_argument("--draws", type=int, default=200, help="default: 200")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    logging.getLogger("ppl_models").setLevel(logging.ERROR)

    earlier, latest = ppl.split(ppl.read(args.file), args.small + args.test)
    train, test = ppl.split(_site(latest, "small"), args.test)
    small = ppl.Corpus.from_messages(train)
    train, test = (_in_vocabulary(small, part) for part in (train, test))
    print(
        f"The small site: {small}\n| fitted with | perplexity | against alone (95%) | precision at {_RANKS} |"
    )
    alone = _scores("cross_site_comment_lda", train, test, args)
    print(_row("nothing else", alone, alone), flush=True)
    print(
        _row("nothing else, by `comment_lda`", _scores("comment_lda", train, test, args), alone), flush=True
    )
    for file in (args.file, *args.others):
        source = earlier if file == args.file else ppl.read(file)
        large = _in_vocabulary(small, _site(ppl.split(source, args.large)[1], "large"))
        both = _scores("cross_site_comment_lda", pl.concat([train, large], how="diagonal"), test, args)
        label = "the same forum's earlier threads" if file == args.file else Path(file).stem
        print(_row(label, both, alone), flush=True)
    return 0

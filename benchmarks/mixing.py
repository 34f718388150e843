"""How often long comments change topic in CommentLDA, against a plain collapsed sampler from the same state."""

import argparse

import numpy as np
from scipy.special import gammaln, softmax

import ppl_models as ppl
from benchmarks.completion import ALPHA, add_corpus_options, messages
from ppl_models.corpus.views import Replies

_LONG = 30
_ETA = 0.1


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks mixing", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--count-by", choices=("comment", "response"), default="comment")
    args = parser.parse_args(argv)
    corpus = ppl.Corpus.from_messages(messages(args))
    fit = ppl.fit(
        ppl.zoo.comment_lda, corpus, count_by=args.count_by, alpha=ALPHA, eta=_ETA, search=False, num_draws=20
    )
    chain, replies = fit.chain(), corpus.replies(args.count_by)
    assert chain.state is not None
    long = np.flatnonzero(np.bincount(replies.of_word, minlength=len(replies)) >= _LONG)
    ours = chain.moves["y"][long].mean() / fit.num_draws
    plain = _plain_rate(corpus, replies, chain.state.latents, long, fit.num_topics)
    print(f"{len(long):,} units of {_LONG} words or more change topic in {ours:.2%} of sweeps")
    print(f"a plain collapsed sampler would change {plain:.2%}: a ratio of {ours / plain:.2f}")
    return 0


def _plain_rate(corpus: ppl.Corpus, replies: Replies, latents: dict, units: np.ndarray, size: int) -> float:
    """The mean chance of leaving the current topic, with all four tables integrated out."""
    y, comments = np.asarray(latents["y"]), corpus.comment_words

    def tally(rows: np.ndarray, topics: np.ndarray, length: int) -> np.ndarray:
        return np.bincount(rows * size + topics, minlength=length * size).reshape(length, size)

    by_word = tally(comments.id, y[replies.of_word], comments.vocab_size)
    by_author = tally(replies.author[replies.known], y[replies.known], corpus.num_authors)
    by_thread = tally(replies.thread, y, corpus.num_threads)
    by_thread += tally(corpus.post_words.thread, np.asarray(latents["z"]), corpus.num_threads)
    word_totals, author_totals = by_word.sum(axis=0), by_author.sum(axis=0)
    order = np.argsort(replies.of_word, kind="stable")
    starts = np.searchsorted(replies.of_word[order], np.arange(len(replies) + 1))
    leaving = []
    for unit in units:
        own = np.arange(size) == y[unit]
        ids, counts = np.unique(comments.id[order[starts[unit] : starts[unit + 1]]], return_counts=True)
        mass = by_word[ids] - np.outer(counts, own) + _ETA
        total = word_totals - counts.sum() * own + _ETA * comments.vocab_size
        logs = (gammaln(mass + counts[:, None]) - gammaln(mass)).sum(axis=0)
        logs += (
            gammaln(total)
            - gammaln(total + counts.sum())
            + np.log(by_thread[replies.thread[unit]] - own + ALPHA)
        )
        if replies.known[unit]:
            logs += np.log(
                (by_author[replies.author[unit]] - own + _ETA) / (author_totals - own + _ETA * len(by_author))
            )
        leaving.append(1 - softmax(logs)[y[unit]])
    return float(np.mean(leaving))

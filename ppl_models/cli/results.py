"""The commands that read a saved fit: `topics`, `summary`, `predict`, `transform` and `score`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from ppl_models.cli import models
from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_rows

if TYPE_CHECKING:
    from ppl_models.api.handle import Fit
    from ppl_models.corpus import Corpus


def register(commands: Any) -> None:
    def command(name: str, run: Any, description: str, new_data: bool) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=description)
        models.add_saved_fit(parser)
        if new_data:
            add_input_options(parser)
        add_json_option(parser)
        parser.set_defaults(run=run)
        return parser

    topics = command("topics", run_topics, "print each topic's top words", False)
    topics.add_argument("-n", "--top", type=int, default=10, metavar="N", help="words a topic (default: 10)")
    topics.add_argument("--by", default="probability", help="probability (default), frex, lift or term_score")
    topics.add_argument("--field", help="words, post_words, comment_words, authors, or a table's name")
    summary = command("summary", run_summary, "print a site's posterior means and intervals", False)
    summary.add_argument("site", metavar="SITE")
    _add_predict_options(command("predict", run_predict, "rank the likely commenters of new posts", True))
    transform = command("transform", run_transform, "print the topic shares of new threads or messages", True)
    transform.add_argument(
        "--by", choices=("thread", "message"), help="default: message, if each has one topic"
    )
    command("score", run_score, "print the held-out log-likelihood of new threads", True)


def _add_predict_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--top", type=int, default=10, metavar="N", help="authors a post (default: 10)")
    parser.add_argument(
        "--activity",
        action="append",
        metavar="FILE",
        help="messages since the fit, for a model that follows recent activity; repeat it for more files",
    )
    parser.add_argument(
        "--candidates",
        choices=("all", "repliers"),
        default="all",
        help="whoever the model can name (default), or only those who replied in training",
    )


def run_topics(args: argparse.Namespace) -> None:
    from ppl_models.analysis.word_lists import lines

    table = models.saved_fit(args).topics(args.top, args.by, args.field)
    print_rows(table if args.json else lines(table), args)


def run_summary(args: argparse.Namespace) -> None:
    print_rows(models.saved_fit(args).summary(args.site), args)


def run_predict(args: argparse.Namespace) -> None:
    import polars as pl

    fit, corpus = _with_new_data(args)
    # --since and --until choose the posts; the activity before them is what matters.
    earlier = argparse.Namespace(**vars(args) | {"files": args.activity, "since": None, "until": None})
    activity = read_inputs(earlier)[0] if args.activity else None
    ranking = fit.predict_commenters(corpus, args.top, activity, args.candidates)
    if args.since:  # a later reply to an earlier post brings an empty stand-in for it
        posts = corpus.table[corpus.threads.post]
        real = posts.filter(
            (pl.col("text") != "") | pl.any_horizontal(pl.col("title", "author").is_not_null())
        )
        ranking = ranking.join(real, "thread_id", "semi", maintain_order="left")
    print_rows(ranking, args)


def run_transform(args: argparse.Namespace) -> None:
    fit, corpus = _with_new_data(args)
    print_rows(fit.transform(corpus, args.by), args)


def run_score(args: argparse.Namespace) -> None:
    fit, corpus = _with_new_data(args)
    print_rows(fit.score(corpus), args)


def _with_new_data(args: argparse.Namespace) -> tuple["Fit", "Corpus"]:
    fit = models.saved_fit(args)
    corpus = fit.encode(read_inputs(args)[0])
    if (unseen := corpus.counts["unseen_tokens"]) and not args.json:
        print(
            f"ppl-models: tokens dropped because the fit has not seen their words: {unseen:,}",
            file=sys.stderr,
        )
    return fit, corpus

"""Crawford and Sen's statistics and figures on your conversations, and exact EM against their update."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import ppl_models as ppl
from ppl_models.analysis import export
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.tallies import Forest
from ppl_models.cli.output import AS_TEXT, print_rows, print_value
from ppl_models.files import replacing
from ppl_models.plot_style import save


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks topic-flow", description=__doc__)
    parser.add_argument("file", help="conversations, in any format that ppl-models reads")
    parser.add_argument("--topics", type=int, default=30, help="default: 30")
    parser.add_argument("--groups", type=int, default=3, help="default: 3")
    parser.add_argument("--seeds", type=int, default=3, help="starts of each update (default: 3)")
    parser.add_argument("--roots", choices=("posts", "comments"), default="posts", help="default: posts")
    parser.add_argument("--out", type=Path, help="default: results/topic-flow/NAME-ROOTS")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    if min(args.topics, args.groups, args.seeds) < 1:
        parser.error("--topics, --groups and --seeds must be at least 1")
    try:
        run(args, args.out or Path("results", "topic-flow", f"{Path(args.file).stem}-{args.roots}"))
    except (ppl.InputError, OSError) as error:
        print(f"topic-flow: {error}", file=sys.stderr)
        return 1
    return 0


def run(args: argparse.Namespace, folder: Path) -> None:
    earlier, later = ppl.split(ppl.read(args.file), test=0.1)
    train = ppl.Corpus.from_messages(earlier, preset="topic-flow", roots=args.roots)
    test = train.encoder.encode(later)
    folder.mkdir(parents=True, exist_ok=True)
    scores: list[pl.DataFrame] = []

    def fitted(name: str, model: Any, seed: int, data: Sequence[Any] = (train, test), **more: Any) -> ppl.Fit:
        began = time.perf_counter()
        fit = ppl.fit(
            model, data[0], method="em", num_topics=args.topics, seed=seed, search=args.search, **more
        )
        seconds, steps = time.perf_counter() - began, len(fit.chain().scores) - 1
        print(f"{name}, seed {seed}: {steps} steps after the start, {seconds:.0f} s", file=sys.stderr)
        scores.append(fit.score(data[1]).with_columns(model=pl.lit(name), seed=seed))
        return fit

    claims = []
    for seed in range(args.seeds):
        fit = fitted("exact EM", ppl.zoo.topic_flow, seed)
        claims.append(statistics(fit).with_columns(seed=seed))
        if not seed:
            fit.flow.export(folder)
        printed = fitted("printed update", ppl.zoo.topic_flow, seed, edges="product")
        stay = printed.flow.tree.transition.diagonal().mean()
        claims.append(_rows({"mean_stay_printed_update": stay}).with_columns(seed=seed))
    fitted("mixture of unigrams", ppl.zoo.mixture_of_unigrams, 0)
    fitted("replies shuffled", ppl.zoo.topic_flow, 0, (shuffled(train), shuffled(test)))
    grouped = fitted("user groups", ppl.zoo.group_topic_flow, 0, num_groups=args.groups).flow
    claims.append(_rows(group_statistics(grouped)).with_columns(seed=0))
    export.write_csv(grouped.groups(), folder / "groups.csv")
    save(grouped.plot.groups(), folder / "groups.png")
    tables = {"statistics": over_seeds(pl.concat(claims)), "heldout": held_out(pl.concat(scores))}
    _publish(folder, train, test, tables)


def _publish(folder: Path, train: ppl.Corpus, test: ppl.Corpus, tables: dict[str, pl.DataFrame]) -> None:
    forest = Forest(train.messages.parent, train.messages.thread)
    sizes = train.sizes() | {"unanswered": forest.is_leaf.mean(), "test_threads": test.num_threads}
    print_value(sizes, AS_TEXT)
    for name, table in tables.items():
        print()
        print_rows(table, AS_TEXT)
        export.write_csv(table, folder / f"{name}.csv")
    with replacing(folder / "corpus.json") as partial:
        partial.write_text(json.dumps(sizes, indent=1))
    print(f"\nTables and figures are in {folder}.")


def shuffled(corpus: ppl.Corpus, seed: int = 0) -> ppl.Corpus:
    """The same messages and tree shapes, with each thread's replies in one another's places."""
    parent, table = corpus.messages.parent, corpus.table
    forest = Forest(parent, corpus.messages.thread)
    source, moved = forest.shuffling(np.random.default_rng(seed)), np.zeros(len(parent), int)
    moved[source] = source[parent]
    parent_id = pl.when(pl.Series(parent >= 0)).then(table["id"][moved])
    return ppl.Corpus(replace(corpus.contents, table=table.with_columns(parent_id=parent_id)))


def _rows(values: dict[str, Any], shuffled: dict[str, Any] | None = None) -> pl.DataFrame:
    rows = [(name, value, (shuffled or {}).get(name)) for name, value in values.items()]
    schema = {"statistic": pl.String, "value": pl.Float64, "shuffled": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def statistics(fit: ppl.Fit) -> pl.DataFrame:
    """statistic, value, shuffled: a figure for each of the paper's claims about its first model."""
    flow, assigned = fit.flow, Flow(fit, labels="most_probable").summary().head(2)
    topics, users = flow.topics().join(flow.hubs(), on="topic"), flow.topics_per_user()
    real = _of_topics(topics, "") | _of_users(users["topics"])
    moved = _of_topics(topics, "_shuffled") | _of_users(users["shuffled"])
    renamed = assigned.with_columns(pl.col("statistic") + "_most_probable")
    return pl.concat(
        frame["statistic", "value", "shuffled"] for frame in (flow.summary(), renamed, _rows(real, moved))
    )


def _of_topics(topics: pl.DataFrame, suffix: str) -> dict[str, Any]:
    names = ("stay", "leaving", "incoming", "outgoing", "depth", "ending")
    stay, leaving, incoming, outgoing, depth, ending = (pl.col(name + suffix) for name in names)
    return topics.select(
        mean_stay=stay.mean(),
        least_leaving=leaving.min(),
        median_leaving=leaving.median(),
        most_leaving=leaving.max(),
        leaving_skewness=leaving.skew(),
        median_incoming=incoming.median(),
        incoming_outgoing_correlation=pl.corr(incoming, outgoing),
        incoming_stay_correlation=pl.corr(incoming, stay),
        incoming_size_correlation=pl.corr(incoming, "messages"),
        least_root=pl.min("root"),
        most_root=pl.max("root"),
        least_depth=depth.min(),
        most_depth=depth.max(),
        least_ending=ending.min(),
        most_ending=ending.max(),
    ).row(0, named=True)


def _of_users(topics: pl.Series) -> dict[str, Any]:
    return {"users": len(topics), "users_with_two_topics_or_fewer": (topics <= 2).mean()}


def group_statistics(flow: Flow) -> dict[str, Any]:
    """With a group above half of all users, a user needs no evidence to pass the paper's 50%."""
    groups = flow.groups()
    return {
        "users_above_half": flow.share_in_groups(0.5),
        "users_above_nine_tenths": flow.share_in_groups(0.9),
        "largest_group": flow.summary().filter(statistic="largest_group")["value"].item(),
        "active_users_above_half": (groups.filter(pl.col("messages") >= 10)["confidence"] > 0.5).mean(),
    }


def over_seeds(claims: pl.DataFrame) -> pl.DataFrame:
    return claims.group_by("statistic", maintain_order=True).agg(
        pl.mean("value"), low=pl.min("value"), high=pl.max("value"), shuffled=pl.mean("shuffled")
    )


def held_out(scores: pl.DataFrame) -> pl.DataFrame:
    """Perplexity, and the gain in nats a token over exact EM from that seed, with its error over threads."""
    exact = scores.filter(model="exact EM").select("seed", "thread_id", exact="log_likelihood")
    paired = scores.join(exact, on=["seed", "thread_id"], maintain_order="left")
    tokens, difference = pl.col("tokens"), pl.col("log_likelihood") - pl.col("exact")
    gain = difference.sum() / tokens.sum()
    return paired.group_by("model", "seed", maintain_order=True).agg(
        perplexity=(-pl.sum("log_likelihood") / tokens.sum()).exp(),
        gain=gain,
        standard_error=((difference - gain * tokens) ** 2).sum().sqrt() / tokens.sum(),
    )

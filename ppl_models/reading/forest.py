"""Making a forest of whatever ids a table has: one post a thread, every parent present, no cycles."""

from collections import Counter

import numpy as np
import polars as pl

from ppl_inference import climb, depths, roots
from ppl_models.reading.ids import IS_REPLY, parent_rows, unique_ids, unused
from ppl_models.reading.records import SOURCE
from ppl_models.reading.series import is_blank, microseconds

NO_TIME = np.iinfo(np.int64).min


def _cycle_leaders(parent: np.ndarray, frame: pl.DataFrame) -> np.ndarray:
    """One row of each cycle: the thread's namesake, or else the earliest."""
    rank_order = frame.select(
        pl.arg_sort_by(pl.col("id").ne_missing(pl.col("thread_id")), "created", "id", nulls_last=True)
    )
    order = rank_order.to_series().to_numpy()
    best, above = climb(parent, np.argsort(order), np.minimum)
    return order[np.unique(best[above[above >= 0]])]


def _links(frame: pl.DataFrame, counts: Counter[str]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """Each row's parent and root, once the links that cannot stand are cut; `cut` marks those in a loop."""
    frame, parent = parent_rows(frame, counts)
    threads = frame["thread_id"]
    crosses = (parent >= 0) & (threads != threads.gather(parent)).fill_null(False).to_numpy()
    cut = parent == np.arange(len(parent))
    counts.update(parents_in_other_threads=int(crosses.sum()), self_replies=int(cut.sum()))
    parent[crosses | cut] = -1
    root = roots(parent)
    if (root < 0).any():
        leaders = _cycle_leaders(parent, frame)
        counts["cycles"] += len(leaders)
        parent[leaders], cut[leaders] = -1, True
        root = roots(parent)
    return frame.with_columns(_cut=cut, _crosses=crosses, _root=root), parent, root


def _trees(frame: pl.DataFrame, parent: np.ndarray) -> pl.DataFrame:
    """A row for each tree: its thread, and its claim to be the post (lowest first, null for none)."""
    rows = frame.select("id", "parent_id", "thread_id", "created", IS_REPLY, "_cut", "_crosses", "_root")
    trees = rows.filter(parent < 0)
    stated = trees["thread_id"]
    if stated.has_nulls():
        members = rows.group_by("_root").agg(_stated=pl.col("thread_id").min())
        stated = stated.fill_null(
            trees.join(members, on="_root", how="left", maintain_order="left")["_stated"]
        )
    absent_parent = pl.when(~pl.col("_cut")).then("parent_id")
    trees = trees.with_columns(thread_id=pl.coalesce(stated, absent_parent, "id"))
    namesake = pl.col("id") == pl.col("thread_id")
    parentless = pl.col("parent_id").is_null()
    # Where threads and messages are numbered apart, equal numbers are chance.
    named_after_posts = 2 * namesake.sum() >= pl.col("thread_id").filter(parentless | namesake).n_unique()
    claim = pl.when(IS_REPLY).then(None).when(namesake & (named_after_posts | ~parentless)).then(0)
    return trees.with_columns(_claim=claim.when(parentless).then(1).when("_cut").then(2))


def _placeholders(frame: pl.DataFrame, threads: pl.Series) -> pl.DataFrame:
    """Empty posts for the threads that have none, with the time and the source of their first reply."""
    source = [SOURCE] if SOURCE in frame.columns else []
    posts = (
        frame.select("thread_id", "created", *source)
        .filter(pl.col("thread_id").is_in(threads.implode()))
        .group_by("thread_id", maintain_order=True)
        .agg(pl.col("created").min(), *(pl.col(name).first() for name in source))
    )
    return posts.with_columns(id=unused(posts["thread_id"], frame["id"]), text=pl.lit(""))


def _not_before_parents(created: pl.Series, parent: np.ndarray, counts: Counter[str]) -> pl.Series:
    times = microseconds(created).fill_null(NO_TIME).to_numpy()
    latest = climb(parent, times, np.maximum)[0]
    early = np.flatnonzero((times < latest) & (times != NO_TIME))
    counts["replies_before_parents"] += len(early)
    return created.clone().scatter(early, pl.Series(latest[early]).cast(created.dtype))


def _with_threads(
    frame: pl.DataFrame, parent: np.ndarray, root: np.ndarray
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows, each in its tree's thread, and the trees, each with the row of its thread's `_post`, if any."""
    trees = _trees(frame, parent)
    posts = trees.drop_nulls("_claim").sort("_claim", "created", nulls_last=True, maintain_order=True)
    posts = posts.unique("thread_id", keep="first").select("thread_id", _post="_root")
    trees = trees.join(posts, on="thread_id", how="left", maintain_order="left")
    return frame.with_columns(thread_id=trees["thread_id"].gather((np.cumsum(parent < 0) - 1)[root])), trees


def _with_missing_posts(
    frame: pl.DataFrame, trees: pl.DataFrame, counts: Counter[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if not trees["_post"].has_nulls():
        return frame, trees
    added = _placeholders(frame, trees.filter(pl.col("_post").is_null())["thread_id"])
    counts["missing_posts"] += added.height
    new_rows = pl.col("thread_id").replace_strict(
        added["thread_id"], np.arange(added.height) + frame.height, default=None
    )
    return pl.concat([frame, added], how="diagonal"), trees.with_columns(pl.col("_post").fill_null(new_rows))


def _count_loose(loose: pl.DataFrame, trees: pl.DataFrame, counts: Counter[str]) -> None:
    lost = pl.col("parent_id").is_not_null() & ~pl.col("_cut") & ~pl.col("_crosses")
    counts["orphans"] += trees.filter(lost & (pl.col("parent_id") != pl.col("thread_id"))).height
    counts["replies_without_parent_id"] += loose.filter(
        pl.col("parent_id").is_null(), ~pl.col(IS_REPLY)
    ).height


def _are_lone_posts(frame: pl.DataFrame) -> bool:
    """Whether no row refers to another, so that there is no tree to repair."""
    own_threads = is_blank(frame["thread_id"]) or frame["thread_id"].equals(frame["id"])
    return is_blank(frame["parent_id"]) and own_threads and not frame[IS_REPLY].any()


def repair(frame: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Only repeated rows are dropped. The others keep their order, and placeholder posts follow them."""
    columns = [column for column in frame.columns if column != IS_REPLY]
    frame = unique_ids(frame, counts)
    if _are_lone_posts(frame):
        return pl.DataFrame([frame["id" if name == "thread_id" else name].alias(name) for name in columns])
    frame, parent, root = _links(frame, counts)
    frame, trees = _with_missing_posts(*_with_threads(frame, parent, root), counts)
    loose = trees.filter(pl.col("_post") != pl.col("_root"))
    _count_loose(loose, trees, counts)
    parent = np.pad(parent, (0, frame.height - len(parent)), constant_values=-1)
    parent[loose["_root"].to_numpy()] = loose["_post"].to_numpy()
    return frame.with_columns(
        parent_id=frame["id"].gather(pl.Series(parent).replace(-1, None)),
        created=_not_before_parents(frame["created"], parent, counts),
    ).select(columns)


def summary(messages: pl.DataFrame) -> dict[str, int]:
    """The size of a repaired forest."""
    _, parent = parent_rows(messages, Counter())
    return {
        "threads": int((parent < 0).sum()),
        "replies": int((parent >= 0).sum()),
        "authors": messages["author"].drop_nulls().n_unique(),
        "max_depth": int(depths(parent).max(initial=0)),
    }

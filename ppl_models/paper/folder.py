"""A study's tables, figures and methods, written as one folder."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from ppl_models import files, plot_style
from ppl_models.analysis import assignments, export, prevalence, users
from ppl_models.analysis.cells import By, with_columns
from ppl_models.analysis.fitted_tree import tree_sites
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.intervals import summed
from ppl_models.analysis.name_sheet import overview
from ppl_models.analysis.naming import naming
from ppl_models.analysis.typical import typical_messages
from ppl_models.analysis.word_lists import top_words
from ppl_models.errors import InputError
from ppl_models.paper import figures
from ppl_models.paper.methods import checked, methods
from ppl_models.paper.pseudonyms import pseudonymised
from ppl_models.record.record import Record, fields_with_topics

type Item = tuple[
    str, str, pl.DataFrame | Figure | str
]  # a file's name without its ending, what it holds, and that

FORMATS = ("pdf", "svg", "png")
_INDEX, _INDEX_COLUMNS = "contents.csv", ("file", "holds", "sha256")
_WORDS, _MESSAGES = 20, 5


def write_folder(
    fit: Record,
    folder: files.Location,
    by: str | Sequence[By] | None = None,
    *,
    pseudonyms: bool = False,
    format: str = "pdf",
    width: float = figures.COLUMN,
    overwrite: bool = False,
    data: Any = None,
    **options: Any,
) -> list[Path]:
    """What `Fit.export` does."""
    if (format := format.lower().lstrip(".")) not in FORMATS:
        raise InputError(f"figures are written as {', '.join(FORMATS)}, not as {format!r}.")
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    questions = [by] if isinstance(by, str) else list(by or _periods(fit))
    # A user's own table knows the authors by their names, so it is joined before they are replaced.
    fit = fit if data is None else with_columns(fit, data)
    fit = pseudonymised(fit) if pseudonyms else fit
    per = options.get("per", "thread")
    items: list[Item] = [("methods", "How the fit was made, as a paragraph for a paper.", methods(fit, per))]
    if fields_with_topics(fit):
        items += [*_topics(fit, width, per), *_documents(fit)]
        items += [item for question in questions for item in _answers(fit, question, width, options)]
    if tree_sites(fit.schema):
        items += _flow(Flow(fit), questions if by else [], width)
    endings = {pl.DataFrame: "csv", str: "txt"}
    named = {
        f"{name}.{endings.get(type(content), format)}": (about, content) for name, about, content in items
    }
    return _write(Path(folder), named, overwrite)


def _periods(fit: Record) -> list[str]:
    """The longest period of which the messages span at least four."""
    dates = fit.corpus.table["created"].drop_nulls()
    lengths = {"year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d"}
    return [period for period, length in lengths.items() if dates.dt.truncate(length).n_unique() >= 4][:1]


def _topics(fit: Record, width: float, per: str) -> Iterator[Item]:
    yield (
        "topics",
        "Each topic's name, its share with a 90% interval, and its best words.",
        overview(fit, per=per),
    )
    lists = [top_words(fit, _WORDS, by).with_columns(by=pl.lit(by)) for by in ("probability", "frex", "lift")]
    yield "words", "Each topic's words, ranked by probability, FREX and lift.", pl.concat(lists)
    shares = prevalence.prevalence(fit, per=per)
    yield from _drawn("topics", "The topics' shares.", shares, figures.shares, width)
    with suppress(InputError):  # a checkpoint holds no diagnosis
        yield "topic_checks", "Whether each fitted topic comes back in another run.", checked(fit).topics
    with suppress(InputError):  # the fit was saved without its text
        yield "typical_messages", "The messages that show each topic best.", typical_messages(fit, _MESSAGES)
    with suppress(InputError):  # the model says nothing of users
        yield "leading_authors", "Who wrote most of each topic.", users.leading_authors(fit)


def _documents(fit: Record) -> Iterator[Item]:
    table, corpus, lengths = fit.corpus.table, fit.corpus, assignments.lengths(fit)
    shares, thread = prevalence.message_shares(fit), corpus.messages.thread
    words = np.bincount(thread, lengths).astype(int)
    of_threads = summed(shares, thread, len(words), lengths) / np.maximum(words, 1)[:, None]
    about = "its number of modelled words, its largest topic, and its share of each topic. Join it to your table by"
    messages = table.select("id", "parent_id", "thread_id", "author", "created")
    yield "messages", f"For each message, {about} id.", _with_shares(fit, messages, lengths, shares)
    threads = table[corpus.threads.post].select(
        "thread_id", "author", "created", messages=np.bincount(thread)
    )
    yield "threads", f"For each thread, {about} thread_id.", _with_shares(fit, threads, words, of_threads)


def _with_shares(fit: Record, rows: pl.DataFrame, words: np.ndarray, shares: np.ndarray) -> pl.DataFrame:
    """Without a word that the model read, nothing is known of a row's topics."""
    names = naming(fit)
    found = pl.DataFrame(shares.astype(float).round(6), [f"topic_{k}" for k in names.shown], orient="row")
    largest = pl.Series("topic", names.shown[shares.argmax(axis=1)])
    if names.aside:  # a row that is mostly of topics set aside has none of the others as its topic
        largest = largest.set(pl.Series(shares.max(axis=1) < 1 - shares.sum(axis=1)), None)
    found = names.added_to(found.insert_column(0, largest)).select(
        pl.when(pl.Series(words > 0)).then(pl.all())
    )
    return rows.with_columns(words=words).hstack(found)


def _answers(fit: Record, by: By, width: float, options: dict[str, Any]) -> Iterator[Item]:
    name, about = _wording(by)
    table = prevalence.prevalence(fit, by, **options)
    yield f"prevalence_{name}", f"The topics' shares {about}, with intervals.", table
    yield from _drawn(f"prevalence_{name}", f"The topics' shares {about}.", table, figures.shares, width)
    with suppress(InputError):  # there is only one value
        table = prevalence.contrast(fit, by, **options)
        yield f"contrast_{name}", f"Differences between the shares {about}, with intervals.", table
        yield from _drawn(f"contrast_{name}", f"Differences {about}.", table, figures.differences, width)


def _wording(by: By) -> tuple[str, str]:
    """For a file's name, and for a sentence."""
    columns = [by] if isinstance(by, str) else list(by or ())
    return re.sub(r"\W+", "_", "_".join(["by", *columns]))[:80], f"by {' and '.join(columns)}"


def _drawn(name: str, about: str, table: pl.DataFrame, draw: Any, width: float) -> Iterator[Item]:
    parts = figures.pages(table)
    for number, part in enumerate(parts, 1):
        yield name + f"_{number}" * (len(parts) > 1), about, draw(part, width)


def _flow(flow: Flow, questions: Sequence[By], width: float) -> Iterator[Item]:
    edges = flow.edges()
    yield "flow", "The headline figures of topic flow, beside those of shuffled replies.", flow.summary()
    yield "flow_topics", "How each topic opens, holds and ends conversations.", flow.topics()
    yield "flow_edges", "Changes of topic from a message to its reply.", edges
    yield (
        "flow_edges",
        "The commonest changes of topic, beside their shares with replies shuffled.",
        figures.edges(edges, width=width),
    )
    for by in questions:
        name, about = _wording(by)
        yield f"flow_{name}", f"The headline shares {about}.", flow.summary(by=by)
        yield f"flow_edges_{name}", f"Changes of topic {about}.", flow.edges(by=by)
    if flow.tree.author_groups is not None and flow.fit.corpus.encoder.authors:
        yield "groups", "How the groups of users differ.", flow.group_profiles()
        yield "group_members", "Each user's group.", flow.groups()


def _write(
    folder: Path, items: dict[str, tuple[str, pl.DataFrame | Figure | str]], overwrite: bool
) -> list[Path]:
    """What is left untouched of an earlier export goes, or real names might stay beside the pseudonyms."""
    folder.mkdir(parents=True, exist_ok=True)
    index, earlier = folder / _INDEX, _untouched(folder)
    files.check_replaceable(index, export.tidy_table(*_INDEX_COLUMNS), overwrite)
    for name in items:
        files.check_replaceable(
            folder / name, files.Kind("still unedited file", earlier.__contains__), overwrite
        )
    for path in earlier - {folder / name for name in items}:
        path.unlink()
    rows = []
    for name, (about, content) in items.items():
        if isinstance(content, pl.DataFrame):
            export.write_csv(content, folder / name, tidy=True)
        elif isinstance(content, Figure):
            plot_style.save(content, folder / name)
        else:
            with files.replacing(folder / name) as partial:
                partial.write_text(content + "\n", "utf-8")
        rows.append((name, about, _checksum(folder / name)))
    export.write_csv(pl.DataFrame(rows, _INDEX_COLUMNS, orient="row"), index, tidy=True)
    return [index, *(folder / name for name in items)]


def _untouched(folder: Path) -> set[Path]:
    """The files of an earlier export that nobody has edited since."""
    with suppress(OSError, pl.exceptions.PolarsError):
        listed = dict(
            pl.read_csv((folder / _INDEX).read_bytes(), infer_schema=False).select("file", "sha256").rows()
        )
        return {
            path for path in folder.iterdir() if path.name in listed and _checksum(path) == listed[path.name]
        }
    return set()


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()

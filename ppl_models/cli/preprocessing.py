"""The preprocessing options that the commands share."""

import argparse
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from ppl_inference import Cluster
    from ppl_models.corpus import Corpus

_FLAG: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}

_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "preset": (
        "either paper's rules; other options override them",
        {"choices": ("blog-comments", "topic-flow")},
    ),
    "language": ("language of the stop words and stems, such as de (default: recognised from the text)", {}),
    "stop_words": (
        "a UTF-8 file of stop words, languages such as en,de, or 'none' (default: the language's list)",
        {"metavar": "FILE"},
    ),
    "more_stop_words": ("stop these words too: a list with commas, or a UTF-8 file", {"metavar": "WORD,..."}),
    "stem": ("treat the forms of a word as one, under its commonest spelling", _FLAG),
    "segment": ("find the words of Chinese, Japanese or Thai (default: if they lack spaces)", _FLAG),
    "phrases": ("make single terms of frequent phrases, such as 'financial aid'", _FLAG),
    "keep_boilerplate": ("keep bots' messages, repeated texts and placeholders", _FLAG),
    "drop_authors": (
        "leave out these authors' messages: a list with commas, or a UTF-8 file",
        {"metavar": "NAME,..."},
    ),
    "min_count": ("drop words used fewer times (default: 1, 2 or 5, by the amount of text)", _COUNT),
    "min_messages": ("drop words found in fewer messages", _COUNT),
    "max_share": ("drop words found in a greater share of the messages", {"type": float, "metavar": "SHARE"}),
    "max_vocabulary": ("keep only the most frequent words", _COUNT),
    "shared_vocabulary": ("use one vocabulary for posts and comments", _FLAG),
    "roots": (
        "what starts a thread: posts (default) or top-level comments",
        {"choices": ("posts", "comments")},
    ),
    "drop_deleted": ("drop deleted replies with their descendants", _FLAG),
    "min_thread_size": ("drop threads with fewer messages", _COUNT),
    "min_post_words": ("drop threads whose post has fewer words", _COUNT),
    "min_comment_words": ("drop threads whose replies have fewer words in all", _COUNT),
    "reply_within_days": ("drop threads without a reply in this time", {"type": float, "metavar": "DAYS"}),
}


def add_preprocessing_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("preprocessing")
    for name, (description, settings) in _OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", help=description, **settings)
    group.add_argument(
        "--phrase-list",
        metavar="PHRASE,...",
        help="make single terms of these: a list with commas, or a UTF-8 file",
    )


def preprocessing_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `Corpus.from_messages`."""
    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    if "stop_words" in options:
        options["stop_words"] = _stop_words(args.stop_words)
    if "more_stop_words" in options:
        options["more_stop_words"] = _words(",".join(_listed(args.more_stop_words)))
    if "drop_authors" in options:
        options["drop_authors"] = _listed(args.drop_authors)
    if args.phrase_list is not None:
        if args.phrases:
            raise InputError("give either --phrases, to find phrases, or --phrase-list, to name them.")
        options["phrases"] = _listed(args.phrase_list)
    return options


def build_corpus(
    frame: "pl.DataFrame | None", args: argparse.Namespace, cluster: "Cluster | None" = None
) -> "Corpus":
    """The corpus of the messages read from `args.files`; if no words are left, the error names the files."""
    from ppl_models.corpus.corpus import Corpus, NoWords
    from ppl_models.reading.loading import file_names

    try:
        corpus = Corpus.from_messages(frame, cluster=cluster, **preprocessing_options(args))
    except NoWords as error:
        others = " and the others" if len(args.files) > 1 else ""
        raise NoWords(f"{args.files[0]}{others}: {error}") from error
    return Corpus(replace(corpus.contents, files=file_names(args.files)))


def preprocessing_counts(frame: "pl.DataFrame", args: argparse.Namespace) -> dict[str, int]:
    """What preprocessing keeps of a message table and what each rule drops, even if no word survives."""
    from ppl_models.corpus import Corpus
    from ppl_models.corpus.building import train_on_messages
    from ppl_models.corpus.options import choose_options

    keywords = preprocessing_options(args)
    choice = choose_options(keywords.pop("preset", None), keywords, split_contractions=True)
    corpus = Corpus(train_on_messages(frame, choice, None))
    return {f"kept_{name}": size for name, size in corpus.sizes().items()} | corpus.counts


def _stop_words(given: str) -> str | list[str]:
    from ppl_models.corpus.languages import CODES

    if given == "none":
        return []
    names_languages = set(given.lower().split(",")) <= {*CODES, *CODES.values()} and not os.path.isfile(given)
    return given if names_languages else _words(_read(given))


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _listed(given: str) -> list[str]:
    """The items of a list with commas, or of the file that it names. A mistyped file is no list of one."""
    is_file = given.lower().endswith((".txt", ".csv")) or os.path.isfile(given)
    items = re.split("[,\n]", _read(given) if is_file else given)
    return [item for item in map(str.strip, items) if item]


def _read(name: str) -> str:
    try:
        return Path(name).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the list in {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"the list in {name} is not UTF-8; save the file in that encoding.") from error

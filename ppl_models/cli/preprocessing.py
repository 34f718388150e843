"""The preprocessing options that the commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from ppl_models.corpus import Corpus

_FLAG: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}

_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "preset": (
        "either paper's rules; other options override them",
        {"choices": ("blog-comments", "topic-flow")},
    ),
    "language": ("language of the stop words and stems (default: english)", {}),
    "stop_words": (
        "a UTF-8 file of stop words, or 'none' (default: the language's list)",
        {"metavar": "FILE"},
    ),
    "stem": ("reduce words to their stems", _FLAG),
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


def preprocessing_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `Corpus.from_messages`."""
    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    if "stop_words" in options:
        options["stop_words"] = _read_stop_words(options["stop_words"])
    return options


def build_corpus(frame: "pl.DataFrame", args: argparse.Namespace) -> "Corpus":
    """The corpus of the messages read from `args.files`; if no words are left, the error names the files."""
    from ppl_models.corpus.corpus import Corpus, NoWords

    try:
        return Corpus.from_messages(frame, **preprocessing_options(args))
    except NoWords as error:
        others = " and the others" if len(args.files) > 1 else ""
        raise NoWords(f"{args.files[0]}{others}: {error}") from error


def preprocessing_counts(frame: "pl.DataFrame", args: argparse.Namespace) -> dict[str, int]:
    """What preprocessing keeps of a message table and what each rule drops, even if no word survives."""
    from ppl_models.corpus import Corpus
    from ppl_models.corpus.building import train_on_messages
    from ppl_models.corpus.options import choose_options

    keywords = preprocessing_options(args)
    options = choose_options(keywords.pop("preset", None), keywords)
    corpus = Corpus(train_on_messages(frame, options, None))
    return {f"kept_{name}": size for name, size in corpus.sizes().items()} | corpus.counts


def _read_stop_words(name: str) -> list[str]:
    if name == "none":
        return []
    try:
        return Path(name).read_text(encoding="utf-8-sig").replace(",", " ").split()
    except OSError as error:
        raise InputError(f"cannot read the stop words in {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"the stop words in {name} are not UTF-8; save the file in that encoding."
        ) from error

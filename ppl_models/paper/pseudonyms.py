"""A fit in which no author is named: not as an author, nor in a text, a column, a topic's words or a diagnosis."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus
from ppl_models.corpus.arrays import run_starts
from ppl_models.corpus.history import History
from ppl_models.record.record import Record

_IDS = ("id", "parent_id", "thread_id")
_WORD_LISTS = ("stop_words", "more_stop_words", "phrases")
_MENTION = r"(?<![\w/])(@|/?u/)(\w(?:[\w.-]*\w)?)|(?<=reddit\.com/)(u/|user/)([\w-]+)"
# A name that is no plain word: it has a space, a digit or a sign in it, and is longer than such terms as "401k".
_DISTINCTIVE = re.compile(r"(?=.{6})(?=.*[^\W\d_])(?=.*[\W\d_]).*", re.DOTALL)
# A word counts as a name if more than this share of its uses are in the threads of the author who is called so.
_MAX_OWN_USES = 0.5
_MIN_LETTERS = 3


def key(fit: Record) -> pl.DataFrame:
    """author, pseudonym. They are numbered as the authors first appear, so a pseudonym tells nothing of a name."""
    encoder = fit.corpus.encoder
    left_out = [*encoder.boilerplate.bots, *encoder.options.drop_authors]
    names = list(dict.fromkeys([*fit.corpus.table["author"].drop_nulls(), *encoder.authors, *left_out]))
    digits = len(str(len(names)))
    pseudonyms = [f"user_{number:0{digits}}" for number in range(1, len(names) + 1)]
    return pl.DataFrame(
        {"author": names, "pseudonym": pseudonyms}, {"author": pl.String, "pseudonym": pl.String}
    )


def pseudonymised[R: Record](fit: R) -> R:
    """What `Fit.pseudonymised` gives."""
    mask, contents = _Mask(fit), fit.corpus.contents
    encoder, table = contents.encoder, contents.table
    gone = [column.name for column in table if column.name != "author" and _tells_the_author(table, column)]
    table = table.drop(gone).with_columns(
        mask.column(column) for column in table if column.name not in (*_IDS, *gone)
    )
    columns = {
        scope: {
            name: replace(
                found,
                levels=mask.levels(found.levels, name),
                items=mask.levels(found.items, name),
                stray=None,
            )
            for name, found in described.items()
            if name not in gone
        }
        for scope, described in encoder.columns.items()
    }
    lists = {name: mask.within(getattr(encoder.options, name)) for name in _WORD_LISTS}
    encoder = replace(
        encoder,
        options=replace(encoder.options, drop_authors=mask.authors(encoder.options.drop_authors), **lists),
        phrases=mask.within(encoder.phrases),
        vocabulary=mask.vocabulary(),
        authors=mask.authors(encoder.authors),
        columns=columns,
        history=encoder.history
        and History(encoder.history.table.with_columns(mask.column(encoder.history.table["author"]))),
        boilerplate=replace(encoder.boilerplate, bots=mask.authors(encoder.boilerplate.bots)),
    )
    # Sentences are otherwise found in the text, which is about to change.
    starts = (
        run_starts(contents.sentence)
        if any("sentence" in s.dims for s in fit.schema.sites.values())
        else contents.sentence_start
    )
    corpus = Corpus(replace(contents, encoder=encoder, table=table, sentence_start=starts, later=None))
    coords = {
        dim: mask.coordinates(names, gone, fit.corpus.table) for dim, names in fit.schema.coords.items()
    }
    digest = fit.digest and replace(fit.digest, diagnosis=mask.within(fit.digest.diagnosis))
    return replace(
        fit,
        corpus=corpus,
        schema=replace(fit.schema, coords=coords),
        digest=digest,
        names=mask.within(dict(fit.names)),
        sources=mask.within(tuple(fit.sources)),
    )


def _tells_the_author(table: pl.DataFrame, column: pl.Series) -> bool:
    """Whether a further column is another name or number of the author: nearly one value for each, and their own."""
    if column.name in (*_IDS, "title", "text") or not (
        column.dtype == pl.String or column.dtype.is_integer()
    ):
        return False
    pairs = pl.DataFrame({"author": table["author"], "value": column}).drop_nulls().unique()
    return len(pairs) > 1 and 0.9 * len(pairs) <= min(pairs["author"].n_unique(), pairs["value"].n_unique())


def _spaced(texts: pl.Series) -> pl.Series:
    """In lower case, with one space round each run of letters and digits, so that whole words can be looked for."""
    return (" " + texts.str.to_lowercase() + " ").str.replace_all(r"[^\w]+", " ")


class _Mask:
    """Puts pseudonyms in the place of names."""

    def __init__(self, fit: Record) -> None:
        self._fit, self._key = fit, key(fit)
        self._exact = dict(self._key.rows())
        self._any_case = {name.lower(): pseudonym for name, pseudonym in reversed(self._exact.items())}

    @cached_property
    def _bare(self) -> dict[str, str]:
        """By their `_spaced` form, the names that are replaced even without a mark such as @ before them."""
        options = self._fit.corpus.encoder.options
        # The words that a user stopped besides the language's are often names.
        plain = {*options.stop_words} - {word.lower() for word in options.more_stop_words}
        plain |= {*self._ordinary_words()}
        forms = zip(_spaced(self._key["author"]), self._exact.values())
        return self._parts_of_names() | {
            form: pseudonym
            for form, pseudonym in reversed(list(forms))
            if len(word := form.strip()) >= _MIN_LETTERS and not word.isdecimal() and word not in plain
        }

    def _ordinary_words(self) -> list[str]:
        """Someone may be called "coffee". But people are addressed in their threads, and coffee comes up anywhere."""
        visits = self._visits.select("thread", form=_spaced(self._visits["author"]))
        forms = self._words.join(visits, "form", "semi")["form"]
        if self._fit.digest is None:
            forms = self._own_uses(visits).filter(pl.col("own") <= _MAX_OWN_USES)["form"]
        return [word for word in forms.str.strip_chars() if not _DISTINCTIVE.match(word)]

    def _parts_of_names(self) -> dict[str, str]:
        """Words such as a surname, which are a part of a longer name and keep to its bearers' threads."""
        if self._fit.digest is not None:
            return {}
        parts = pl.col("author").str.to_lowercase().str.extract_all(r"[^\W_]+")
        visits = self._visits.with_columns(form=parts).filter(pl.col("form").list.len() > 1)
        visits = visits.explode("form", empty_as_null=True).filter(
            pl.col("form").str.len_chars() >= _MIN_LETTERS
        )
        visits = visits.with_columns(form=" " + pl.col("form") + " ")
        # Whoever is in most threads has most uses of any word in them.
        telling = self._own_uses(visits).filter(pl.col("own") > (1 + pl.col("usual")) / 2)
        bearers = visits.join(telling, "form", "semi").group_by("form").agg(pl.col("author").unique())
        return {
            form: self._exact[names[0]] if len(names) == 1 else "someone" for form, names in bearers.rows()
        }

    @cached_property
    def _visits(self) -> pl.DataFrame:
        """thread, author: who wrote where."""
        corpus = self._fit.corpus
        return corpus.table.select("author", thread=corpus.messages.thread).drop_nulls().unique()

    @cached_property
    def _words(self) -> pl.DataFrame:
        """word, form: the vocabulary's ids and `_spaced` forms."""
        forms = _spaced(pl.Series(self._fit.corpus.encoder.vocabulary, dtype=pl.String))
        return pl.DataFrame({"form": forms}).with_row_index("word")

    def _own_uses(self, visits: pl.DataFrame) -> pl.DataFrame:
        """form, own, usual: the share of a word's uses that lie in its threads, and the same share of all words."""
        tokens, shared = self._fit.corpus.words, self._words.join(visits, "form", "semi")
        visits = visits.select("thread", "form").unique()
        used = np.isin(np.arange(len(self._words)), shared["word"])[tokens.id]
        uses = pl.DataFrame({"word": tokens.id[used].astype(np.uint32), "thread": tokens.thread[used]})
        own = uses.join(shared, "word").join(visits.with_columns(own=True), ["thread", "form"], "left")
        sizes = np.bincount(tokens.thread, minlength=self._fit.corpus.num_threads) / len(tokens)
        usual = (
            visits.with_columns(usual=sizes[visits["thread"].to_numpy()])
            .group_by("form")
            .agg(pl.sum("usual"))
        )
        return own.group_by("form").agg(pl.col("own").is_not_null().mean()).join(usual, "form")

    def authors(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self._exact.get(name, name) for name in names)

    def column(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.List(pl.String):
            items = column.explode().drop_nulls().unique()
            return column.list.eval(pl.element().replace(items, self.labels(items)))
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        if column.name == "author":
            return column.replace(self._key["author"], self._key["pseudonym"])
        return (self.texts if column.name in ("title", "text") else self.labels)(column.cast(pl.String))

    def labels(self, labels: pl.Series) -> pl.Series:
        """A column of names, such as who is answered, loses even those that are ordinary words or numbers."""
        is_name = labels.is_in(self._key["author"].implode())
        if 2 * labels.filter(is_name).n_unique() > labels.drop_nulls().n_unique():
            return labels.replace_strict(self._key["author"], self._key["pseudonym"], default="someone").set(
                labels.is_null(), None
            )
        return self.texts(labels)

    def levels(self, levels: tuple[str, ...] | None, column: str) -> tuple[str, ...] | None:
        return levels and tuple(self.column(pl.Series(column, levels, pl.String)))

    def coordinates(self, names: tuple[str, ...], gone: list[str], table: pl.DataFrame) -> tuple[str, ...]:
        """A column's levels, or covariates such as `author=ann`. Those of a column that is gone are only numbered."""
        values = {str(value) for column in gone for value in table[column].unique()}
        if values.issuperset(names) or self._exact.keys() >= set(names):
            return tuple(self._exact.get(name, str(place)) for place, name in enumerate(names))
        parts = [name.partition("=") for name in names]
        hidden = [
            f"{column}={self._exact.get(level, place)}" if column in ("author", *gone) and level else name
            for place, (name, (column, _, level)) in enumerate(zip(names, parts))
        ]
        return tuple(self.texts(pl.Series(hidden, dtype=pl.String)))

    def vocabulary(self) -> tuple[str, ...]:
        words = self._fit.corpus.encoder.vocabulary
        hidden = self.texts(pl.Series(words, dtype=pl.String))
        numbered = zip(hidden, hidden.is_first_distinct(), range(len(hidden)))
        return tuple(word if is_first else f"{word}_{place}" for word, is_first, place in numbered)

    def texts(self, texts: pl.Series) -> pl.Series:
        found = _spaced(texts).str.extract_many([*self._bare, "\0"], overlapping=True).list.unique()
        rows = ((found.list.len() > 0) | texts.str.contains(r"@|\bu(ser)?/")).arg_true()
        hidden = [self._text(text, forms) for text, forms in zip(texts[rows], found[rows].to_list())]
        return texts.clone().scatter(rows, pl.Series(hidden, dtype=pl.String))

    def _text(self, text: str, forms: list[str]) -> str:
        """In one pass, so that a pseudonym is never taken for a name. Mentions of others become "someone"."""
        forms = sorted(forms, key=len, reverse=True)
        names = (r"|(?<!\w)(" + r"\W+".join(map(re.escape, form.split())) + r")(?!\w)" for form in forms)

        def hide(match: re.Match[str]) -> str:
            last = match.lastindex or 0
            if last > 4:
                return self._bare[forms[last - 5]]
            return match[last - 1] + self._any_case.get(match[last].lower(), "someone")

        return re.sub(_MENTION + "".join(names), hide, text, flags=re.IGNORECASE)

    def within(self, value: Any) -> Any:
        """Anywhere in mappings, sequences and frames, but for the names of their parts."""
        if isinstance(value, Mapping):
            return {name: self.within(item) for name, item in value.items()}
        if isinstance(value, tuple) and all(type(item) is str for item in value):
            return tuple(self.texts(pl.Series(value, dtype=pl.String)))
        if isinstance(value, list | tuple):
            return type(value)(map(self.within, value))
        if isinstance(value, pl.DataFrame):
            return value.select(
                self.column(c.alias("author") if c.name == "top_author" else c).alias(c.name) for c in value
            )
        return self.texts(pl.Series([value], dtype=pl.String))[0] if type(value) is str else value

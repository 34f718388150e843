"""Finding the texts that are posted again and again, whole or as a template with a name filled in.

Texts are compared by their shingles: the hashes of each three content words in a row (Broder 1997, "On the
Resemblance and Containment of Documents").
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Ints, Mask, run_starts, sizes_of_runs, spans
from ppl_models.corpus.team import Team
from ppl_models.corpus.tokens import Lexer, Tokens, has_title
from ppl_models.reading import spilling

SHINGLE = 3
MIN_COPIES = 5
# People say the same few words by chance, so a text of under twice the least length needs more copies.
MIN_SHORT_COPIES = 10
# A copy has at most this many words of its own, or a tenth of its words.
MAX_OWN_WORDS = 4
# More words than a name before the repeated part make that a signature under a person's own message.
MAX_LEADING_WORDS = 2
# The share of a group's messages that hold its template, and of a bot's that are copies.
NEARLY_ALL = 0.8
# A text of more authors than this is the site's notice or a chain letter, and makes none of them a bot.
FEW_AUTHORS = 3

_MULTIPLIER = np.uint32(0x9E3779B1)
_CACHED_FILTER_BITS, _MAX_FILTER_BITS = 22, 28
_PIECES_A_SORT = 8
_BLOCK = 2**16
_LONG_TITLE = 30


@dataclass(frozen=True, eq=False)
class Shingles:
    """`hashes[i]` is that of the shingle that starts at token i, if that lies within one message."""

    tokens: Tokens
    table: pl.DataFrame
    lexer: Lexer

    @property
    def num_messages(self) -> int:
        return len(self.table)

    @cached_property
    def words(self) -> np.ndarray:
        """A hash of each token's word, which is the same in any corpus."""
        hashes = np.array([zlib.crc32(word.encode()) for word in self.tokens.strings], np.uint32)
        return spilling.taken(hashes, self.tokens.id)

    @cached_property
    def hashes(self) -> np.ndarray:
        def part(piece: slice) -> np.ndarray:
            words = self.words[piece.start : piece.stop + SHINGLE - 1]
            hashes = words * _MULTIPLIER
            for offset in range(1, SHINGLE):
                hashes[:-offset] += words[offset:]
                hashes *= _MULTIPLIER
            return hashes[: piece.stop - piece.start]

        return spilling.concatenated(map(part, spilling.pieces(len(self.tokens))))

    @cached_property
    def edges(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.sizes))

    @cached_property
    def sizes(self) -> np.ndarray:
        return sizes_of_runs(self.tokens.message, self.num_messages)

    @cached_property
    def bags(self) -> np.ndarray:
        """A hash of each message's words, in any order."""
        return self.sums(self.words, np.uint32)

    def sums(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """For each message, the sum of its tokens' values."""
        sums = np.zeros(self.num_messages, dtype)
        for rows in spilling.runs(self.sizes, spilling.PIECE_ENTRIES):
            filled, first, last = self.sizes[rows] > 0, self.edges[rows.start], self.edges[rows.stop]
            sums[rows][filled] = np.add.reduceat(
                values[first:last], self.edges[rows][filled] - first, dtype=dtype
            )
        return sums

    def might_start(self, wanted: np.ndarray) -> Mask:
        """The tokens at which one of these shingles starts, and a few in a hundred others.

        A table of the hashes' leading bits is small enough for the processor's cache, unless very many are wanted.
        """
        bits = min((100 * len(wanted)).bit_length() + 2, _CACHED_FILTER_BITS)
        bits = min(max(bits, (25 * len(wanted)).bit_length()), _MAX_FILTER_BITS)
        possible, found = np.zeros(2**bits, bool), np.empty(len(self.hashes), bool)
        possible[wanted >> 32 - bits] = True
        for piece in spilling.pieces(len(found)):
            for start in range(piece.start, piece.stop, _BLOCK):
                block = slice(start, min(start + _BLOCK, piece.stop))
                possible.take(self.hashes[block] >> 32 - bits, out=found[block], mode="clip")
        return found

    def starts_of(self, wanted: np.ndarray) -> np.ndarray:
        """The tokens at which one of these shingles starts."""
        if not len(wanted):
            return np.zeros(0, np.intp)
        starts = np.flatnonzero(self.might_start(wanted))
        starts = starts[pl.Series(self.hashes[starts]).is_in(pl.Series(wanted).implode()).to_numpy()]
        spilling.release()
        return starts[starts + SHINGLE <= self.edges[self.tokens.message[starts] + 1]]

    def covered(self, starts: np.ndarray) -> np.ndarray:
        """How many tokens of each message lie in the shingles that begin at `starts`."""
        fresh = np.minimum(np.diff(starts, prepend=-SHINGLE), SHINGLE)
        return np.bincount(self.tokens.message[starts], fresh, self.num_messages).astype(np.int64)

    def title_sizes(self, among: Mask) -> np.ndarray:
        """How many tokens of each of these messages are its title's; 0 for the others."""
        sizes = self._title_sizes
        if len(rows := np.flatnonzero(among & (sizes < 0))):
            in_title = self.lexer.tokenise(self.table["title"][rows]).tokens.message
            sizes[rows] = np.bincount(in_title, minlength=len(rows))
        return sizes * among

    @cached_property
    def _title_sizes(self) -> np.ndarray:
        """-1 for a title that has not been counted yet, since few are ever needed."""
        return -has_title(self.table).astype(np.int64)

    def copies(self, passages: np.ndarray, min_words: int) -> tuple[Mask, Mask]:
        """The messages whose text holds little besides these shingles, and those with a title of their own."""
        starts = self.starts_of(passages)
        covered = self.covered(starts)
        enough = covered >= min_words
        first = starts[run_starts(self.tokens.message[starts])]
        leading, title = np.zeros_like(covered), self.title_sizes(enough)
        leading[covered > 0] = first - self.edges[:-1][covered > 0]
        copies = enough & _is_little(self.sizes - covered - np.minimum(leading, title), covered)
        return copies, copies & (title > 0) & (2 * leading >= title)


@dataclass(frozen=True, eq=False)
class Repeats:
    """`passages` are the shingles of repeated texts.

    A `signed` message has a passage that nearly all of its author's have. A `personal` one is mostly that, or is
    a copy of a text that few others post.
    """

    passages: np.ndarray
    personal: Mask
    signed: Mask


def find(shingles: Shingles, author: Ints, among: Mask, min_words: int, team: Team) -> Repeats:
    """What the messages in `among` repeat. A text counts if it has `min_words` distinct content words.

    Those two arrays run over the messages of the whole team, and so do the result's.
    """
    frequent = _frequent(shingles.hashes, team)
    like_others, like_own = _candidates(shingles, frequent.shingles, author, among, min_words, team)
    personal, signed = np.zeros(len(among), bool), np.zeros(len(among), bool)
    if (like_others | like_own).sum() < MIN_COPIES:
        return Repeats(frequent.shingles[:0], personal, signed)
    place = team.place(shingles.num_messages)
    rows = team.joined(_rows(shingles, (like_others | like_own)[place], author, frequent, place.start))

    shingle = pl.col("shingle")
    # Copies have the same frequent shingles or, if their names recur too, at least the same commonest one.
    commonest = shingle.filter(pl.col("uses") == pl.max("uses")).min()
    groups = rows.group_by("message").agg(whole=shingle.cast(pl.Int64).sum(), commonest=commonest)
    groups = groups.filter(like_others[groups["message"].to_numpy()])
    copied = _copies(_against_template(rows, groups.select("message", group="whole")), min_words)
    rest = groups.join(copied, on="message", how="anti").select("message", group="commonest")
    copied = pl.concat([copied, _copies(_against_template(rows, rest), min_words)])
    passages = _passages(rows, copied)
    of_few = passages.filter(pl.col("authors") <= FEW_AUTHORS)["shingle"].implode()
    held = (
        copied.explode("shingle", empty_as_null=False).group_by("message").agg(shingle.is_in(of_few).mean())
    )
    personal[held.filter(shingle > 0.5)["message"].to_numpy()] = True

    own = pl.DataFrame({"message": np.flatnonzero(like_own).astype(np.int32), "group": author[like_own]})
    habits = _against_template(rows, own).filter(
        pl.col("distinct") >= min_words, pl.col("uses") <= FEW_AUTHORS * pl.len().over("group")
    )
    signed[habits["message"].to_numpy()] = True
    mostly = (pl.col("covered") >= pl.col("own")) & (pl.col("leading") <= MAX_LEADING_WORDS)
    personal[habits.filter(mostly)["message"].to_numpy()] = True
    return Repeats(passages["shingle"].to_numpy(), personal, signed)


class _Frequent(NamedTuple):
    """The shingles with enough uses to be of a repeated text, in order."""

    shingles: np.ndarray
    uses: np.ndarray


def _frequent(hashes: np.ndarray, team: Team) -> _Frequent:
    """Counted for one range of hashes at a time. The members of a team take the ranges in turn."""
    turns = -(-int(team.total(len(hashes))) // (team.size * _PIECES_A_SORT * spilling.PIECE_ENTRIES))
    count, found = max(turns, 1) * team.size, []
    for number in range(count):
        low, high = (2**32 * n // count for n in (number, number + 1))
        parts = (hashes[piece] for piece in spilling.pieces(len(hashes)))
        own = np.concatenate([p if count == 1 else p[(p >= low) & (p <= high - 1)] for p in parts])
        received = [team.send(own, sender, number % team.size) for sender in range(team.size)]
        if number % team.size == team.index:
            ordered = np.concatenate(received) if team.size > 1 else own
            ordered.sort()
            fifths = ordered[MIN_COPIES - 1 :][ordered[MIN_COPIES - 1 :] == ordered[: 1 - MIN_COPIES]]
            starts = np.flatnonzero(run_starts(fifths))
            found.append((fifths[starts], np.diff(starts, append=len(fifths)) + MIN_COPIES - 1))
    shingles, uses = (team.joined(np.concatenate(column)) for column in zip(*found))
    order = np.argsort(shingles, kind="stable")
    return _Frequent(shingles[order], uses[order])


def _candidates(
    shingles: Shingles, frequent: np.ndarray, author: Ints, among: Mask, min_words: int, team: Team
) -> tuple[Mask, Mask]:
    """A quick sieve: the messages that frequent shingles nearly cover, and those that they cover in good part,
    if half of their author's are like that."""
    starts = shingles.might_start(frequent)
    inside = starts.copy()
    for offset in range(1, SHINGLE):
        inside[offset:] |= starts[:-offset]
    covered = shingles.sums(inside, np.int32)
    enough = among[team.place(len(covered))] & (covered >= min_words)
    # A template's short stretches between two blanks are in no frequent shingle, and neither is a title.
    own = shingles.sizes - covered
    own -= shingles.title_sizes(enough & (own <= _LONG_TITLE))
    like_others = enough & (own <= np.maximum(np.minimum(2 * MAX_OWN_WORDS, covered), covered // 8))
    partly = team.joined(enough & (5 * covered >= 2 * shingles.sizes)) & (author >= 0)
    written, formulaic = (
        np.bincount(author + 1, marked) for marked in (team.joined(shingles.sizes > 0), partly)
    )
    return team.joined(like_others), partly & (formulaic >= np.maximum(written / 2, MIN_COPIES))[author + 1]


def _is_little[T: (np.ndarray, pl.Expr)](own: T, covered: T) -> T:
    return ((own <= MAX_OWN_WORDS) & (2 * own <= covered)) | (9 * own <= covered)


def _rows(shingles: Shingles, chosen: Mask, author: Ints, frequent: _Frequent, first: int) -> pl.DataFrame:
    """A row for each token of the chosen messages, with its shingle if that is frequent, and the shingle's uses.

    The messages are numbered from `first`.
    """
    titles, edges, uses_of = shingles.title_sizes(chosen), shingles.edges, np.append(frequent.uses, 0)

    def part(rows: slice) -> pl.DataFrame:
        token = spans(edges[:-1][rows][chosen[rows]], edges[1:][rows][chosen[rows]])
        message, hashes = shingles.tokens.message[token], shingles.hashes[token]
        distinct, which = np.unique(hashes, return_inverse=True)
        low, high = (np.searchsorted(frequent.shingles, distinct, side) for side in ("left", "right"))
        columns = {
            "in_title": token - edges[message] < titles[message],
            "message": message + first,
            "author": author[message + first],
            "word": shingles.words[token],
            "shingle": hashes,
            "uses": ((high > low) * uses_of[low])[which] * (token + SHINGLE <= edges[message + 1]),
        }
        return pl.DataFrame(columns).with_columns(shingle=pl.when(pl.col("uses") > 0).then("shingle"))

    return pl.concat(map(part, spilling.runs(shingles.sizes, spilling.PIECE_ENTRIES)))


def _against_template(rows: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """For each message of a large enough group, how it stands to the shingles that nearly all of them hold."""
    groups = groups.with_columns(pl.col("group").cast(pl.Int64), size=pl.len().over("group"))
    groups, count = groups.filter(pl.col("size") >= MIN_COPIES), 4 * len(rows) // spilling.PIECE_ENTRIES + 1
    parts = (groups.filter(pl.col("group") % count == number) for number in range(count))
    return pl.concat(_compared(rows.join(part, on="message", maintain_order="left")) for part in parts)


def _compared(rows: pl.DataFrame) -> pl.DataFrame:
    """`_against_template`, for the rows of some whole groups."""
    enough = pl.len() >= pl.max_horizontal(NEARLY_ALL * pl.first("size"), MIN_COPIES)

    def held(name: str) -> pl.DataFrame:
        """A template gives each copy a word equally often; chance, among few words, does not."""
        times = rows.drop_nulls(name).group_by("group", "size", name, "message").agg(times=pl.len())
        steady = times.group_by("group", name).agg(steady=enough & (pl.n_unique("times") == 1))
        return steady.filter("steady").rename({"steady": f"held_{name}"})

    for name in ("shingle", "word"):
        rows = rows.join(held(name), on=["group", name], how="left", maintain_order="left")
    stock = pl.col("held_shingle").is_not_null()
    covered = pl.any_horizontal(stock.shift(offset, fill_value=False) for offset in range(SHINGLE))
    rows = rows.with_columns(stock=stock, covered=covered)
    own = ~pl.col("covered") & pl.col("held_word").is_null() & ~pl.col("in_title")
    return rows.group_by("message", "group").agg(
        pl.sum("covered"),
        own=own.sum(),
        leading=(own & (pl.col("covered").cum_sum() == 0)).sum(),
        distinct=pl.col("word").filter("covered").n_unique(),
        shingle=pl.col("shingle").filter("stock"),
        uses=pl.col("uses").filter("stock").median(),
    )


def _copies(messages: pl.DataFrame, min_words: int) -> pl.DataFrame:
    """message, shingle: the copies of a template, where there are enough of them."""
    distinct = pl.col("distinct")
    copies = messages.filter(
        distinct >= min_words,
        _is_little(pl.col("own"), pl.col("covered")),
        pl.col("leading") <= MAX_LEADING_WORDS,
    )
    needed = pl.when(distinct >= 2 * min_words).then(MIN_COPIES).otherwise(MIN_SHORT_COPIES)
    return copies.filter(pl.len().over("group") >= needed).select("message", "shingle")


def _passages(rows: pl.DataFrame, copied: pl.DataFrame) -> pl.DataFrame:
    """shingle, authors: the templates' shingles, but for those mostly met in other messages, as a signature's are."""
    in_templates = pl.col("shingle").is_in(copied["shingle"].explode(empty_as_null=False).unique().implode())
    in_copies = rows.filter(in_templates, pl.col("message").is_in(copied["message"].implode()))
    spread = in_copies.group_by("shingle", "uses").agg(pl.len(), authors=pl.n_unique("author"))
    return spread.filter(2 * pl.col("len") >= pl.col("uses")).sort("shingle")

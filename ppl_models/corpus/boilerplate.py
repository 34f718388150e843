"""Messages that say nothing of a subject or of a person: placeholders, bots' messages and repeated texts.

Such a message keeps its place in its thread, so that the replies to it keep theirs.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ppl_models.corpus import repeats
from ppl_models.corpus.arrays import Ints, Mask, positions
from ppl_models.corpus.options import Options
from ppl_models.corpus.repeats import NEARLY_ALL, Shingles
from ppl_models.corpus.team import Team
from ppl_models.corpus.threads import is_post
from ppl_models.corpus.tokens import LEFT_OUT, Lexer, Tokenised, message_texts
from ppl_models.reading.records import DELETED, REMOVED
from ppl_models.reading.series import matching
from ppl_models.reading.spilling import pieces_among

# Distinct content words. A reply with fewer, such as "thanks, good luck", is everybody's to repeat.
MIN_WORDS = 5
MIN_WORDS_WITH_STOP_WORDS = 9
# An account that hardly ever posts anything but one short text of its own is a bot after this many.
MIN_SHORT_POSTINGS = 20
MIN_DECLARATIONS = 5

# Names that platforms reserve for bots.
_RESERVED_NAME = r"(?i)^(?:(?:/?u/)?automoderator|slackbot|discobot)$|\[bot\]$"
_SUGGESTIVE_NAME = r"(?:^|[-_. ])(?i:bot)\d*$|[a-z]B(?:ot|OT)\d*$|-ModTeam$"
_DECLARATION = (
    r"(?i)i(?: am|['’]m) (?:just |only )?an? (?:\w+ )?(?:ro)?bot(?-u:\b)|beep\W{0,3} ?boop|performed automatically"
    r"|this is an automat(?:ed|ic) (?:message|reply|response|comment|post)|ich bin ein bot|je suis un (?:ro)?bot"
    r"|soy un bot|sou um bot"
)
_GONE = (
    "deleted|removed|redacted|withdrawn|hidden|unavailable|gelöscht|entfernt|supprimée?|eliminad[oa]|borrad[oa]"
    "|removid[oa]|excluíd[oa]|verwijderd|eliminato|удал[её]н[оа]?|已删除|削除済み"
)
_MESSAGE = "(?:message|comment|post|reply|content|tweet)"
_DELETION = (
    rf"(?i)^[\s*_]*(?:[\[<(]+\s*(?:\w+ ){{0,4}}(?:{_GONE})(?: (?:by|for) [^\])>]{{1,60}})?\.?\s*[\])>]+"
    rf"|(?:this |the )?{_MESSAGE} (?:was |has been |is )?(?:{_GONE})(?: by (?:\w+ ){{0,3}}\w+)?"
    rf"|you deleted this {_MESSAGE})[\s*_.]*$"
)
_MEDIA = "(?:media|image|photo|picture|video|audio|sticker|gif|file|attachment|document)"
_ATTACHMENT = rf"(?i)^\W{{0,3}}(?:{_MEDIA} omitted|[\[<]{_MEDIA}[\]>])\W{{0,3}}$"
_MAX_PLACEHOLDER_BYTES = 120


@dataclass(frozen=True)
class Boilerplate:
    """What training found: the names of bots, and hashes from which the repeated texts cannot be read back."""

    bots: tuple[str, ...] = ()
    passages: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Reasons:
    """The messages that each rule leaves out; one that several would is under the first."""

    dropped_author: Mask
    bot: Mask
    repeated: Mask
    own_title: Mask

    def any(self) -> Mask:
        return self.dropped_author | self.bot | self.repeated

    def by_rule(self) -> dict[str, Mask]:
        return {"dropped_author": self.dropped_author, "bot": self.bot, "repeated": self.repeated}


def without_placeholders(table: pl.DataFrame, options: Options) -> tuple[pl.DataFrame, dict[str, int]]:
    """A site's note that a text is gone becomes the usual mark, and its note of an attachment goes."""
    if options.keep_boilerplate:
        return table, {}
    texts = table["text"]
    rows = np.flatnonzero(texts.str.len_bytes().to_numpy() <= _MAX_PLACEHOLDER_BYTES)
    rows = rows[_matching_among(texts, rows, f"{_DELETION}|{_ATTACHMENT}")]
    if len(rows):
        rows = rows[~texts[rows].is_in([DELETED, REMOVED]).to_numpy()]
        marks = np.where(texts[rows].str.contains(_DELETION).to_numpy(), REMOVED, "").tolist()
        table = table.with_columns(texts.clone().scatter(rows, pl.Series(marks, dtype=pl.String)))
    return table, {"placeholder_texts": len(rows)}


def learn(
    table: pl.DataFrame, found: Tokenised, shingles: Shingles, options: Options, team: Team
) -> Boilerplate:
    if options.keep_boilerplate or not team.total(len(table)):
        return Boilerplate()
    own_author, names = team.coded(table["author"])
    # From here on, arrays run over the messages of the whole team.
    author, sizes, bags, post, has_words = map(
        team.joined, (own_author, shingles.sizes, shingles.bags, is_post(table), found.lengths >= 4)
    )
    among = _varied(sizes, bags, post)
    repeated = repeats.find(shingles, author, among, _min_words(options), team)
    written = _per_author(author, sizes > 0, len(names))

    def habitual(marked: Mask, share: float = NEARLY_ALL) -> Mask:
        return _per_author(author, marked, len(names)) >= np.maximum(share * written, repeats.MIN_COPIES)

    is_bot = habitual(repeated.personal) | (habitual(repeated.signed) & habitual(repeated.personal, 0.5))
    suggestive = matching(names, _SUGGESTIVE_NAME)
    is_bot[suggestive] |= habitual(repeated.signed, 0.5)[suggestive]
    is_bot[_one_note(bags, author, among & has_words & (sizes >= 2), written)] = True
    is_bot[_declared(table["text"], author, written, team)] = True
    is_bot[matching(names, _RESERVED_NAME)] = True
    return Boilerplate(tuple(names.filter(is_bot).sort()), tuple(repeated.passages.tolist()))


def reasons(table: pl.DataFrame, shingles: Shingles, known: Boilerplate, options: Options) -> Reasons:
    dropped, by_bots = _by_name(table["author"], known, options)
    copies, own_title = shingles.copies(np.array(known.passages, np.uint32), _min_words(options))
    by_people = ~by_bots & ~dropped
    return Reasons(dropped, by_bots & ~dropped, copies & by_people, own_title & by_people)


def leave_out(
    table: pl.DataFrame, found: Tokenised, why: Reasons, lexer: Lexer
) -> tuple[pl.DataFrame, Tokenised]:
    """These messages lose their words and their authors. A repeated post keeps its author, and its own title."""
    gone, tokens, lengths = why.any(), found.tokens, found.lengths
    if gone.any():
        table = table.with_columns(
            table["text"].clone().scatter(np.flatnonzero(gone), LEFT_OUT),
            table["title"].clone().scatter(np.flatnonzero(gone & ~why.own_title), None),
            table["author"].clone().scatter(np.flatnonzero(gone & ~(why.repeated & is_post(table))), None),
        )
        rows = np.flatnonzero(gone)
        titles = lexer.tokenise(message_texts(table[rows]))
        sizes = np.bincount(titles.tokens.message, minlength=len(rows))
        tokens, lengths = tokens.shortened(rows, sizes), lengths.copy()
        lengths[rows] = titles.lengths
    counts = {f"{rule}_messages": int(marked.sum()) for rule, marked in why.by_rule().items()}
    counts["left_out_tokens"] = int(found.lengths.sum() - lengths.sum())
    return table, Tokenised(tokens, lengths, found.counts | counts)


def without_bots(table: pl.DataFrame, known: Boilerplate, options: Options) -> pl.DataFrame:
    """With unknown authors in the place of bots and of dropped authors."""
    rows = np.flatnonzero(np.logical_or(*_by_name(table["author"], known, options)))
    return table.with_columns(table["author"].clone().scatter(rows, None)) if len(rows) else table


def _matching_among(texts: pl.Series, rows: np.ndarray, pattern: str) -> np.ndarray:
    """As `matching(texts[rows], pattern)`, for sorted rows."""
    return np.concatenate(
        [piece.start + matching(texts[rows[piece]], pattern) for piece in pieces_among(texts, rows)]
    )


def _by_name(authors: pl.Series, known: Boilerplate, options: Options) -> tuple[Mask, Mask]:
    """The messages of the authors that the user dropped, and those of bots."""
    dropped, by_bots = (
        positions(authors, pl.Series(names, dtype=pl.String)) >= 0 if names else np.zeros(len(authors), bool)
        for names in (options.drop_authors, known.bots)
    )
    if not options.keep_boilerplate:
        by_bots[matching(authors, _RESERVED_NAME)] = True
    return dropped, by_bots


def _min_words(options: Options) -> int:
    # A user's few stop words leave the function words in.
    return MIN_WORDS if len(options.stop_words) >= 50 else MIN_WORDS_WITH_STOP_WORDS


def _per_author(author: Ints, marked: Mask, size: int) -> np.ndarray:
    return np.bincount(author[marked & (author >= 0)], minlength=size)


def _varied(sizes: np.ndarray, bags: np.ndarray, post: Mask) -> Mask:
    """The posts and the replies, unless hardly any is unique: then repetition is the corpus, not a flaw in it."""
    among = sizes > 0
    for field in (among & post, among & ~post):
        unique = np.count_nonzero(np.unique_counts(bags[field]).counts == 1)
        if unique < min(field.sum() / 20, 20):
            among &= ~field
    return among


def _one_note(bags: np.ndarray, author: Ints, among: Mask, written: np.ndarray) -> np.ndarray:
    """The authors who nearly always post one text, which few others do, however short it is."""
    rows = np.flatnonzero(among & (author >= 0))
    rows = rows[written[author[rows]] >= MIN_SHORT_POSTINGS]
    pairs, counts = np.unique_counts(author[rows].astype(np.int64) << 32 | bags[rows])
    habits = counts >= np.maximum(0.9 * written[pairs >> 32], MIN_SHORT_POSTINGS)
    everybody = [np.count_nonzero(bags == bag) for bag in (pairs[habits] & 0xFFFFFFFF).tolist()]
    return (pairs[habits] >> 32)[counts[habits] >= NEARLY_ALL * np.array(everybody)]


def _declared(texts: pl.Series, author: Ints, written: np.ndarray, team: Team) -> np.ndarray:
    """The authors who say in nearly every message that they are a bot. Their first and last tell whom to read."""
    if not (rows := np.flatnonzero(np.append(written >= MIN_DECLARATIONS, False)[author])).size:
        return rows
    own = team.place(len(texts))

    def declaring(rows: np.ndarray) -> np.ndarray:
        rows = np.sort(rows[(rows >= own.start) & (rows < own.stop)])
        return team.joined(author[rows[_matching_among(texts, rows - own.start, _DECLARATION)]])

    ends = np.full((2, len(written)), -1)
    ends[0, author[rows]], ends[1, author[rows[::-1]]] = rows, rows[::-1]
    said = np.bincount(
        declaring(rows[np.isin(author[rows], declaring(ends.ravel()))]), minlength=len(written)
    )
    return np.flatnonzero(said >= np.maximum(NEARLY_ALL * written, MIN_DECLARATIONS))

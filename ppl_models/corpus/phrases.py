"""Words that go together, such as "financial aid", as single terms.

A phrase's words stand next to each other in the text, with no punctuation between them.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import spans
from ppl_models.corpus.team import ALONE, Team
from ppl_models.corpus.terms import Kind
from ppl_models.corpus.tokens import Lexer, Stream, Tokenised, Tokens
from ppl_models.errors import InputError

MIN_MESSAGES = 5
# In a large corpus a phrase is also in one message of this many, so that it is worth a term.
MESSAGES_A_PHRASE = 4_000
# Normalised pointwise mutual information: 0 for words that meet by chance, and 1 for those that never part.
MIN_SCORE = 0.5
MAX_WORDS = 8
JOINED = "tokens_joined_into_phrases"

_SCHEMA = pl.Schema({"phrase": pl.String, "uses": pl.Int64, "messages": pl.Int64, "score": pl.Float64})


def frequent(stream: Stream, num_messages: int, team: Team = ALONE) -> pl.DataFrame:
    """phrase, uses, messages, score: pairs of words, also around one stop word as in "cost of living".

    The highest score comes first, and so wins where two phrases overlap.
    """
    ids, message, strings = stream.tokens.id, stream.tokens.message, stream.tokens.strings
    kind = stream.kinds.take(ids)
    # Spellings that differ only in their marks, as Ph.D. and PhD do, are one word here.
    codes, names = team.coded(pl.Series(strings, dtype=pl.String))
    ids = codes.take(ids)
    frequency = team.total(np.bincount(ids, minlength=len(names)))
    needed = max(MIN_MESSAGES, num_messages // MESSAGES_A_PHRASE)
    word = (kind == Kind.WORD) & (frequency.take(ids) >= needed)
    total = max(int(team.total((kind <= Kind.STOP_WORD).sum())), 2)
    found = [pl.DataFrame(schema=_SCHEMA)]
    for span in (1, 2):
        starts = np.flatnonzero(word[:-span] & word[span:] & (message[:-span] == message[span:]))
        starts = starts[ids[starts] != ids[starts + span]]
        if span == 2:
            starts = starts[kind[starts + 1] == Kind.STOP_WORD]
        parts = {f"word_{offset}": ids[starts + offset] for offset in range(span + 1)}
        pairs = (
            pl.DataFrame({**parts, "message": message[starts]})
            .group_by(*parts)
            .agg(uses=pl.len(), messages=pl.n_unique("message"))
        )
        if team.size > 1:
            pairs = team.joined(pairs).group_by(*parts).sum()
        pairs = pairs.filter(pl.col("messages") >= needed)
        first, last = (frequency[pairs[name].to_numpy()] / total for name in ("word_0", f"word_{span}"))
        together = pairs["uses"].to_numpy() / total
        score = pl.Series(np.log(together / (first * last)) / -np.log(together), dtype=pl.Float64)
        phrase = pl.concat_str([pl.lit(names[pairs[name]]) for name in parts], separator=" ")
        found.append(pairs.select(phrase=phrase, uses="uses", messages="messages", score=score).cast(_SCHEMA))
    return pl.concat(found).filter(pl.col("score") >= MIN_SCORE).sort(-pl.col("score"), "phrase")


def chosen(
    option: bool | Sequence[str], stream: Stream, lexer: Lexer, num_messages: int, team: Team
) -> tuple[str, ...]:
    """The frequent phrases, each in its commonest form, or those that the user listed."""
    if isinstance(option, bool):
        found = frequent(stream, num_messages, team)
        forms = found.group_by(
            pl.Series(lexer.keys(found["phrase"].to_list()), dtype=pl.String), maintain_order=True
        )
        return tuple(forms.agg(pl.col("phrase").get(pl.col("uses").arg_max()))["phrase"])
    return _spelt(option, lexer)


def _spelt(phrases: Iterable[str], lexer: Lexer) -> tuple[str, ...]:
    """A user's phrases as the text's words are spelt, the longest first."""
    given = list(phrases)
    tokens = lexer.stream(pl.Series(given, dtype=pl.String)).tokens
    words: list[list[str]] = [[] for _ in given]
    for word, row in zip(tokens.id.tolist(), tokens.message.tolist()):
        words[row].append(tokens.strings[word])
    for phrase, parts in zip(given, words):
        if not 2 <= len(parts) <= MAX_WORDS:
            raise InputError(f"a phrase has 2 to {MAX_WORDS} words, and {phrase!r} has {len(parts)}.")
    return tuple(dict.fromkeys(" ".join(parts) for parts in sorted(words, key=len, reverse=True)))


def tokenise(texts: pl.Series, lexer: Lexer, phrases: Sequence[str]) -> Tokenised:
    """With each phrase as one token. Of two that overlap, the one listed first wins."""
    if not phrases:
        return lexer.tokenise(texts)
    return with_phrases(lexer.stream(texts), lexer, phrases, len(texts))


def with_phrases(stream: Stream, lexer: Lexer, phrases: Sequence[str], num_texts: int) -> Tokenised:
    tokens = stream.tokens
    start, length, phrase = _without_overlaps(*_matches(tokens, lexer, phrases))
    ids, keep = tokens.id.copy(), np.ones(len(tokens), bool)
    keep[spans(start, start + length)] = False
    ids[start], keep[start] = len(tokens.strings) + phrase, True
    joined = Tokens(ids[keep], tokens.message[keep], [*tokens.strings, *phrases])
    kinds = np.concatenate([stream.kinds, np.full(len(phrases), Kind.WORD, np.int8)])
    found = Stream(joined, kinds, stream.addresses).content(num_texts)
    return found._replace(counts=found.counts | {JOINED: int((~keep).sum())})


def _matches(
    tokens: Tokens, lexer: Lexer, phrases: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first token, the length and the number of each phrase found. All starts walk a trie together."""
    index: dict[str, int] = {}
    codes = [[index.setdefault(key, len(index)) for key in words.split(" ")] for words in lexer.keys(phrases)]
    other, edges, ends = len(index), dict[int, int](), dict[int, int]()
    for number, path in enumerate(codes):
        node = 0
        for step in path:
            node = edges.setdefault(node * (other + 1) + step, len(edges) + 1)
        ends.setdefault(node, number)
    steps, targets = np.array(sorted(edges.items()), np.int64).reshape(-1, 2).T
    phrase_at = np.array([ends.get(node, -1) for node in range(len(edges) + 1)])
    code = np.array([index.get(key, other) for key in lexer.keys(tokens.strings)], np.int32).take(tokens.id)
    start = np.flatnonzero(np.isin(code, [path[0] for path in codes]))
    nodes, found = np.zeros(len(start), np.int64), [np.zeros((3, 0), np.int64)]
    for offset in range(max(map(len, codes), default=0)):
        here = np.minimum(start + offset, len(code) - 1)
        wanted = nodes * (other + 1) + code[here]
        edge = np.searchsorted(steps, wanted).clip(max=len(steps) - 1)
        goes_on = (steps[edge] == wanted) & (here == start + offset)
        goes_on &= tokens.message[here] == tokens.message[start]
        start, nodes = start[goes_on], targets[edge[goes_on]]
        matches = np.stack([start, np.full(len(start), offset + 1), phrase_at[nodes]])
        found.append(matches[:, matches[2] >= 0])
    start, length, phrase = np.concatenate(found, axis=1)
    return start, length, phrase


def _without_overlaps(start: np.ndarray, length: np.ndarray, phrase: np.ndarray) -> list[np.ndarray]:
    taken = bytearray(int((start + length).max(initial=0)))
    order = np.lexsort((start, phrase))
    chosen = []
    for match, first, size in zip(order.tolist(), start[order].tolist(), length[order].tolist()):
        if not any(taken[first : first + size]):
            taken[first : first + size] = b"\1" * size
            chosen.append(match)
    return [part[np.array(chosen, int)] for part in (start, length, phrase)]

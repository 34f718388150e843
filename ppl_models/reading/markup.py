"""From HTML, BBCode and Markdown to plain text.

`clean` repeats its steps until nothing changes, so cleaning its result again changes nothing. What an author
wrote as code stays between backticks, where tags and Markdown are left alone.
"""

import html
import re
from collections import Counter
from collections.abc import Sequence
from html.entities import html5

import numpy as np
import polars as pl
from numpy.typing import NDArray
from selectolax.lexbor import LexborHTMLParser

from ppl_models.errors import InputError
from ppl_models.reading import bbcode
from ppl_models.reading.limits import MAX_TAGS
from ppl_models.reading.privacy import ADDRESS
from ppl_models.reading.records import DELETED, MISSING, REMOVED
from ppl_models.reading.series import is_blank, matching, true_rows

BLOCKS = (
    "p|br|hr|div|li|ul|ol|dl|dt|dd|table|tr|td|th|h1|h2|h3|h4|h5|h6|blockquote|pre|figure|figcaption|section"
)
INLINE = "a|b|i|u|s|em|strong|span|font|img|code|kbd|tt|sub|sup|del|ins|strike|small|center|tbody|thead|aside"
HIDDEN = "script|style|head|iframe"
# Only HTML's own names, with attributes that have values: `a <- b > c` and `x<b and c>d` are not tags.
TAG = (
    rf"</?(?i:{BLOCKS}|{INLINE}|{HIDDEN}|html|body)"
    r"""(?:\s+(?:[A-Za-z0-9:_-]+=(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)|allowfullscreen|controls|hidden))*\s*/?>"""
    r"|<!--[^<]*?-->"
)
CODE = r"```[^`]*```|`[^`\n]+`"
ENTITY = r"&(?:amp;)*(#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});"
TARGET = r"""\((?:[a-z]+:|www\.|[/#])(?:[^()\s]|\([^()\s]*\))*(?: "[^"\n]*")?\)"""
# Copies of other messages, link previews, pictures' captions and attachments on Discourse; mentions on Mastodon.
NOT_OWN_WORDS = (
    "aside.quote, aside.onebox, div.onebox, a.inline-onebox, .lightbox .meta, a.attachment, .h-card"
)
# A site's note where it took a text away, and a table's word for no text.
WAS_DELETED = r"\[ ?(?i:deleted by (?:user|creator|author)) ?\]"
WAS_REMOVED = r"\[ ?(?i:removed by (?:reddit|moderator))[^\]]*\](?:\(\S*\))?(?:[. ]*\])?"
NO_TEXT = "|".join(pl.escape_regex(word) for word in MISSING if word)
PLACEHOLDER = rf"\A\s*(?:{WAS_DELETED}|{WAS_REMOVED}|{NO_TEXT})\s*\z"
MARKDOWN = (
    r"!?\[[^\[\]]*\]\((?:giphy\||emote\||upload://)[^()\s]*\)|!\[(?:gif|img|video)\]\([\w|]+(?: \"[^\"]*\")?\)",
    rf"!?\[([^\[\]]*)\] ?{TARGET}",
    r"""(^|[\s("'])\*{1,3}([\w"'\[“‘„«](?:[^*\n]*[^\s*])?)\*{1,3}(?-u:\B)""",
    r"~~([^~\n]+)~~",
    r">!([^\n!]+)!<",
    r"(?m:^#{1,6} +)",
)
SIGNS = r"\] ?\(|\*|~~|>!|# "
ODD_CHARACTERS = r"[\r\x00\x1b\u0300-\u036f]"
MAX_PASSES = 10
CODE_MARKS = [("pre", "```"), (":not(pre) > code", "`")]
BLOCK_MARK = (BLOCKS.replace("|", ","), "\n")

_code_or_tag = re.compile(f"({CODE})|((?:{TAG})+)")
_code_tag_or_bracket = re.compile(f"({CODE})|({TAG})|[<&]")
_entity = re.compile(ENTITY)
_blank_lines = re.compile(r"\n\s*\n")


class TooManyTags(InputError):
    """Parsing deeply nested HTML takes quadratic time. Whoever knows the file's name adds it."""


def _decode(entity: re.Match[str]) -> str:
    name = entity[1]
    text = html.unescape(f"&{name};") if name[0] == "#" else html5.get(f"{name};", f"&{name};")
    return {"\u200b": "", "\xa0": " "}.get(text, text)


def _quote_tags(text: str) -> str:
    """Tags that were escaped are the author's words; as code they outlast further cleaning."""
    return _code_or_tag.sub(lambda match: match[1] or f"`{match[2]}`", text) if "<" in text else text


def html_to_text(markup: str, quotes: str = NOT_OWN_WORDS) -> str:
    """`quotes` selects what the author did not write, such as copies of other messages."""
    if markup.count("<") > MAX_TAGS:
        raise TooManyTags(
            f"the message that starts {markup[:40]!r} has over {MAX_TAGS:,} HTML tags. Remove it."
        )
    tree = LexborHTMLParser(markup)
    if "<" in markup:
        # Compiling a selector costs more than parsing a message, so those that cannot match are left out.
        tags = markup.lower()
        code = CODE_MARKS if "<pre" in tags or "<code" in tags else []
        _mark_up(tree, quotes if "class" in tags or "<blockquote" in tags else None, [*code, BLOCK_MARK])
    text = tree.body.text() if tree.body else ""
    return _quote_tags(_blank_lines.sub("\n\n", text).replace("\xa0", " ").strip())


def _mark_up(tree: LexborHTMLParser, quotes: str | None, marks: Sequence[tuple[str, str]]) -> None:
    """Remove what is hidden or quoted, and set blocks and code apart."""
    tree.strip_tags(HIDDEN.split("|"))
    for node in reversed(tree.css(quotes) if quotes else []):
        node.remove()
    for selector, mark in marks:
        for node in tree.css(selector):
            node.insert_before(mark)
            if node.tag != "br":
                node.insert_after(mark)


def _without_html(text: str) -> str:
    """Clean text that may be prose with a tag or an entity in it."""
    if "<" not in text or not any(match[2] for match in _code_or_tag.finditer(text)):
        return _quote_tags(_entity.sub(_decode, text))
    # A mention of <script> that is never closed would hide the rest of the message.
    unclosed = tuple(f"<{name}" for name in HIDDEN.split("|") if f"</{name}" not in text.lower())

    def escape(match: re.Match[str]) -> str:
        is_tag = match[2] and not match[2].lower().startswith(unclosed)
        return match[0] if is_tag else html.escape(match[0], quote=False)

    return html_to_text(_code_tag_or_bracket.sub(escape, text))


def _without_markdown(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all("|".join([f"({CODE})", *MARKDOWN]), "${1}${2}${3}${4}${5}${6}")


def _without_addresses(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(ADDRESS, "")


def _without_placeholders(texts: pl.Series) -> pl.Series:
    marks = pl.when(texts.str.contains(WAS_DELETED)).then(pl.lit(DELETED))
    return pl.select(
        marks.when(texts.str.contains(WAS_REMOVED)).then(pl.lit(REMOVED)).otherwise(pl.lit(""))
    ).to_series()


def _each_without_html(texts: pl.Series) -> pl.Series:
    return pl.Series([_without_html(text) for text in texts], dtype=pl.String)


def _each_without_bbcode(texts: pl.Series) -> pl.Series:
    return pl.Series([bbcode.to_text(text, CODE) for text in texts], dtype=pl.String)


def _plain_characters(texts: pl.Series) -> pl.Series:
    """One spelling of line ends and of accents; no null bytes or terminal colours."""
    return (
        texts.str.replace_all(r"\r+\n?", "\n")
        .str.replace_all(r"\x00|\x1b\[[0-9;]*m", "")
        .str.normalize("NFC")
    )


# What each step is counted as, how to find the texts that need it, and the step.
STEPS = (
    (None, ODD_CHARACTERS, _plain_characters),
    ("placeholder_texts", PLACEHOLDER, _without_placeholders),
    ("html_cleaned", f"{TAG}|{ENTITY}", _each_without_html),
    ("bbcode_cleaned", bbcode.CLOSING, _each_without_bbcode),
    ("markdown_cleaned", SIGNS, _without_markdown),
    ("addresses_removed", "@", _without_addresses),
)
ANY_SIGN = rf"[<&@]|\[/|{SIGNS}|{ODD_CHARACTERS}"
HAS_SIGN = pl.first().str.contains(ANY_SIGN) | pl.first().str.contains(PLACEHOLDER)


def _with_signs(texts: pl.Series) -> NDArray[np.uint32]:
    """The rows that may need a step. Sought apart from the other signs, a placeholder is ruled out at once."""
    if is_blank(texts):
        return np.zeros(0, np.uint32)
    return true_rows(texts.to_frame().select_seq(HAS_SIGN).to_series())


def clean(texts: pl.Series, counts: Counter[str]) -> pl.Series:
    """Remove placeholders, HTML, BBCode, Markdown and mail addresses, and count the texts that had each."""
    rows = _with_signs(texts)
    touched: dict[str | None, set[int]] = {count: set() for count, _, _ in STEPS}
    for _ in range(MAX_PASSES):
        if not len(rows):
            break
        before = texts[rows]
        after = before.clone()
        for count, sign, step in STEPS:
            if len(marked := matching(after, sign)):
                old = after[marked]
                new = step(old)
                touched[count].update(rows[marked][(new != old).to_numpy()].tolist())
                after.scatter(marked, new)
        changed = after != before
        if not changed.any():
            break
        rows, after = rows[changed.to_numpy()], after.filter(changed)
        texts = texts.clone().scatter(rows, after)
        rows = rows[_with_signs(after)]
    counts.update({count: len(changed_rows) for count, changed_rows in touched.items() if count})
    return texts

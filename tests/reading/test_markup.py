from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_models.reading.markup import clean


def cleaned(*texts):
    return clean(pl.Series(texts, dtype=pl.String), Counter()).to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>One</p><p>two<br>three</p>", "One\n\ntwo\nthree"),
        ('un<b>bold</b> <a href="http://x.org">link</a><script>hide()</script>', "unbold link"),
        ("Use <script> tags<br>with care", "Use `<script>` tags\nwith care"),
        ("x <- c(1)<br>vector<int> & more", "x <- c(1)\nvector<int> & more"),
        ("Q&amp;A &gt; caf&eacute;&amp;#x200B;&amp;nbsp;!", "Q&A > café !"),
        ("the &lt;div&gt; tag", "the `<div>` tag"),
        ("## Head\n**bold**, *slant*, ~~gone~~ >!secret!<", "Head\nbold, slant, gone secret"),
        ("[**a**](https://x.org/a_(b)) ![pic](/i.png)", "a pic"),
        ("[B]Rye[/b] x[i] [url=http://x.org]here[/url][img]a.png[/img]!", "Rye x[i] here !"),
        ('[quote="ann"][b][quote=bob]One[/quote]two[/quote]Three[/b] [quote]Ode[/quote]', "Three[/b] \nOde"),
        ("[list:1x][*:1x]a[/*:m:1x][*:1x]b[/list:u:1x][code][b]x[/b][/code]", "a\nb\n```[b]x[/b]```"),
        ("[ Removed by Reddit ]", "[removed]"),
        (
            "[ Removed by Reddit on account of violating the [content policy](/help/contentpolicy). ]",
            "[removed]",
        ),
        ("[deleted by user]", "[deleted]"),
        (
            "Yes![gif](giphy|3o7a|downsized)![img](emote|t5_2|59)![a|690x38](upload://x.png)![img](k3f9)",
            "Yes",
        ),
        ('<p>See</p><a class="lightbox"><img src="a"><div class="meta">IMG_1 80 KB</div></a>', "See"),
        ('<aside class="onebox"><article><h3>A page</h3></article></aside><p>Read it</p>', "Read it"),
        ("write to <ann.b+c@mail.example.org>.", "write to ."),
        ("a\r\nb\x00 \x1b[32mgreen\x1b[0m", "a\nb green"),
    ],
)
def test_markup_is_removed(text, expected):
    assert cleaned(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "a <- b > c",
        "if (x<b and c>d) y[i](2)",
        "a*b*c + x**2 + y**2 - A %*% B %*% C",
        "`<div>` and ```\n**kept**\n```",
        "fit@data.frame, @ann, R&D, ?a=1&copy=2",
        "[deleted]",
        " x[i] + y[b][*] and `[b]so[/b]`",
    ],
)
def test_code_and_prose_are_left_alone(text):
    assert cleaned(text) == [text]


PIECES = [
    "<p>",
    "</b>",
    "<pre>",
    "&lt;",
    "&gt;",
    "&amp;",
    "p",
    "lt;",
    "`",
    "*",
    "**",
    "[",
    "](/x)",
    "[b]",
    "[/b]",
    "[code]",
    "[/code]",
    " ",
    "\n",
    "# ",
    "a@b.org",
]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=20, max_size=20))
def test_cleaning_twice_is_cleaning_once(texts):
    assert cleaned(*cleaned(*texts)) == cleaned(*texts)

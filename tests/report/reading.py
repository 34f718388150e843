"""Reading a report as a browser without scripts would."""

from urllib.parse import unquote

import polars as pl
from selectolax.lexbor import LexborHTMLParser


def parsed(path):
    return LexborHTMLParser(path.read_text(encoding="utf-8"))


def sections(page):
    return [section.id for section in page.css("section")]


def texts(node, selector):
    return [" ".join(found.text().split()) for found in node.css(selector)]


def block(node, title):
    """The first table whose label ends in `title`, with its notes."""
    return node.css_first(f'table[aria-label$="{title}"]').parent.parent


def rows(node):
    return [texts(row, "td") for row in node.css("tbody tr")]


def download(node):
    return pl.read_csv(unquote(node.css_first("a[download]").attributes["href"].partition(",")[2]).encode())

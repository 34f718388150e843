"""What all figures share: colours, axes, safe labels, and ways to save them."""

import colorsys
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from ppl_models.files import SIGNATURE, replacing
from ppl_models.text import short

INK, MUTED, FAINT, ACCENT, SHUFFLED = "#1d2433", "#5d6678", "#dfe3ea", "#2f62c9", "#e0952b"
_PALETTE = "#3d6fd1 #e07b28 #2a9d72 #d1495b #8460c9 #1a9bb5 #b8931a #cf5aa6 #6f9a2e #8a6a52"


def colour(topic: int) -> str:
    """The same in every figure and on the page. After ten, hues go on by the golden angle."""
    palette = _PALETTE.split()
    if topic < len(palette):
        return palette[topic]
    return to_hex(colorsys.hls_to_rgb(topic * 0.381966 % 1, 0.4 + 0.07 * (topic % 3), 0.52))


def label(text: str, width: int = 32) -> str:
    """Users' text for Matplotlib, which would read what stands between dollar signs as a formula."""
    return short(text, width).replace("$", r"\$")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook draws plain figures only once pyplot has started its backend."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def blank(width: float, height: float, constrained: bool = True) -> Figure:
    """Made without pyplot, so that it needs no display and is freed like any object."""
    return _Figure((width, height), layout="constrained" if constrained else None)


def chart(width: float = 5.2, height: float = 2.8, **labels: str) -> tuple[Figure, Axes]:
    figure = blank(width, height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(color=FAINT, labelcolor=MUTED, labelsize=9)
    for name, text in labels.items():
        getattr(axes, f"set_{name}")(text, color=MUTED, size=9.5)
    return figure, axes


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Without axes, in inches from the centre."""
    figure = blank(width, height, constrained=False)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-width / 2, width / 2), ylim=(-height / 2, height / 2))
    axes.set_axis_off()
    return figure, axes


@contextmanager
def _text_as_text() -> Iterator[None]:
    """The viewer's fonts draw an SVG's text, so glyphs that Matplotlib's font lacks do not matter."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ppl"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def svg(figure: Figure) -> str:
    """An <svg> element."""
    text = io.StringIO()
    with _text_as_text():
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def save(figure: Figure, path: str | PathLike[str]) -> None:
    """In the format that the name ends in. A PDF embeds TrueType fonts, since journals refuse Matplotlib's Type 3."""
    with replacing(path) as partial, matplotlib.rc_context({"pdf.fonttype": 42}):
        suffix = partial.suffix.lower()
        # Matplotlib refuses metadata for other formats.
        options: dict[str, Any] = (
            {"metadata": {"Creator": SIGNATURE}} if suffix in (".png", ".svg", ".pdf") else {}
        )
        with _text_as_text() if suffix == ".svg" else nullcontext():
            figure.savefig(partial, dpi=150 if figure.get_figwidth() > 4 else 300, **options)

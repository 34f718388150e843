"""Matplotlib figures in the form that the page takes."""

import base64
from typing import NamedTuple

from matplotlib.figure import Figure

from ppl_models import plot_style


class Picture(NamedTuple):
    """`description` is for those who cannot see it, and `width` is in pixels."""

    title: str
    caption: str
    description: str
    address: str
    width: int

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str, description: str) -> "Picture":
        address = "data:image/svg+xml;base64," + base64.b64encode(plot_style.svg(figure).encode()).decode()
        return cls(title, caption, description, address, round(figure.get_figwidth() * 96))

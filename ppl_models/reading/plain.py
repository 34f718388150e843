"""Reading a table that holds no messages, such as a user's own labels, as a spreadsheet may have saved it."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import key
from ppl_models.reading.extras import extra_columns
from ppl_models.reading.formats import TABLES
from ppl_models.reading.formats.frames import frame_table
from ppl_models.reading.formats.recognition import layout_of
from ppl_models.reading.sources import Source, check_encoding


def plain_table(given: Any, texts: Sequence[str], encoding: str | None = None) -> pl.DataFrame:
    """A frame or a file. The columns `texts` are found in any spelling, and stay text; others may become numbers.

    Of a workbook, this is the first sheet that has one of those columns.
    """
    counts: Counter[str] = Counter()
    if isinstance(given, str | os.PathLike):
        check_encoding(encoding)
        source = Source(Path(given).expanduser(), counts, encoding)
        if (layout := layout_of(source)) not in TABLES:
            raise InputError(f"{given} is not a table. Save it as CSV.")
        tables = list(TABLES[layout](source, {"keys": list(texts)}))
    else:
        tables = [frame_table(given, counts)]
    wanted = {key(name): name for name in texts}
    read = [(pl.concat(batches, how="diagonal_relaxed"), t) for t in tables if (batches := list(t.batches))]
    if not read:
        raise InputError(f"{given} is empty.")
    frame, table = max(read, key=lambda pair: any(key(name) in wanted for name in pair[0].columns))
    found = {wanted[key(column.name)]: column for column in list(frame)[::-1] if key(column.name) in wanted}
    others = extra_columns((c for c in frame if key(c.name) not in wanted), table.typed, None, counts)
    return pl.DataFrame([*(_as_text(column).alias(name) for name, column in found.items()), *others])


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():  # as pandas makes of whole numbers with a gap among them
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)

"""The finished cells of a suite, kept in a folder so that a run can resume."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.files import check_writable, replacing


class Cells:
    """A Parquet file for each cell, named by a digest of all that it depends on. Without a folder, none is kept."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)
        if self._folder is not None:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"cannot keep cells in {folder}: {error.strerror}. Name a folder."
                ) from error
            check_writable(self._folder / "cell")

    def get(self, key: Any, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        """A cell whose key JSON cannot hold is computed every time, and so is a damaged one."""
        if self._folder is None or (name := _digest(key)) is None:
            return compute()
        path = self._folder / f"{name}.parquet"
        with suppress(OSError, pl.exceptions.PolarsError):
            return pl.read_parquet(path.read_bytes())
        cell = compute()
        with replacing(path) as partial:
            cell.write_parquet(partial)
        return cell


def _digest(key: Any) -> str | None:
    try:
        # Polars keeps its row hashes stable within one version only.
        text = json.dumps([version("ppl-models"), pl.__version__, key], sort_keys=True, default=_plain)
    except (AttributeError, TypeError, ValueError):
        return None
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return [value.columns, hashlib.sha256(value.hash_rows().to_numpy().tobytes()).hexdigest()]
    return value.tolist()

"""A fit as one NetCDF file. Reading it runs no code.

| group | holds |
| --- | --- |
| / | attribute `ppl_models_format`; variable `description`, UTF-8 JSON with the settings, the schema and "contents" |
| posterior | draws as (chain, draw, ...) with real coordinates; for EM, the estimate as one draw |
| sample_stats | `lp`, the log joint at those draws |
| arrays | every other array, flat, under the number by which "contents" refers to it (see `packing`) |

A new field of `Settings`, `Estimate` or `Digest` is saved with no change here, and needs a default for older files.
"""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import h5netcdf
import h5py
import numpy as np
import polars as pl

from ppl_inference import Estimate, State
from ppl_models import zoo
from ppl_models.corpus import Corpus
from ppl_models.corpus.options import Tokenizer
from ppl_models.errors import InputError
from ppl_models.files import FORMAT_ATTRIBUTE, Location, replacing
from ppl_models.forks import check_not_forked
from ppl_models.models import Model, resolve
from ppl_models.record import format_1, posterior, sealing, withholding
from ppl_models.record.digest import Digest
from ppl_models.record.packing import Packer, unpack
from ppl_models.record.record import Record
from ppl_models.record.schema import Schema, variable_name
from ppl_models.record.settings import Settings, restored

FORMAT = 2
_CHUNK_ENTRIES, _SAMPLED_ENTRIES = 2**18, 2**13
_MAX_COMPRESSED_SHARE = 0.7


def write(
    fit: Record, path: Location, digest: Digest | None = None, slim: bool = False, quick: bool = False
) -> None:
    """Given a `digest`, the words are left out. A `quick` save does not compress the draws."""
    public = fit if digest is None or fit.digest else withholding.without_words(fit, digest)
    if slim := slim or bool(fit.digest and fit.digest.is_slim):
        public = withholding.slimmed(public)
    elif public is not fit:
        public = sealing.with_sealed_chains(public, fit)
    corpus, packer = public.corpus.to_arrays(), Packer()
    description = {
        "settings": asdict(public.settings),
        "schema": public.schema.to_dict(),
        "corpus": corpus.pop("meta"),
        "sites": list(public.chains[0].draws),
        "names": list(public.names.items()),
        "sources": list(public.sources),
    }
    contents = {
        "chains": [vars(chain) | {"draws": {}} for chain in public.chains],
        "orders": list(public.orders),
        "corpus": corpus,
        "digest": public.digest and vars(public.digest),
    }
    description["contents"] = packer.pack(contents)

    image = io.BytesIO()  # HDF5 itself can crash on a full disk
    with h5netcdf.File(image, "w") as file:
        file.attrs[FORMAT_ATTRIBUTE] = FORMAT
        _write_flat(file, "description", np.frombuffer(json.dumps(description).encode(), np.uint8), quick)
        if not slim:
            for name, variables in posterior.variables(public).items():
                _write_draws(file.create_group(name), public, variables, quick)
        arrays = file.create_group("arrays")
        for number, array in enumerate(packer.arrays):
            _write_flat(arrays, f"array_{number}", array, quick)
    with replacing(path) as partial:
        partial.write_bytes(image.getbuffer())


def _write_flat(group: Any, name: str, array: np.ndarray, quick: bool) -> None:
    group.dimensions[f"{name}_size"] = array.size
    _variable(group, name, (f"{name}_size",), array, quick)[...] = array


def _write_draws(group: Any, fit: Record, variables: Mapping[str, posterior.Variable], quick: bool) -> None:
    """A chain at a time, so that no draw is copied."""
    coords = {"chain": np.arange(fit.num_chains), "draw": posterior.draw_numbers(fit)}
    for dims, chains in variables.values():
        coords |= {dim: fit.coords(dim, size) for dim, size in zip(dims, chains[0].shape[1:])}
    for dim, values in coords.items():
        name = _storable(dim)
        group.dimensions[name] = len(values)
        if values.dtype == object:  # NetCDF allows no NUL in a string
            texts = np.array([text.replace("\0", "\\0") for text in values], object)
            group.create_variable(name, (name,), h5py.string_dtype(), data=texts)
        else:
            group.create_variable(name, (name,), data=values)
    for name, (dims, chains) in variables.items():
        stored_dims = ("chain", "draw", *map(_storable, dims))
        variable = _variable(group, _storable(name), stored_dims, chains[0], quick)
        for number, draws in enumerate(chains):
            variable[number] = draws


def _variable(group: Any, name: str, dims: tuple[str, ...], values: np.ndarray, quick: bool) -> Any:
    """Its checksums turn a damaged file into an error, rather than into other numbers."""
    shape = [group.dimensions[dim].size for dim in dims]
    dtype = np.dtype(np.uint8) if values.dtype.kind == "b" else values.dtype
    if not all(shape):
        return group.create_variable(name, dims, dtype)
    chunks: list[int] = []
    room = _CHUNK_ENTRIES
    for dim, size in reversed(list(zip(dims, shape))):
        pieces = size if dim == "chain" else -(-size // room)
        chunks.insert(0, -(-size // pieces))
        room = max(room // chunks[0], 1)
    may_be_noise = (
        dtype.kind == "f" or values.dtype == np.uint8
    )  # bytes hold the messages, compressed already
    is_plain = (quick and dtype.kind == "f") or (may_be_noise and not _compresses(values))
    packed = {} if is_plain else {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    return group.create_variable(name, dims, dtype, chunks=tuple(chunks), fletcher32=True, **packed)


def _compresses(values: np.ndarray) -> bool:
    """Judged on a sample. Random draws would take longer to compress than to make, and shrink by a fifth."""
    sample = values.flat[:: max(values.size // _SAMPLED_ENTRIES, 1) | 1]
    shuffled = sample.view(np.uint8).reshape(len(sample), -1).T.tobytes()
    return len(zlib.compress(shuffled, 1)) < _MAX_COMPRESSED_SHARE * len(shuffled)


def _storable(name: str) -> str:
    """NetCDF allows no slash in a name."""
    return name.replace("/", "|")


def load(path: Location, model: Any = None, tokenizer: Tokenizer | None = None) -> Record:
    with _opened(path) as (file, description):
        if file.attrs[FORMAT_ATTRIBUTE] == 1:
            contents = format_1.contents(file, description)
        else:
            contents = unpack(description["contents"], lambda number: file[f"arrays/array_{number}"][...])
        chains = [_estimate(parts) for parts in contents["chains"]]
        for name in description["sites"]:
            for number, chain in enumerate(chains):
                chain.draws[name] = file["posterior"][_storable(variable_name(name))][number]
        settings, schema = (
            Settings.from_saved(description["settings"]),
            Schema.from_dict(description["schema"]),
        )
        digest = contents["digest"] and Digest(**contents["digest"])
    corpus = Corpus.from_arrays({**contents["corpus"], "meta": description["corpus"]}, tokenizer)
    declared, names = _model(settings, model), dict(description.get("names", ()))
    return Record(
        settings,
        corpus,
        schema,
        chains,
        contents["orders"],
        declared,
        digest=digest,
        names=names,
        sources=tuple(description.get("sources", ())),
    )


def holds_words(path: Location) -> bool:
    with _opened(path) as (_, description):
        return not description["corpus"].get("withheld")


def _estimate(parts: Mapping[str, Any]) -> Estimate:
    return Estimate(**{**parts, "state": parts["state"] and State(*parts["state"])})


@contextmanager
def _opened(path: Location) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The file and its description. Whatever goes wrong in the block is put down to the file."""
    check_not_forked()
    with open(path, "rb") as stream:  # a missing or unreadable file says so itself
        try:
            with h5netcdf.File(stream, "r", phony_dims="sort") as file:
                version = file.attrs.get(FORMAT_ATTRIBUTE)
                if version is None:
                    raise InputError(f"{path} is a NetCDF file, but not a fit saved by ppl-models.")
                if version not in range(1, FORMAT + 1):
                    raise InputError(
                        f"{path} has format {version}, and this ppl-models reads up to {FORMAT}. Upgrade it."
                    )
                yield file, json.loads(file["description"][...].tobytes())
        except InputError:
            raise
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RuntimeError,
            pl.exceptions.PolarsError,
        ) as error:
            raise InputError(
                f"{path} is not a saved fit, or is cut short or damaged. Copy it or fit it again."
            ) from error


def _model(settings: Settings, given: Any) -> Model | None:
    if given is None:
        known = settings.in_zoo and settings.model in zoo.__all__ and not settings.unsaved
        return Model(getattr(zoo, settings.model), restored(settings.keywords)) if known else None
    model = resolve(given)
    if missing := [name for name in settings.unsaved if name not in model.keywords]:
        raise InputError(
            f"the fit could not save the keyword {missing[0]!r}. Pass model=partial(function, {missing[0]}=...)."
        )
    defaults = Settings.plain(Model(model.function, {}).all_keywords())[0]
    changed = {name: value for name, value in settings.keywords.items() if defaults.get(name, ...) != value}
    return model.with_defaults(**restored(changed))

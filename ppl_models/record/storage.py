"""A fit as one NetCDF file. Reading it runs no code.

| group | holds |
| --- | --- |
| / | attribute `ppl_models_format`; variable `description`, UTF-8 JSON with the settings and the schema |
| posterior | draws as (chain, draw, ...) with real coordinates; for EM, the estimate as one draw |
| sample_stats | `lp`, the log joint at those draws |
| chain_N | every other array of that chain, flat, as listed in the description |
| corpus | the arrays of `Corpus.to_arrays` |
"""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from ppl_inference import Estimate, State
from ppl_models import zoo
from ppl_models.corpus import Corpus
from ppl_models.corpus.options import Tokenizer
from ppl_models.errors import InputError
from ppl_models.files import replacing
from ppl_models.models import Model, resolve
from ppl_models.record.record import Record
from ppl_models.record.schema import Schema, variable_name
from ppl_models.record.settings import Method, Settings, restored

FORMAT = 1
_ARRAYS = ("means", "beliefs", "usage", "traces", "moves", "recurrence")
# In the file these are among a chain's "statistics", with a prefix to each name.
_STATISTICS = {"move_rates": "moved ", "usage_traces": "usage "}
_NUMBERS = ("thin", "num_warmup", "num_draws")


def posterior_groups(fit: Record) -> dict[str, xr.Dataset]:
    """The groups that ArviZ reads."""
    first = fit.chains[0]
    if fit.method is Method.EM:
        draws = {name: np.stack([chain.means[name][None] for chain in fit.chains]) for name in first.means}
        numbers, lp = np.zeros(1, int), [chain.scores[-1:] for chain in fit.chains]
    else:
        draws = {name: np.stack([chain.draws[name] for chain in fit.chains]) for name in first.draws}
        numbers = np.arange(first.thin - 1, first.num_draws, first.thin)
        lp = [chain.scores[numbers] for chain in fit.chains]
    sites = {
        variable_name(name): fit.labelled(array, ("chain", "draw", *fit.schema.sites[name].dims))
        for name, array in draws.items()
    }
    groups = {"posterior": sites, "sample_stats": {"lp": fit.labelled(np.stack(lp), ("chain", "draw"))}}
    return {name: xr.Dataset(arrays).assign_coords(draw=numbers) for name, arrays in groups.items()}


def save(fit: Record, path: str | os.PathLike[str], text: bool) -> None:
    corpus = fit.corpus.to_arrays(text)
    groups, chains = posterior_groups(fit), []
    for number, (chain, orders) in enumerate(zip(fit.chains, fit.orders)):
        arrays = dict(_arrays(chain, orders))
        groups[f"chain_{number}"] = _flat({f"array_{n}": array for n, array in enumerate(arrays.values())})
        listing = [[list(key), list(np.shape(array))] for key, array in arrays.items()]
        chains.append({name: getattr(chain, name) for name in _NUMBERS} | {"arrays": listing})
    description = {
        "settings": asdict(fit.settings),
        "schema": fit.schema.to_dict(),
        "chains": chains,
        "corpus": corpus.pop("meta"),
        "sites": list(fit.chains[0].draws),
    }
    groups["posterior"] = _storable(groups["posterior"])
    groups["corpus"] = _flat(corpus)
    groups["/"] = _flat({"description": np.frombuffer(json.dumps(description).encode(), np.uint8)})
    groups["/"].attrs = {"ppl_models_format": FORMAT}
    # Checksums turn a damaged file into an error, rather than into other numbers.
    encoding = {
        "/" + name.strip("/"): {
            v: _encoding(array, name) for v, array in group.data_vars.items() if array.size
        }
        for name, group in groups.items()
    }
    tree = xr.DataTree.from_dict(
        {**groups, "/": groups["/"].rename_dims({"description_size": "description_bytes"})}
    )
    with replacing(path) as partial, partial.open("wb") as file:  # HDF5 itself can crash on a full disk
        file.write(tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def _encoding(array: xr.DataArray, group: str) -> dict[str, Any]:
    packed = {"zlib": True, "complevel": 1} if array.dtype.kind != "f" and group != "corpus" else {}
    return {"fletcher32": True, "_FillValue": None, **packed}


def _storable(posterior: xr.Dataset) -> xr.Dataset:
    """NetCDF allows neither a slash in a name nor a NUL in a string."""
    names = {
        name: str(name).replace("/", "|")
        for name in (*posterior.data_vars, *posterior.dims)
        if "/" in str(name)
    }
    texts = {dim: coord.values for dim, coord in posterior.coords.items() if coord.dtype.kind not in "iuf"}
    clean = {
        dim: np.array([text.replace("\0", "\\0") for text in names_along], object)
        for dim, names_along in texts.items()
    }
    return posterior.assign_coords(clean).rename(names)


def _arrays(chain: Estimate, orders: Mapping[str, np.ndarray]) -> Iterator[tuple[tuple[str, ...], Any]]:
    parts = {kind: getattr(chain, kind) for kind in _ARRAYS} | {"orders": orders}
    statistics = {"log_joint" if chain.num_draws else "objective": chain.scores}
    for part, prefix in _STATISTICS.items():
        statistics |= {prefix + name: array for name, array in getattr(chain, part).items()}
    parts["statistics"] = statistics
    if chain.state is not None:
        parts |= {"latents": chain.state.latents, "positions": chain.state.positions}
        for name, tuning in chain.state.tuning.items():
            yield from ((("tuning", name, str(number)), array) for number, array in enumerate(tuning))
    for kind, arrays in parts.items():
        yield from (((kind, name), array) for name, array in arrays.items())


def _flat(arrays: Mapping[str, Any]) -> xr.Dataset:
    return xr.Dataset({name: (f"{name}_size", np.ravel(array)) for name, array in arrays.items()})


def load(path: str | os.PathLike[str], model: Any = None, tokenizer: Tokenizer | None = None) -> Record:
    with open(path, "rb"):  # a missing or unreadable file says so itself
        pass
    try:
        with xr.open_datatree(path, engine="h5netcdf", decode_cf=False, phony_dims="sort") as tree:
            version = tree.attrs.get("ppl_models_format")
            if version is None:
                raise InputError(f"{path} is a NetCDF file, but not a fit saved by ppl-models.")
            if version != FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this ppl-models reads up to {FORMAT}. Upgrade it."
                )
            description = json.loads(tree["description"].to_numpy().tobytes())
            chains = [_chain(tree, description, number) for number in range(len(description["chains"]))]
            arrays = {str(name): array.values for name, array in tree["corpus"].data_vars.items()}
            settings, schema = Settings(**description["settings"]), Schema.from_dict(description["schema"])
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a saved fit, or is cut short or damaged. Copy it or fit it again."
        ) from error
    corpus = Corpus.from_arrays({**arrays, "meta": description["corpus"]}, tokenizer)
    estimates, orders = zip(*chains)
    return Record(settings, corpus, schema, estimates, orders, _model(settings, model))


def _chain(tree: Any, description: Mapping[str, Any], number: int) -> tuple[Estimate, dict[str, np.ndarray]]:
    described = description["chains"][number]
    parts: dict[str, Any] = {
        kind: {} for kind in (*_ARRAYS, "statistics", "orders", "latents", "positions", "tuning")
    }
    for position, ((kind, name, *inner), shape) in enumerate(described["arrays"]):
        array = tree[f"chain_{number}/array_{position}"].values.reshape(shape)
        parts[kind][name] = (*parts[kind].get(name, ()), array) if inner else array
    estimate = Estimate(
        **{kind: parts[kind] for kind in _ARRAYS}, **{name: described[name] for name in _NUMBERS}
    )
    statistics = parts["statistics"]
    estimate.scores = statistics["log_joint" if estimate.num_draws else "objective"]
    for part, prefix in _STATISTICS.items():
        setattr(
            estimate, part, {n.removeprefix(prefix): a for n, a in statistics.items() if n.startswith(prefix)}
        )
    if description["settings"]["method"] == Method.GIBBS:
        estimate.state = State(parts["latents"], parts["positions"], parts["tuning"])
        estimate.draws = {
            name: tree["posterior"][variable_name(name).replace("/", "|")][number].values
            for name in description["sites"]
        }
    return estimate, parts["orders"]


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

"""Telling the engine where to start: which fields share their words, and what `init=` holds."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_inference import Graph, Guidance, Vocabulary
from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind

type Init = Record | Mapping[str, Any] | None


def guidance_for(base: Record, graph: Graph, init: Init) -> Guidance:
    """`base` is the record that the fit is to fill."""
    schema, to_words = base.schema, base.corpus.encoder.to_words
    vocabularies = {
        site: Vocabulary("words", to_words[field])
        for field in schema.fields
        for site in schema.observing(field)
    }
    if isinstance(init, Record):
        return Guidance(
            base.settings.search, _shared_values(base, init), _topic_tables(base, graph, init), vocabularies
        )
    return Guidance(base.settings.search, _checked_values(base, graph, init or {}), {}, vocabularies)


def fingerprint(init: Init) -> str | None:
    """For the settings of a fit, so that a checkpoint is resumed only with the `init` that it began from."""
    if init is None:
        return None
    if not isinstance(init, Record | Mapping):
        raise InputError(
            f"init must be a fit or a dict of sites' values, not {type(init).__name__}. Open a saved fit with load."
        )
    values = init.chain().means if isinstance(init, Record) else init
    checksum = zlib.crc32(b"".join(np.asarray(values[name]).tobytes() for name in sorted(values)))
    return f"{'an earlier fit' if isinstance(init, Record) else 'given values'} ({checksum:08x})"


def _checked_values(base: Record, graph: Graph, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Those of latent sites, in their full shapes. A corpus's truth also holds the observed ones."""
    checked, sites = {}, base.schema.sites
    latent = [name for name, site in sites.items() if site.kind not in (Kind.OBSERVED, Kind.DETERMINISTIC)]
    if unknown := sorted(values.keys() - sites.keys()):
        raise InputError(
            f"init names {unknown[0]!r}, which {base.name} does not have. Choose from {', '.join(latent)}."
        )
    for name in (name for name in latent if name in values):
        site = graph.trace.sites[name]
        try:
            value = np.broadcast_to(np.asarray(values[name], float), site.value_shape)
        except (TypeError, ValueError):
            raise InputError(f"init[{name!r}] must be numbers of the shape {site.value_shape}.") from None
        if not _is_possible(graph, name, value):
            raise InputError(f"init[{name!r}] holds values that a {sites[name].family} site cannot take.")
        checked[name] = value.astype(site.dtype)
    return checked


def _is_possible(graph: Graph, name: str, value: np.ndarray) -> bool:
    site = graph.trace.sites[name]
    if not np.isfinite(value).all():
        return False
    if name in graph.latents:
        return bool(np.isin(value, np.arange(graph.latents[name].num_values)).all())
    if name in graph.tables:
        return 0 <= value.min() <= value.max() <= 1 and (
            not site.event_shape or np.allclose(value.sum(-1), 1, atol=1e-2)
        )
    return bool(site.inputs) or bool(np.all(site.distribution({}).support(value)))


def _shared_values(base: Record, earlier: Record) -> dict[str, np.ndarray]:
    """The continuous sites that the earlier fit of the same model had too, with the same coordinates."""

    def carries_over(name: str) -> bool:
        new, old = base.schema.sites[name], earlier.schema.sites[name]
        same_coords = all(base.schema.coords.get(dim) == earlier.schema.coords.get(dim) for dim in new.dims)
        by_corpus = new.local or any(dim.endswith(("word", "author")) for dim in new.dims)
        return (
            new.kind is Kind.CONTINUOUS
            and (new.dims, new.shape) == (old.dims, old.shape)
            and same_coords
            and not by_corpus
        )

    means = earlier.chain().means if earlier.name == base.name else {}
    return {name: mean for name, mean in means.items() if name in base.schema.sites and carries_over(name)}


def _topic_tables(base: Record, graph: Graph, earlier: Record) -> dict[str, np.ndarray]:
    """The earlier topics over the new words. Words that they never saw, and further topics, follow the frequencies."""
    old_fields, tables = fields_with_topics(earlier), {}
    if fields_with_topics(base) and not old_fields:
        raise InputError(f"init is a fit of {earlier.name}, which has no topics to start from.")
    if earlier.num_topics > base.num_topics > 0:
        raise InputError(
            f"init has {earlier.num_topics} topics, which cannot keep their numbers among {base.num_topics}. "
            "Ask for as many or more."
        )
    rng = np.random.default_rng(base.settings.seed)
    for field in fields_with_topics(base):
        old_field, words = field if field in old_fields else old_fields[0], getattr(base.corpus, field)
        ids = earlier.corpus.encoder.word_ids(list(words.vocabulary))
        ids = np.where(ids < 0, -1, earlier.corpus.encoder.from_words[old_field][ids])
        if not (known := ids >= 0).any():
            raise InputError("init shares no word with these messages, so its topics say nothing of them.")
        frequencies = (np.bincount(words.id, minlength=words.vocab_size) + 1) / (
            len(words) + words.vocab_size
        )
        rows = frequencies * rng.uniform(0.5, 1.5, (base.num_topics, words.vocab_size))
        old = topic_word(earlier, old_field).values[:, ids[known]]
        rows[: len(old), known] = old * (frequencies[known].sum() / old.sum(axis=1, keepdims=True))
        emission = base.schema.topics[field]
        shape = graph.sources[emission.source].shape
        spread = [size if axis in (emission.axis, len(shape) - 1) else 1 for axis, size in enumerate(shape)]
        tables[emission.source] = np.broadcast_to(
            (rows / rows.sum(axis=1, keepdims=True)).reshape(spread), shape
        )
    return tables

"""A kernel's trace is read from disk only if nothing that it depends on has changed."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from ppl_inference.compiler.build import build
from ppl_inference.compiler.trace import trace
from ppl_inference.graph import density
from ppl_inference.kernels import chunks, sparse
from ppl_inference.runtime import disk_cache, fingerprints
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.fingerprints import Unnamed, fingerprint
from tests.inference import tiny

ROWS = np.ones((2, 11), np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_folder", str(tmp_path))
    return tmp_path


def padded(fill):
    """By a kernel that this process has not traced yet."""
    return np.asarray(compiled(chunks.to_lanes, static_argnames="fill")(ROWS, fill=fill))


def test_a_second_call_is_not_traced_and_a_damaged_entry_is_replaced(folder, monkeypatch):
    first = padded(7)
    assert first.shape == (2, 16) and first[0, -1] == 7 and padded(8)[0, -1] == 8
    with monkeypatch.context() as patch:
        patch.setattr(jnp, "pad", None)
        np.testing.assert_array_equal(padded(7), first)
    entries = list(folder.glob("trace_to_lanes-*"))
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
    np.testing.assert_array_equal(padded(7), first)


def test_a_sparse_product_is_kept_too(folder):
    sums = compiled(sparse.sum_rows)(ROWS, np.int32([0, 1, 1]), np.float32([1, 2, 4]), np.int32([0, 2, 3]))
    assert np.asarray(sums)[:, 0].tolist() == [3, 4] and list(folder.glob("trace_sum_rows-*"))


def test_replaced_constants_and_functions_are_heeded(folder, monkeypatch):
    assert padded(0).shape == (2, 16)
    monkeypatch.setattr(chunks, "LANES", 12)
    assert padded(0).shape == (2, 12)
    for lanes in (13, 14):
        monkeypatch.setattr(chunks, "lanes_for", lambda _, lanes=lanes: lanes)
        assert padded(0).shape == (2, lanes)


def test_edited_source_and_other_settings_are_heeded(tmp_path, monkeypatch):
    usual = fingerprint(chunks.to_lanes, ())
    with jax.enable_x64(True):
        assert fingerprint(chunks.to_lanes, ()) != usual
    (edited := tmp_path / "kernel.py").write_text("pass")
    monkeypatch.setattr(fingerprints, "_SOURCES", [*fingerprints._SOURCES, edited])
    with pytest.raises(Unnamed):  # this process runs the code from before the edit
        fingerprint(chunks.to_lanes, ())
    monkeypatch.setattr(fingerprints, "_STAMPS_AT_IMPORT", fingerprints._source_stamps())
    monkeypatch.setattr(fingerprints, "_source_digest", fingerprints._source_digest.__wrapped__)
    assert fingerprint(chunks.to_lanes, ()) != usual


def regression(scale=1.0, slope=(1.0, 2.0), link=jnp.exp, family=dist.Laplace):
    effect = numpyro.sample("effect", family(0.0, scale))
    numpyro.sample("y", dist.Poisson(link(effect * np.array(slope))), obs=np.array([1, 3]))


def of_model(model, **keywords):
    return fingerprint(density.terms, (build(trace(partial(model, **keywords))).structure,))


def test_every_part_of_a_declaration_counts():
    changes = [{}, {"scale": 2.0}, {"slope": (1.0, 2.5)}, {"link": jnp.cosh}, {"family": dist.Cauchy}]
    assert len({of_model(regression, **change) for change in changes}) == len(changes)
    assert of_model(regression) == of_model(regression)


def test_what_holds_a_users_own_code_is_never_kept():
    class Mine(dist.Laplace):
        pass

    link = jax.custom_jvp(jnp.exp)
    link.defjvps(lambda change, result, _: change * result)
    for change in ({"family": Mine}, {"link": link}):
        with pytest.raises(Unnamed):
            of_model(regression, **change)


@pytest.mark.slow
def test_another_process_gives_the_same_fingerprint():
    program = "from tests.inference.runtime.test_trace_cache import *; print(of_model(tiny.tree))"
    options = {"cwd": Path(__file__).parents[3], "env": os.environ | {"PYTHONHASHSEED": "7"}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", program], **options).strip() == of_model(tiny.tree)

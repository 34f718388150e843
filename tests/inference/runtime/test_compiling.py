"""Kernels are kept on disk and let go of in memory, and the user's own JAX is left as it was."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ppl_inference.runtime import compiling, disk_cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_folder", str(tmp_path / "ours"))
    monkeypatch.setattr(disk_cache, "_MIN_COMPILE_SECONDS", 0)
    return tmp_path / "ours"


def entries(folder, name):
    return len(list(folder.glob(f"jit_{name}-*")))


def test_only_our_own_kernels_go_to_our_folder(folder):
    def ours(x):
        return jnp.sin(x)

    def theirs(x):
        return jnp.cos(x)

    with disk_cache.settings({"jax_persistent_cache_min_compile_time_secs": 0.0}):
        before = dict(jax.config.values)
        compiling.compiled(ours)(np.ones(3))
        assert jax.config.values == before
        jax.jit(theirs)(np.ones(3))
    assert (entries(folder, "ours"), entries(folder, "theirs")) == (1, 0)


def test_a_folder_that_the_user_chooses_later_is_used(folder, tmp_path):
    def ours(x):
        return jnp.tan(x)

    kernel, chosen = compiling.compiled(ours), tmp_path / "theirs"
    kernel(np.ones(3))
    settings = {"jax_compilation_cache_dir": str(chosen), "jax_persistent_cache_min_compile_time_secs": 0.0}
    with disk_cache.settings(settings):
        kernel(np.ones(4))
    assert (entries(folder, "ours"), entries(chosen, "ours")) == (1, 1)


def test_a_kernel_that_fails_gives_the_settings_back(folder):
    with pytest.raises(ZeroDivisionError):
        compiling.compiled(lambda x: 1 // 0)(1)
    assert jax.config.jax_compilation_cache_dir is None

"""What keeps a small job short: few imports, and a cache of bounded size."""

import os
import subprocess
import sys
import zlib

import pytest

from ppl_models import compile_cache


@pytest.mark.slow
def test_a_fit_imports_nothing_that_only_the_analyses_need():
    program = "import sys, ppl_models.api.fit; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numpyro" in imported
    assert not {"arviz_stats", "matplotlib", "networkx", "pandas", "scipy.stats", "xarray"} & {*imported}


def test_a_full_cache_keeps_the_entries_that_were_last_used(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "_CACHE_ENTRIES", 2)
    for name, (used, made) in {"old": (9, 1), "idle": (2, 2), "new": (3, 3)}.items():
        (path := tmp_path / f"{name}-cache").write_bytes(zlib.compress(b"kernel"))
        os.utime(path, (used, made))
    (tmp_path / "checked").touch()
    os.utime(tmp_path / "checked", (2**32, 2**32))  # so that no entry is read now
    compile_cache.tidy(tmp_path)
    assert {path.name for path in tmp_path.glob("*-cache")} == {"old-cache", "new-cache"}

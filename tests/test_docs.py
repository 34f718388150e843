"""The samples in the README and the manual."""

import re
import shlex
from pathlib import Path

import pytest

from ppl_models.cli import parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.name
)
def test_python_samples_run(page, tmp_path, monkeypatch):
    """A page may read the demo's forum from forum.jsonl."""
    from ppl_models.demo import forum

    monkeypatch.chdir(tmp_path)
    forum().table.write_ndjson("forum.jsonl")
    exec(compile("\n".join(samples(page, "python")), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for line in "".join(samples(page, "(?:sh|bash|console)")).replace("\\\n", "").splitlines():
        if line.startswith("ppl-models ") and "$" not in line:
            assert parser().parse_args(shlex.split(line, comments=True)[1:]).run
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
        assert (page.parent / target).exists(), target

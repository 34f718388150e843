"""The samples in the README and the manual."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

from ppl_models.cli import main, parser
from ppl_models.models import resolve
from ppl_models.reading.sources import zstd
from tests.zoo import planted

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


def commands(page):
    lines = "".join(samples(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ppl-models ")]


def taken(arguments, option):
    """The values of an option, which is removed from the arguments."""
    values = []
    while option in arguments:
        del arguments[place := arguments.index(option)]
        values.append(arguments.pop(place))
    return values


def write_inputs(folder, page):
    """A small forum under every name that the pages use. It has the shapes of the zoo's tests, and so their kernels."""
    text = pl.col("text").str.replace_many(
        ["baa", "bee", "daa", "dee"], ["loan", "tuition", "dorm", "roommate"]
    )
    forum = planted.corpus("topic_flow").table.with_columns(text, flair=pl.col("tags").str.head(4))
    (folder / "export").mkdir()
    for name in ("forum.jsonl", "export/forum.jsonl", "last-month.jsonl"):
        forum.write_ndjson(folder / name)
    forum.tail(30).write_ndjson(folder / "new-posts.jsonl")
    forum.write_parquet(folder / "reddit-college.parquet")
    (folder / "forum.csv").write_text("Wer,Beitrag\nZoë,Grüße\n", "cp1252")
    exports = Path(__file__).parent / "reading" / "samples"
    shutil.copy(exports / "wordpress.xml", folder / "export.xml")
    post, *comments = (exports / "reddit.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "RS_2024-03.zst").write_bytes(zstd.compress(post))
    (folder / "RC_2024-03.zst").write_bytes(zstd.compress(b"".join(comments)))
    (folder / "mine.py").write_text("".join(samples(page, "python")[:1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page)],
    ids=lambda page: page.name,
)
def test_commands_run(page, tmp_path, monkeypatch):
    """With three topics and a few sweeps. Those that need a second machine are left to `test_cluster`."""
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path, page)
    brief = ["--topics", "3", "--warmup", "2", "--draws", "8", "--no-search"]
    earlier = [
        ["fit", "forum.jsonl", "--out", name] for name in ("fit.nc", "other.nc") if page.name == "report.md"
    ]
    for arguments in [*earlier, *commands(page)]:
        arguments = ["m0" if word == "ID" else word for word in arguments]
        for option in ("--topics", "--preset", "--maximize"):  # each would need kernels of other shapes
            taken(arguments, option)
        if arguments[0] == "compare":  # so would each model on a split, and so a light one stands for all
            assert all(resolve(model) for model in taken(arguments, "--model"))
            arguments += ["--model", "author_topic" if "--task" in arguments else "link_lda"]
        assert main([*arguments, *brief * (arguments[0] in ("fit", "compare", "choose"))]) == 0, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    assert all(parser().parse_args(arguments).run for arguments in commands(page))
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
        assert (page.parent / target).exists(), target

"""No command destroys a file that it did not write."""

import io
import shutil
import sys
from pathlib import Path

import jax
import pytest

import ppl_models as ppl
from ppl_models import files, plot_style
from ppl_models.cli import main
from ppl_models.fitting import memory

FORUM = "id,parent_id,text\n1,,кошка собака\n2,1,собака рыба\n"


@pytest.fixture
def folder(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("forum.csv").write_text(FORUM, "utf-8")
    fit.save("fit.nc")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "fit forum.csv --out mine",
        "continue fit.nc --out mine",
        "save fit.nc --slim --out mine",
        "convert forum.csv --out mine",
        "report fit.nc --out mine",
        "demo --out mine",
        "flow fit.nc --graph mine",
        "compare forum.csv --model lda --csv mine",
        "compare forum.csv --model lda --plot mine.png",
    ],
)
def test_a_file_of_the_user_s_is_refused(folder, command, capsys):
    mine = Path(command.split()[-1])
    mine.write_text("my notes on ppl-models")
    assert main(command.split()) == 1 and "--overwrite" in capsys.readouterr().err
    assert mine.read_text() == "my notes on ppl-models"


@pytest.mark.parametrize(
    "command",
    [
        "fit forum.csv --stop-words mine.py --out mine.py",
        "fit forum.csv --model mine.py:model --out ./mine.py",
        "fit . --out mine.py",
        "save fit.nc --slim --out fit.nc",
    ],
)
def test_an_input_is_refused_even_with_overwrite(folder, command, capsys):
    Path("mine.py").write_text("a\n")
    assert main([*command.split(), "--overwrite"]) == 1 and "one of the inputs" in capsys.readouterr().err


def test_an_earlier_result_is_replaced_and_anything_on_request(folder, fit):
    Path("mine").write_text("my notes")
    with pytest.raises(ppl.InputError, match="overwrite=True"):
        fit.save("mine")
    for command in (
        "save fit.nc --out mine --overwrite",
        "save fit.nc --out mine",
        *["convert forum.csv --out t"] * 2,
    ):
        assert main(command.split()) == 0
    assert ppl.load("mine").num_draws == fit.num_draws


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_our_figures_are_known_from_the_user_s(name, tmp_path):
    figure = plot_style.Figure()
    figure.savefig(tmp_path / name)
    assert not files.FIGURE.recognises(tmp_path / name)
    plot_style.save(figure, tmp_path / name)
    assert files.FIGURE.recognises(tmp_path / name)


def test_a_disk_without_room_is_found_before_the_first_sweep(corpus, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ppl.InputError, match=r"MB to .*fit\.checkpoint: the disk has only 0\.1 MB free"):
        ppl.fit("lda", corpus, num_topics=3, num_draws=10**6, checkpoint=tmp_path / "fit.checkpoint")


def test_the_guards_allow_for_all_that_a_chain_holds(fit):
    held = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(vars(fit.chain())))
    assert 0.95 * held < memory.result_bytes(fit.plan().graph, fit.num_draws) < 1.5 * held


def test_any_script_is_printed_whatever_the_locale(folder, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["convert", "forum.csv", "--out", "кошка"]) == 0
    assert "кошка" in sys.stdout.buffer.getvalue().decode()

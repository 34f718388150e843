import polars as pl
import pytest

from ppl_models import zoo
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError


def frame(values):
    return pl.DataFrame({"id": [f"p{n}" for n in range(len(values))], "text": "cats", "x": values})


def design(values, new=None):
    corpus = Corpus.from_messages(frame(values))
    found = (corpus if new is None else corpus.encoder.encode(frame(new))).threads.design("x")
    return found.names[1:], found.matrix[:, 1:].tolist()


def test_a_missing_label_is_not_the_first():
    labels = ["ask", "tell", None]
    assert design(labels) == (("x=tell", "x=(missing)"), [[0, 0], [1, 0], [0, 1]])
    assert design(labels, new=["rant", "ask"])[1] == [[0, 1], [0, 0]]
    assert design(labels[:2], new=["rant", None, "ask"]) == (("x=tell",), [[0.5], [0.5], [0]])


@pytest.mark.parametrize(
    ("values", "name"),
    [([0, 1, 1], "x"), ([False, True, True], "x"), (["no", "yes", "yes"], "x=yes"), (["N", "Y", "y"], "x=Y")],
)
def test_two_values_give_their_contrast(values, name):
    assert design(values) == ((name,), [[0], [1], [1]])
    assert design([*values, None]) == ((name, "x=(missing)"), [[0, 0], [1, 0], [1, 0], [0, 1]])
    assert Corpus.from_messages(frame(values)).threads.binary("x").value.tolist() == [0, 1, 1]


@pytest.mark.parametrize("stray", ["twelve", "no", "<5"])
def test_a_stray_value_is_named(stray):
    with pytest.raises(InputError, match=f"'x'.*'{stray}'"):
        design(["1", "2", stray, "4", "5"])


@pytest.mark.parametrize(("cell", "value"), [("1.2K", 1200), ("NA", 0), ("#DIV/0!", 0)])
def test_a_cell_that_can_be_read_leaves_one_slope(cell, value):
    cells = ["1", "2", cell, "4"]
    assert design(cells)[0] == ("x",)
    assert Corpus.from_messages(frame(cells)).threads.numbers("x").value.tolist() == [1, 2, value, 4]


def test_a_scale_with_an_open_end_is_categories():
    assert design(["1", "2", "3+"] * 4)[0] == ("x=2", "x=3+")


@pytest.mark.parametrize(
    ("family", "values", "complaint"),
    [
        ("poisson", [3, None, -2], "counts.*'p2' has -2"),
        ("poisson", [3, 0.5, 1.5], "'p1' has 0.5, and 1 more"),
        ("bernoulli", [1, 2, 1], "yes and no.*'p1' has 2"),
        ("bernoulli", ["open", "shut"], "'open', 'shut'"),
    ],
)
def test_an_outcome_outside_its_family_is_named(family, values, complaint):
    corpus = Corpus.from_messages(frame(pl.Series(values, strict=False)))
    with pytest.raises(InputError, match=complaint):
        zoo.supervised_lda(corpus, outcome="x", family=family)

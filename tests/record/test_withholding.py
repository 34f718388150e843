"""Fits without their words: nothing can be read back from them, and what is promised still works."""

from dataclasses import replace

import h5py
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import plate, sample
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_models.api.saving import save
from ppl_models.corpus import Corpus
from ppl_models.errors import WordsWithheld
from ppl_models.prediction.without_words import predicts_without_words
from ppl_models.record import sealing, storage, withholding
from ppl_models.record.digest import Digest
from tests.record.test_saving import assert_same_chains
from tests.zoo import planted


@pytest.fixture(scope="module")
def paths(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("withheld")
    for name, options in {"whole": {}, "no text": {"text": False}, "slim": {"slim": True}}.items():
        save(fit, folder / name, **options)
    return {path.name: path for path in folder.iterdir()}


@pytest.fixture(scope="module", params=["no text", "slim"])
def loaded(paths, request):
    return ppl.load(paths[request.param])


def stored(path):
    arrays = {}
    with h5py.File(path) as file:
        file.visititems(lambda n, item: arrays.update({n: item[...]}) if hasattr(item, "dtype") else None)
    return arrays


def test_the_file_is_the_same_whichever_message_had_which_word(fit, tmp_path):
    """So it cannot tell the order of a message's words, nor which they were."""
    contents, word = fit.corpus.contents, fit.corpus.contents.word.copy()
    for field in ("post_words", "comment_words"):
        word[contents.in_field(field)] = np.random.default_rng(0).permutation(word[contents.in_field(field)])
    other = Corpus(replace(contents, word=word, sentence_start=np.zeros(len(word), bool)))
    true = Corpus(replace(other.contents, word=contents.word))
    for name, corpus in (("true", true), ("other", other)):
        storage.write(replace(fit, corpus=corpus), tmp_path / name, Digest(), slim=True)
    first, second = stored(tmp_path / "true"), stored(tmp_path / "other")
    descriptions = [arrays.pop("description").tobytes().decode() for arrays in (first, second)]
    assert descriptions[0].replace(true.fingerprint(), other.fingerprint()) == descriptions[1]
    np.testing.assert_equal(first, second)


def test_no_chain_holds_anything_about_a_token(fit, loaded):
    assert "z" in fit.chain().beliefs
    for chain in loaded.chains:
        assert chain.state is None and not any("z" in part for part in (chain.beliefs, chain.moves))


def test_the_state_is_sealed_under_the_words(fit):
    state = [np.asarray(fit.chain().state.latents["z"])]
    sealed = sealing.seal(state, fit.corpus)
    np.testing.assert_equal(sealing.unseal(sealed, fit.corpus), state)
    assert (sealed != sealing.seal(state, fit.corpus)).mean() > 0.98
    with pytest.raises(OSError, match="ZSTD"):
        sealing.unseal(sealed, Corpus(replace(fit.corpus.contents, word=np.sort(fit.corpus.contents.word))))


def test_topics_predictions_and_the_diagnosis_are_those_of_the_whole_fit(fit, loaded, new, tmp_path):
    assert_frame_equal(loaded.topics(), fit.topics())
    for verb in ("score", "transform", "predict_commenters"):
        assert_frame_equal(getattr(loaded, verb)(new), getattr(fit, verb)(new))
    assert str(loaded.diagnose()) == str(fit.diagnose())
    assert "without its text" in loaded.report(tmp_path / "report.html").read_text()
    assert loaded.to_pyldavis()["term_frequency"].sum() == len(fit.corpus.post_words)
    assert loaded.summary("theta")["lower"].is_null().all()


@pytest.mark.parametrize("unit", ["thread", "message"])
def test_shares_and_columns_survive(fit, loaded, unit):
    kept, true = (each.transform(by=unit).select(r"^topic_\d+$").to_numpy() for each in (loaded, fit))
    np.testing.assert_allclose(kept, true, atol=0.04)
    np.testing.assert_allclose(kept.mean(axis=0), true.mean(axis=0), atol=1e-3)
    public = fit.corpus.table.drop("title", "text", "embedding")  # an embedding tells much of its text
    assert_frame_equal(loaded.corpus.table.drop("title", "text"), public)


def test_the_rest_gets_a_message(loaded):
    for attempt in (
        lambda: loaded.corpus.words.id,
        lambda: loaded.posterior_mean("z"),
        lambda: loaded.score(loaded.corpus),
        lambda: ppl.fit("lda", loaded.corpus),
    ):
        with pytest.raises(WordsWithheld, match="saved whole"):
            attempt()
    with pytest.raises(ppl.InputError, match=r"--resume|Use the whole fit"):
        loaded.sample_more(1)


def test_with_the_data_a_fit_without_text_goes_on_exactly(fit, corpus, paths, tmp_path):
    replace(ppl.load(paths["no text"]), names={0: "Money", 2: None}).save(tmp_path / "named")
    assert ppl.load(tmp_path / "named").names == {0: "Money", 2: None}
    options = {"num_topics": planted.K, "num_chains": 2, "num_draws": 22, "search": fit.settings.search}
    resumed = ppl.fit("link_lda", corpus, checkpoint=tmp_path / "named", resume=True, **options)
    assert_same_chains(resumed, fit.sample_more(2))
    with pytest.raises(ppl.InputError, match="cannot go on"):
        ppl.fit("link_lda", corpus, checkpoint=paths["slim"], resume=True, **options)


def test_a_slim_fit_is_small_and_can_be_saved_again(paths, tmp_path):
    assert paths["slim"].stat().st_size < paths["whole"].stat().st_size / 2
    slim = ppl.load(paths["slim"])
    save(slim, tmp_path / "again")
    assert (tmp_path / "again").stat().st_size < 1.05 * paths["slim"].stat().st_size
    assert_frame_equal(ppl.load(tmp_path / "again").transform(by="message"), slim.transform(by="message"))


def test_the_shares_of_a_lone_word_tell_only_a_topic(fit):
    contents = fit.corpus.contents
    kept = (contents.message != 1) | (np.arange(len(contents.word)) == np.argmax(contents.message == 1))
    tokens = {name: getattr(contents, name)[kept] for name in ("word", "message", "sentence_start")}
    corpus = Corpus(replace(contents, **tokens, word_author=None))
    sizes = {"message": len(corpus.table), "thread": corpus.num_threads}
    shares = {unit: np.random.default_rng(0).dirichlet(np.ones(3), size) for unit, size in sizes.items()}
    rounded = withholding.without_words(replace(fit, corpus=corpus), Digest(shares=shares)).digest.shares
    assert sorted(rounded["message"][1]) == [0, 0, 1] and rounded["message"][2].max() < 1
    # Nor can it be had by taking the other messages from the thread: that is known to a word at best.
    steps = 2 ** int(np.log2((corpus.words.thread == 0).sum()))
    assert not (rounded["thread"][0] * steps % 1).any()


def own_words(corpus, by):
    words, size = corpus.words, corpus.num_threads if by == "thread" else corpus.num_authors
    with plate("owners", size):
        table = sample("table", dist.Dirichlet(jnp.full(words.vocab_size, 0.1)))
    owner = words.thread if by == "thread" else corpus.messages.author[words.message]
    sample("w", dist.Categorical(table[owner]), obs=words.id)


@pytest.mark.parametrize("by", ["thread", "author"])
def test_a_table_of_one_owner_s_words_is_left_out(corpus, by):
    whole = ppl.fit(own_words, corpus, by=by, method="em", num_steps=1, search=False)
    public = withholding.without_words(whole, Digest())
    assert not public.chain().means and public.has_model == (by == "thread")


def test_a_model_that_counts_documents_does_not_predict_from_a_stand_in(fit):
    def model(corpus, documents):
        words = corpus.words
        pairs = np.unique(np.stack([words.message, words.id]), axis=1)[1] if documents else words.id
        counts = np.bincount(pairs, minlength=words.vocab_size) + 1.0
        sample("w", dist.Categorical(counts / counts.sum()), obs=words.id)

    for documents in (False, True):
        other = replace(fit, declared=replace(fit.model, function=model, keywords={"documents": documents}))
        assert predicts_without_words(other) != documents


def test_the_flow_survives(tmp_path):
    name = "background_topic_flow"
    whole = ppl.fit(name, planted.corpus(name), num_topics=planted.K, method="em", num_steps=1, search=False)
    save(whole, tmp_path / "slim", slim=True)
    flow = ppl.load(tmp_path / "slim").flow
    assert_frame_equal(flow.summary(), whole.flow.summary(), abs_tol=0.01)
    assert_frame_equal(flow.next_reply(text="daa dee"), whole.flow.next_reply(text="daa dee"), abs_tol=0.01)
    assert flow.conversation()["strong_words"].list.len().sum() == 0

    (tmp_path / "users.csv").write_text("name,address\n")
    with pytest.raises(ppl.InputError, match=r"users\.csv exists"):
        flow.export(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["slim", "users.csv"]


TEXTS = [
    f"the secret of {animal} and {food}"
    for animal in ("cats", "owls", "elks")
    for food in ("tea", "jam", "rye")
]
COPIES = {
    "markup": [f"<p>{text}</p>" for text in TEXTS],
    "an address": [f"https://example.org/t/{text.replace(' ', '_')}/" for text in TEXTS],
    "tokens": [text.split() for text in TEXTS],
    "tokens with commas": [text.replace(" ", ",") for text in TEXTS],
    "a translation": [f"猫和茶的秘密{number}" for number in "一二三四五六七八九"],
    "a record": [{"body": text} for text in TEXTS],
    "bytes": [text.encode() for text in TEXTS],
    "an embedding": [list(range(n, n + 64)) for n in range(9)],
    "mostly deleted": ["[deleted]"] * 8 + [TEXTS[0]],
}
LABELS = {
    "flair": ["ask me a thing"] * 9,
    "tags": [["pets", "how-to"], ["food"], ["pets", "food", "law"]] * 3,
    "tags with commas": ["pets, how-to", "food", "pets, food, law"] * 3,
    "search term": [text.split()[3] for text in TEXTS],
    "code": [f"u{n}x" for n in range(9)],
    "score": list(range(9)),
}


@pytest.mark.parametrize("name", [*COPIES, *LABELS])
def test_columns_that_repeat_the_text_go_and_labels_stay(name):
    contents = Corpus.from_messages(pl.DataFrame({"text": TEXTS, "extra": (COPIES | LABELS)[name]})).contents
    table = contents.table.with_columns(extra=pl.Series((COPIES | LABELS)[name]))
    arrays = Corpus(replace(contents, table=table)).to_arrays(text=False)
    public = Corpus.from_arrays(arrays)
    assert ("extra" in public.table.columns) == (name in LABELS)
    assert "secret" not in f"{public.encoder.columns}{public.table.rows()}"


def test_a_title_on_every_row_of_its_thread_goes(corpus):
    table = corpus.table.drop("embedding")
    table = table.with_columns(subject=pl.col("text").str.head(19).first().over("thread_id"))
    public = Corpus.from_arrays(Corpus(replace(corpus.contents, table=table)).to_arrays(text=False))
    assert "subject" not in public.table.columns and public.counts["withheld_columns"] == 1

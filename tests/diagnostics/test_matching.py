"""Pairing the topics of any two fits."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.analysis.matching import match
from ppl_models.cli import main
from ppl_models.record.alignment import relabelled


def initials(names):
    """Each planted topic's words begin with one letter."""
    return [name[0] for name in names]


def test_similarity_is_the_cosine_after_the_word_frequencies_are_subtracted(flow, lda):
    frequencies = np.bincount(flow.corpus.words.id) / len(flow.corpus.words)
    pairs = match(flow, lda)
    assert initials(pairs["name"]) == initials(pairs["other_name"])
    for topic, other, similarity in pairs.select("topic", "other_topic", "similarity").rows():
        one, two = flow.topic_word().values[topic] - frequencies, lda.topic_word().values[other] - frequencies
        assert similarity == pytest.approx(one @ two / np.linalg.norm(one) / np.linalg.norm(two), abs=1e-6)


def test_a_renumbering_is_undone(flow):
    renumbered = replace(flow, chains=[relabelled(flow.schema, flow.chain(), {"topic": np.array([1, 2, 0])})])
    pairs = match(renumbered, flow)
    assert pairs["other_topic"].to_list() == [1, 2, 0] and pairs["similarity"].min() > 0.9999


def test_other_vocabularies_and_numbers_of_topics(flow):
    """Words are paired by their spelling, and the topic that the other fit lacks has no partner."""
    texts = [[word for word in flow.corpus.words.vocabulary if word[0] == own][:7] for own in "dc"]
    corpus = ppl.Corpus.from_tokens([[*text[::-1] * 5, "new"] for text in texts * 2])
    other = ppl.fit(ppl.zoo.mixture_of_unigrams, corpus, num_topics=2, method="em", search=False)
    pairs = match(flow, other)
    paired, alone = pairs.drop_nulls(), pairs.filter(pl.col("other_topic").is_null())
    assert initials(paired["name"]) == initials(paired["other_name"]) and paired["similarity"].min() > 0.6
    assert initials(alone["name"]) == ["b"] and match(other, flow).null_count().sum_horizontal().item() == 0
    strangers = ppl.Corpus.from_tokens([[f"{word}s" for word in (*text * 5, "new")] for text in texts * 2])
    with pytest.raises(ppl.InputError, match="no word in common"):
        match(flow, replace(other, corpus=strangers))


def test_bad_arguments_are_named(flow):
    with pytest.raises(ppl.InputError, match="takes two fits, not str"):
        match(flow, "fit.nc")
    with pytest.raises(ppl.InputError, match="choose from words"):
        match(flow, flow, field="titles")


def test_the_command(flow, lda, tmp_path, capsys):
    flow.save(tmp_path / "flow.nc")
    lda.save(tmp_path / "lda.nc")
    assert main(["match", str(tmp_path / "flow.nc"), str(tmp_path / "lda.nc"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == match(flow, lda).to_dicts()

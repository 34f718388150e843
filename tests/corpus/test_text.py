import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus, Encoder, Options, languages, tokens
from ppl_models.errors import InputError


def words_of(text, **options):
    words = Corpus.from_messages(pl.DataFrame({"text": [text]}), **options).words
    return " ".join(words.vocabulary[word] for word in words.id)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("I don't like the Computer's research, 42!", {}, "computer research"),
        ("Yeah I would just really like to get help with work, system and bill", {}, "help work system bill"),
        ("Ja, die Straße gibt es schon mal", {"language": "de"}, "straße"),
        ("Это ещё очень хорошая ёлка", {"language": "ru"}, "хорошая ёлка"),
        ("लड़कियों और लड़की", {"language": "hi", "stem": True}, "लड़कियों लड़कियों"),
        ("see https://a.example/cats?x=dogs or www.fish.example, read example.com/birds", {}, "read"),
        ("ＣＡＴＳ ﬁsh cafe\u0301 hy\u00adphen cats\u00a0dogs", {}, "cats fish café hyphen cats dogs"),
        ("Die Häuser und das Haus", {"language": "de", "stem": True}, "haus haus"),
        ("Книги и КНИГА", {"language": "Russian", "stem": True}, "книга книга"),
        ("यह हिन्दी की किताब है।", {"language": "hi"}, "हिन्दी किताब"),
        ("IŞIK İzmir", {"language": "tr"}, "ışık izmir"),
        (
            "the running cats run runs runs",
            {"stop_words": False, "stem": True},
            "the runs cats runs runs runs",
        ),
        ("the running cats", {"stop_words": ["CATS"]}, "the running"),
        ("we'll see cats don’t", {"stop_words": ["we'll", "don't"]}, "see cats"),
        ("PS5, H1B or H-1B, 401k, 401(k), 5G, k8s, R1", {}, "ps5 h1b h1b 401k 401k 5g k8s r1"),
        (
            "Ph.D. PhD M.Sc. U.S.A. e.g. C++ C# R&D 2.5x cats.dogs",
            {},
            "phd phd msc usa c++ c# r&d 2.5x cats dogs",
        ),
        ("cats 3rd 1,000.50 8:30am 0xff 9f86d081884c7d65 1e-10 x Acme™ note²", {}, "cats acme note"),
        ("Ph.D. students", {"more_stop_words": ["Ph.D."]}, "students"),
        ("the cats und Hunde", {"stop_words": "en,de"}, "cats hunde"),
        ("Straße STRASSE Straße Daß", {"language": "de"}, "straße straße straße"),
        ("οδός ΟΔΟΣ οδός ΚΑΙ ΕΙΝΑΙ", {"language": "el"}, "οδός οδός οδός"),
        ("İstanbul istanbul", {}, "istanbul istanbul"),
        (
            "Ankara'nın IRMAK ırmak İÇİN",
            {"language": "tr", "more_stop_words": ["ILIK"]},
            "ankara ırmak ırmak",
        ),
        ("ILIK ilik", {"language": "tr", "stop_words": ["ILIK"]}, "ilik"),
        ("ذَهَبٌ فِي ذهــب إلى علم دولار", {"language": "ar"}, "ذهب ذهب علم دولار"),
        ("ذهب ذَهَب ذهب فِي", {"language": "ar", "tokenizer": str.split}, "ذهب ذهب ذهب"),
        ("Paka na mbwa", {"language": "sw", "tokenizer": str.split, "stop_words": ["na"]}, "Paka mbwa"),
        ("他 的 马 吃 草", {}, "马 吃 草"),
        ("犬 が 山 を 走る", {}, "犬 山 走る"),
        ("물 그리고 돈", {}, "물 돈"),
        ("shrugging cats ¯\\_(ツ)_/¯", {}, "shrugging cats"),
        ("他的马在吃草，我买了ps5和电脑", {}, "马 吃草 买 ps5 电脑"),
        ("私は猫と犬が好きです", {}, "猫 犬 好き"),
        ("แมวของฉันชอบกินปลาและน้ำ", {}, "แมว ชอบ กิน ปลา น้ำ"),
        (
            "笔记本电脑 很 贵 价格 便宜 质量 屏幕 键盘 鼠标 电池",
            {},
            "笔记本电脑 贵 价格 便宜 质量 屏幕 键盘 鼠标 电池",
        ),
        ("猫和狗", {"tokenizer": list, "stop_words": ["和"]}, "猫 狗"),
    ],
)
def test_words(text, options, expected):
    assert words_of(text, **options) == expected


def test_the_english_stop_list_is_the_one_that_saved_fits_used():
    words = languages.stop_list("english")
    digest = hashlib.sha256(" ".join(words).encode()).hexdigest()
    assert (len(words), digest[:16]) == (419, "9d8457284b2fb938")


@pytest.mark.parametrize(
    ("language", "stopped", "subjects"),
    [
        ("da", "ikke hvordan", "computer arbejde system"),
        ("de", "nicht eigentlich", "computer arbeit system"),
        ("en", "not would", "computer work system"),
        ("es", "pero", "ordenador trabajo sistema"),
        ("fr", "mais", "ordinateur travail système"),
        ("hi", "लेकिन", "कंप्यूटर काम प्रणाली"),
        ("it", "anche", "computer lavoro sistema"),
        ("ko", "그리고", "컴퓨터 시간 아이"),
        ("nl", "maar", "computer werk systeem"),
        ("no", "ikke", "datamaskin arbeid system"),
        ("pt", "mas", "computador trabalho sistema"),
        ("ru", "если вообще", "компьютер работа система"),
        ("sv", "inte", "dator arbete system"),
        ("tr", "ama değil", "bilgisayar iş sistem"),
        ("ar", "لكن هذا", "حاسوب عمل نظام"),
        ("el", "αλλά είναι", "υπολογιστής εργασία σύστημα"),
        ("ja", "これ ます", "電脳 仕事 システム"),
        ("pl", "ale się", "komputer praca system"),
        ("uk", "але що", "компютер робота система"),
        ("zh", "但是", "电脑 工作 系统 安全"),
    ],
)
def test_stop_lists_hold_function_words_and_no_subjects(language, stopped, subjects):
    assert words_of(f"{stopped} {subjects}", language=language) == subjects


def test_batches_agree_with_a_plain_regular_expression(monkeypatch):
    monkeypatch.setattr(tokens, "_BATCH_BYTES", 50)
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abCéß  \n,!"), rng.integers(0, 40))) for _ in range(200)]
    found = tokens.Lexer(Options()).tokenise(pl.Series(texts)).tokens
    expected = [(n, word) for n, text in enumerate(texts) for word in re.findall("[abcéß]{2,}", text.lower())]
    assert [(n, found.strings[word]) for n, word in zip(found.message, found.id)] == expected


def test_pruning_counts_every_token():
    frame = pl.DataFrame(
        {"text": ["the cat cat dog http://a.example 7 x", "cat dog emu emu", "cat fox fox owl", "fox"]}
    )
    corpus = Corpus.from_messages(frame, min_messages=2, max_share=0.5, max_vocabulary=1)
    assert corpus.words.vocabulary == ("fox",)
    assert {name: count for name, count in corpus.counts.items() if count} == {
        "addresses": 1,
        "number_tokens": 1,
        "single_letter_tokens": 1,
        "stop_word_tokens": 1,
        "rare_words": 2,
        "rare_tokens": 3,
        "common_words": 1,
        "common_tokens": 4,
        "excess_words": 1,
        "excess_tokens": 2,
        "messages_without_words": 2,
    }


def test_rare_words_go_by_default_only_from_a_larger_corpus():
    assert "emu" in words_of("cat " * 100 + "emu")
    assert "emu" not in words_of("cat " * 10_000 + "emu")


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("the and", {}, "no words are left.*stop word tokens: 2"),
        ("1 2 3", {}, "number tokens: 3"),
        ("?!", {}, "no words were found"),
        ("cats", {"preset": "topic-flow"}, "small threads: 1"),
        ("cats", {"preset": "nope"}, "blog-comments"),
        ("cats", {"min_df": 2}, "unknown preprocessing option 'min_df'"),
        ("cats", {"min_count": 0.5}, "min_count"),
        ("cats", {"max_share": 50}, "max_share"),
        ("cats", {"stem": "no"}, "True or False"),
        ("cats", {"roots": "leaves"}, "roots"),
        ("cats", {"language": "elvish"}, "unknown language"),
        ("cats", {"language": "tamil"}, "no stop list"),
        ("cats", {"language": "zh", "stem": True}, "no stemmer"),
        ("cats", {"tokenizer": str.lower}, "list of strings"),
    ],
)
def test_refusals(text, options, complaint):
    with pytest.raises(InputError, match=complaint):
        words_of(text, **options)


def test_token_lists_are_taken_as_they_are():
    corpus = Corpus.from_tokens([["The", "new york", "1", "The"], [], ["1"]])
    assert [corpus.words.vocabulary[word] for word in corpus.words.id] == ["The", "new york", "1", "The", "1"]
    assert corpus.words.thread.tolist() == [0, 0, 0, 0, 2]
    assert (corpus.num_threads, len(corpus.comment_words), len(corpus.replies("response"))) == (3, 0, 0)
    for bad in (["a sentence"], [[1, 2]], "text", [], [[]], [["\ud83d"]]):
        with pytest.raises(InputError):
            Corpus.from_tokens(bad)


def test_making_a_corpus_does_not_import_jax():
    code = (
        "import sys, polars; from ppl_models.corpus import Corpus;"
        "Corpus.from_messages(polars.DataFrame({'text': ['cats']})); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_error_names_the_extra_that_segments(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    with pytest.raises(InputError, match=r"ppl-models\[segment\]"):
        words_of("今天的天气真的非常好")
    assert words_of("猫吃鱼狗喝水", tokenizer=list) == "猫 吃 鱼 狗 喝 水"
    assert "cats" in words_of("cats and dogs chase mice all over the garden " * 5 + "今天的天气很好")


def test_new_text_reaches_a_word_by_any_of_its_forms():
    texts = ["universities university Universities", "accidentally"]
    encoder = Corpus.from_messages(pl.DataFrame({"text": texts}), stem=True).encoder
    assert encoder.vocabulary == ("universities", "accidentally")
    new = encoder.encode(pl.DataFrame({"text": ["University accident accidental"]}))
    assert (new.words.id.tolist(), new.counts["unseen_tokens"]) == ([0, 1], 1)
    other = Corpus.from_messages(pl.DataFrame({"text": ["university"]}), stem=True)
    assert encoder.encode(other).words.id.tolist() == [0]


def test_an_encoder_of_the_first_release_reads_by_its_own_rules():
    options = {"language": "english", "stop_words": ["the"], "stem": True}
    flair = {"mean": None, "sd": None, "levels": ["a", "b"], "items": ["a", "b"]}
    flag = {"mean": 0.5, "sd": 0.5, "levels": ["0", "1"], "items": ["0", "1"]}
    vocabulary = ["ps", "ph", "accident", "accid", "delet", "猫"]
    saved = {
        "version": 1,
        "options": options,
        "splitting": "built-in",
        "vocabulary": vocabulary,
        "post_vocabulary_ids": list(range(6)),
        "comment_vocabulary_ids": [],
        "authors": ["AutoModerator"],
        "num_author_slots": 1,
        "columns": {"messages": {}, "threads": {"flair": flair, "flag": flag}},
    }
    texts = ["The PS5, a Ph.D. accident, accidentally 猫", "This message was deleted"]
    messages = pl.DataFrame({"text": texts, "author": "AutoModerator", "flair": [None, "b"], "flag": [0, 1]})
    first = Encoder.from_dict(saved)
    for encoder in (first, Encoder.from_dict(json.loads(json.dumps(first.to_dict())))):
        new = encoder.encode(messages)
        assert [vocabulary[word] for word in new.words.id] == ["ps", "ph", "accid", "accident", "delet"]
        assert new.messages.known.all()
        assert new.threads.design("flair", "flag").matrix.tolist() == [[1, 0, -1], [1, 1, 1]]

import json

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus, Encoder
from tests.corpus.forums import table

SUBJECTS = [
    ["tyre", "brake", "gear", "saddle", "pedal", "chain"],
    ["flour", "dough", "oven", "crust", "loaf", "yeast"],
]
HUMAN = {word for words in SUBJECTS for word in words}
RULES = "Please read the community rules before posting and contact the moderators about missing flair."
SIGNATURE = (
    "Jo Smith, attorney. This answer constitutes neither legal advice nor a binding client relationship."
)


def forum(*extras, threads=40, length=8):
    """Each extra is a function from a thread's number and some words of its subject to an author and a reply."""
    rng = np.random.default_rng(0)
    rows = []
    for n in range(threads):
        texts = [" ".join(rng.choice(SUBJECTS[n % 2], length)) for _ in range(3 + len(extras))]
        rows.append((f"p{n}", None, f"op{n}", n, texts[0]))
        replies = [(["cy", "bo"][n % 2], texts[1]), (f"guest{n % 7}", texts[2])]
        replies += [extra(n, text) for extra, text in zip(extras, texts[3:])]
        rows += [(f"r{n}.{k}", f"p{n}", who, n + 0.1 * k, text) for k, (who, text) in enumerate(replies, 1)]
    return table(rows)


def name(number):
    return "zed" + "".join(chr(ord("a") + int(digit)) for digit in str(number))


def left_out(corpus):
    return corpus.counts["bot_messages"] + corpus.counts["repeated_messages"]


@pytest.mark.parametrize(
    "bot",
    [
        lambda n, _: ("sam", RULES),
        lambda n, _: ("sam", f"Dear {name(n)}, {RULES} See https://forum.example/{n}"),
        lambda n, _: ("sam", f"Hello {name(n % 6)}! {RULES} You broke rule {name(50 + n % 7)}."),
        lambda n, text: ("sam", f"Your submission titled below awaits manual approval: {text}. {RULES}"),
        lambda n, text: ("sam", f"Summary: {text} {text}. I am a bot."),
        lambda n, text: ("SummaryBot", f"{text}. {RULES}"),
        lambda n, text: ("AutoModerator", text),
        lambda n, text: ("stale[bot]", text),
        lambda n, _: ("sam", "Your post has been locked."),
    ],
)
def test_a_bot_leaves_no_word_and_no_author(bot):
    corpus, clean = Corpus.from_messages(forum(bot)), Corpus.from_messages(forum())
    assert set(corpus.words.vocabulary) == HUMAN
    assert set(corpus.encoder.authors) == set(clean.encoder.authors)
    assert (corpus.counts["bot_messages"], left_out(corpus), len(corpus.table)) == (40, 40, 160)
    assert left_out(Corpus.from_messages(forum(bot), keep_boilerplate=True)) == 0


def test_a_text_of_many_authors_goes_and_they_stay():
    corpus = Corpus.from_messages(forum(lambda n, _: (f"guest{n % 7}", RULES)))
    assert set(corpus.words.vocabulary) == HUMAN
    assert (corpus.counts["repeated_messages"], corpus.counts["left_out_tokens"]) == (
        40,
        40 * len(RULES.split()),
    )
    assert corpus.table["author"].str.starts_with("guest").sum() == 40


@pytest.mark.parametrize(
    "person",
    [
        lambda n, _: (f"op{n}", "Thanks!"),
        lambda n, _: ("sam", "thanks"),
        lambda n, _: (f"op{n % 2}", "Thank you so much, great advice, good luck!"),
        lambda n, text: ("sam", f"{text}\n\n{SIGNATURE}"),
        lambda n, text: ("sam", f"{text if n % 4 else 'Fixed.'}\n\n{SIGNATURE}"),
        lambda n, text: ("Talbot", f"{' '.join(text.split()[:4])}\n\n{SIGNATURE}"),
        lambda n, text: ("sam", text if n % 3 else "Do you think I am a bot?"),
    ],
)
def test_people_who_repeat_themselves_are_unharmed(person):
    messages = forum(person)
    assert (
        Corpus.from_messages(messages).fingerprint()
        == Corpus.from_messages(messages, keep_boilerplate=True).fingerprint()
    )


@pytest.mark.parametrize("length", [5, 8, 300])
def test_chance_among_few_words_is_no_template(length):
    assert left_out(Corpus.from_messages(forum(threads=12_000 // length, length=length))) == 0


def test_a_corpus_of_nothing_but_copies_is_left_alone():
    assert left_out(Corpus.from_messages(pl.DataFrame({"text": [RULES, SIGNATURE] * 30}))) == 0


def test_a_repeated_post_keeps_its_author_and_a_title_of_its_own():
    notices = [(f"n{n}", None, "ann", n, RULES) for n in range(24)]
    titles = [" ".join(np.roll(SUBJECTS[0], n)) for n in range(12)] + [
        f"Weekly open discussion {n}" for n in range(12)
    ]
    posts = table(notices, title=titles).with_columns(author=pl.format("op{}", pl.int_range(24)))
    corpus = Corpus.from_messages(pl.concat([posts, forum()], how="diagonal"))
    assert set(corpus.words.vocabulary) == HUMAN
    assert np.bincount(corpus.words.message)[:24].tolist() == [6] * 12 + [0] * 12
    assert corpus.threads.known.all()


def test_new_messages_lose_what_training_found_and_the_encoder_holds_no_text():
    trained = Corpus.from_messages(forum(lambda n, _: ("sam", f"{RULES} Check tyre brake.")))
    saved = json.dumps(trained.encoder.to_dict())
    assert "moderators" not in saved
    rows = [
        ("p", None, "zoe", 50, "gear chain"),
        ("a", "p", "sam", 51, "flour"),
        ("b", "p", "newbot", 52, f"Hi Zoe. {RULES} Check tyre brake."),
        ("c", "b", "AutoModerator", 53, "oven"),
        ("d", "b", "cy", 54, "check tyre brake"),
    ]
    encoder = Encoder.from_dict(json.loads(saved))
    new = encoder.encode(table(rows))
    assert new.words.message.tolist() == [0, 0, 4, 4]
    assert (new.messages.known.tolist(), new.messages.parent.tolist()) == ([1, 0, 0, 0, 1], [-1, 0, 0, 2, 2])
    assert encoder.without_bots(table(rows))["author"].to_list() == ["zoe", None, "newbot", None, "cy"]
    assert encoder.encode(trained.table).words.id.tolist() == trained.words.id.tolist()


def test_a_bots_reply_is_no_answer():
    rows = [
        ("p", None, "ann", 0, "cats"),
        ("a", "p", "AutoModerator", 0, "rules"),
        ("q", None, "ann", 0, "dogs"),
    ]
    messages = table([*rows, ("b", "q", "bob", 1, "bark")])
    for rule in ({"min_thread_size": 2}, {"reply_within_days": 2}):
        assert Corpus.from_messages(messages, **rule).thread_ids == ["q"]


def test_dropped_authors(caplog):
    corpus = Corpus.from_messages(forum(), drop_authors=["cy", "nobody"])
    assert (corpus.counts["dropped_author_messages"], "cy" in corpus.authors) == (20, False)
    assert "'nobody'" in caplog.text


def test_placeholders_have_no_words():
    gone = [
        "This message was deleted.",
        "<Media omitted>",
        "[gelöscht]",
        "(post withdrawn by author)",
        "[Photo]",
    ]
    kept = ["my post was deleted and nobody said why", "Photo"]
    corpus = Corpus.from_messages(pl.DataFrame({"text": gone + kept}))
    assert (corpus.counts["placeholder_texts"], set(corpus.words.message)) == (5, {5, 6})

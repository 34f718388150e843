import json
import random
import re
from pathlib import Path

import pytest

from ppl_models.errors import InputError
from ppl_models.reading import read, read_counted
from ppl_models.reading.forest import summary
from ppl_models.reading.formats.mail_text import own_words

SHARED = Path(__file__).parents[3] / "shared" / "formats"
CHAIN = {"Which flour?": None, "Dark rye.": "Which flour?", "Thanks.": "Dark rye."}
NEWS = {"": None, "[deleted]": "", "It's dense.\nAdd wheat.": "[deleted]"}
# What each message answers, the first title, and some of the counts.
EXPORTS = {
    "reddit.jsonl": (
        {
            "Which flour?": None,
            "[deleted]": "Which flour?",
            "> flour\n\nSee this.": "[deleted]",
            "Grind finer.": "",
            "": None,
        },
        "Rye & wheat",
        {"deleted_authors": 1, "missing_posts": 1},
    ),
    "reddit-thread.json": (CHAIN, "Rye", {"replies_not_in_file": 2}),
    "convokit": (CHAIN, "Rye", {"addresses_as_authors": 1}),
    "algolia.json": (NEWS, "Rye", {}),
    "firebase.jsonl": (NEWS, "Rye", {}),
    "discourse.json": (CHAIN, "Rye", {"skipped_records": 1, "replies_not_in_file": 1}),
    "stackexchange": (
        {"Is `<div>` a block?": None, "Yes.": "Is `<div>` a block?", "Only if a<b and c>d.": "Yes."},
        "Crème",
        {"skipped_records": 1},
    ),
    "wordpress.xml": (CHAIN, "Rye", {"skipped_records": 3}),
    "disqus.xml": ({"": None, "[deleted]": "", "Dark rye.": "[deleted]"}, "Rye", {"skipped_records": 1}),
    "list.mbox": (
        {
            "Which flour?\n\nFrom what I read, any.": None,
            "Dark rye, naïvely.": "Which flour?\n\nFrom what I read, any.",
            "Thanks.": "Dark rye, naïvely.",
        },
        "Rye",
        {},
    ),
}
FILES = {"convokit": "convokit/utterances.jsonl", "stackexchange": "stackexchange/Posts.xml"}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export(name, samples, answered):
    tree, title, repairs = EXPORTS[name]
    messages, counts = read_counted(samples / name)
    assert answered(messages) == tree and counts.items() >= repairs.items()
    assert messages["title"].drop_nulls().to_list() == [title]
    assert messages["created"].min().isoformat() == "2024-03-14T09:30:00+00:00"
    assert not re.search(r"example\.org|192\.0", messages.write_csv())
    assert read(messages).equals(messages)


@pytest.mark.parametrize("name", [*EXPORTS, "forum.csv"])
def test_a_truncated_file_is_refused_in_a_line_or_read_in_part(name, samples, write):
    whole = samples / FILES.get(name, name)
    content, size = whole.read_bytes(), read(whole).height
    for end in random.Random(0).sample(range(len(content) - 2), 15):
        path = write(content[:end], whole.name)
        try:
            assert read(path).height <= size
        except InputError as error:
            assert path.name in str(error) and "\n" not in str(error)
        else:
            at_line_end = b"\n" in content[end - 1 : end + 1]
            assert path.suffix in (".csv", ".mbox") or (path.suffix == ".jsonl" and at_line_end)


def shuffle_lists(value, rng):
    if isinstance(value, dict):
        return {name: shuffle_lists(value[name], rng) for name in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        return [shuffle_lists(item, rng) for item in rng.sample(value, len(value))]
    return value


RECORDS = {
    ".jsonl": r".+\n",
    ".csv": r'(?m)^\d(?:[^"\n]|"[^"]*")*\n',
    ".xml": r"(?s)<row .*?/>|<wp:comment>.*?</wp:comment>|<post .*?</post>",
    ".mbox": r"(?ms)^From \S+[@ ]\S*[^\n]*2024\n.*?(?=^From [^\n]*2024\n|\Z)",
}


@pytest.mark.parametrize("name", [*EXPORTS, "forum.csv"])
def test_the_order_of_records_does_not_matter(name, samples, write):
    whole = samples / FILES.get(name, name)
    text, rng = whole.read_text("utf-8"), random.Random(0)
    expected = read(write(text, whole.name)).sort("id")
    for _ in range(4):
        if whole.suffix == ".json":
            shuffled = json.dumps(shuffle_lists(json.loads(text), rng))
        else:
            records = re.findall(RECORDS[whole.suffix], text)
            assert len(records) > 2
            rng.shuffle(records)
            shuffled = re.sub(RECORDS[whole.suffix], lambda _, records=records: records.pop(), text)
        assert read(write(shuffled, whole.name)).sort("id").equals(expected)


def test_items_and_mails_are_linked_across_files(samples, write, tmp_path, answered):
    for number, line in enumerate((samples / "firebase.jsonl").read_text("utf-8").splitlines()):
        write(line, f"items/{number}.json")
    assert answered(read(tmp_path / "items")) == NEWS
    march, _, april = (samples / "list.mbox").read_text("utf-8").partition("From guest@")
    messages = read(write("From guest@" + april, "april.txt"), write(march, "march.txt"))
    assert summary(messages) == {"threads": 1, "replies": 2, "authors": 3, "max_depth": 2}
    assert messages["author"].to_list()[1:] == ["Ann", "Zoë"] and messages["author"][0].startswith("user-")


def test_folders_of_single_mails(samples, tmp_path, write):
    mails = re.split(r"(?m)^From .*2024\n", (samples / "list.mbox").read_text("utf-8"))[1:]
    for folder in ("cur", "new", "tmp", ".Drafts"):
        (tmp_path / "maildir" / folder).mkdir(parents=True)
    for number, mail in enumerate(mails):
        write(mail.replace("\n", "\r\n"), f"eml/{number}.eml")
        write(mail, f"maildir/{'cur' if number else 'new'}/171.M{number}.host")
    for folder in ("tmp", ".Drafts"):
        write("From: Ann\nSubject: Unsent\n\nNever mind", f"maildir/{folder}/1")
    expected = read(samples / "list.mbox").sort("id")
    assert read(tmp_path / "eml").sort("id").equals(expected)
    messages, counts = read_counted(tmp_path / "maildir")
    assert messages.sort("id").equals(expected) and counts["skipped_folders"] == 1


def test_pushshifts_decimal_parents(samples, write):
    text = (samples / "reddit.jsonl").read_text("utf-8").replace('"t1_c1"', str(int("j72b5yy", 36)))
    assert read(write(text.replace('"c1"', '"j72b5yy"'), "RC"))["parent_id"][2] == "j72b5yy"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("> One?\nYes.\n> Two?\nNo.", "Yes.\nNo."),
        ("Yes.\n\nAm 14.03.24 um 10:30 schrieb Ann:\n> One?", "Yes."),
        ("Yes.\n-----Original Message-----\nOne?", "Yes."),
        ("Yes.\n\nFrom: Ann\nSent: Thursday\n\nOne?", "Yes."),
        ("Ask ann.lee at example.org, or look at example.org", "Ask , or look at example.org"),
        ("-----Original Message-----\nFrom: Ann\nSent: Thursday\n\n> One?\n\nYes.", "Yes."),
        ("Hi\n-----Original Message-----\nFrom: Ann\n> One?\nYes.", "Hi\nYes."),
        ("-----Original Message-----\nFrom: Ann\nSubject: Rye\n\nOne?\n\nYes.", "One?\n\nYes."),
        (f"Yes.\n{'_' * 30}\nR-devel mailing list", "Yes."),
        ("| One?\nYes.\n    AL> Two?\nNo.", "Yes.\nNo."),
        *((words, words) for words in (f"A\n{'_' * 30}\nB", "| a | b |", "mysql> select 1;\nR> x")),
        ("Ask bob at example.org. It is hosted at example.org", "Ask . It is hosted at example.org"),
        (">From here on.\n\t[[alternative HTML version deleted]]", "From here on."),
    ],
)
def test_a_senders_own_words(body, expected):
    assert own_words(body) == expected


@pytest.mark.skipif(not SHARED.exists(), reason="the public samples are not beside the project")
@pytest.mark.parametrize(
    ("folder", "expected"),
    {
        "pushshift": [1317, 3666, 850],
        "reddit-api": [1, 2, 1, 2],
        "praw-csv": [100, 3422, 1555, 1],
        "convokit": [50, 1469, 536, 13],
        "hackernews": [1, 2, 3, 1],
        "stackexchange": [54, 345, 64, 2],
        "wordpress": [56, 23, 13, 10],
        "disqus": [4, 6, 6, 2],
        "mbox": [54, 143, 72, 9],
    }.items(),
)
def test_counts_of_public_samples(folder, expected):
    assert list(summary(read(SHARED / folder)).values())[: len(expected)] == expected


@pytest.mark.parametrize(
    "stray", [b"&#xD83D;", b"&#55357;", b"&#x1B;", b"&#0;", b"\xf0\x9f", b"\xed\xa0\xbd"]
)
def test_a_character_that_xml_forbids_keeps_its_message(stray, write):
    row = b'<posts><row Id="1" PostTypeId="1" Body="a%s&#xA;\xf0\x9f\x98\x80&#57344;"/></posts>' % stray
    messages, counts = read_counted(write(row, "Posts.xml"))
    assert messages["text"].item() == "a\ufffd\n😀\ue000" and counts["broken_characters"] == 1


def test_an_xml_line_longer_than_a_chunk_keeps_its_emoji(write):
    text = "😀" * 300_000
    for start in ("a", "ab", "abc", "abcd"):
        row = f'<posts><row Id="1" PostTypeId="1" Body="{start}{text}"/></posts>'
        assert read(write(row, "Posts.xml"))["text"].item() == start + text


def test_spaces_after_mail_headers(samples, write):
    text = (samples / "list.mbox").read_text("utf-8").replace("printable\n", "printable \n")
    assert read(write(text, "list.mbox"))["text"][1] == "Dark rye, naïvely."


@pytest.mark.parametrize(
    ("name", "old", "new", "hidden"),
    [
        (
            "wordpress.xml",
            "<wp:status>publish",
            "<wp:post_password>x</wp:post_password><wp:status>publish",
            3,
        ),
        ("discourse.json", '"id": 75,', '"id": 75, "hidden": true,', 1),
        ("firebase.jsonl", '"id": 3,', '"id": 3, "dead": true,', 1),
    ],
)
def test_what_a_site_hid_keeps_only_its_place(name, old, new, hidden, samples, write):
    messages, counts = read_counted(write((samples / name).read_text("utf-8").replace(old, new), name))
    assert (messages["text"] == "[removed]").sum() == counts["hidden_texts"] == hidden
    assert messages["parent_id"].equals(read(samples / name)["parent_id"])


def test_wordpress_editors_notes_are_no_comments(samples, write, answered):
    text = (samples / "wordpress.xml").read_text("utf-8").replace("pingback", "note")
    assert answered(read(write(text, "export.xml"))) == CHAIN


@pytest.mark.parametrize("tags", ["&lt;c++&gt;&lt;css&gt;", "|c++|css|"])
def test_stack_exchanges_tags_are_a_list(tags, write):
    row = f'<posts><row Id="1" PostTypeId="1" Body="a" Tags="{tags}"/></posts>'
    assert read(write(row, "Posts.xml"))["tags"].item() == "c++, css"

import json
import shutil
import zipfile

import pandas as pd
import pytest

from ppl_models.reading import read, read_counted

POST, REPLY, LATE = "1710408600.000100", "1710409000.000200", "1710508600.000000"


def message(ts, text, **fields):
    return {"type": "message", "user": "U1", "ts": ts, "text": text, **fields}


FIRST_DAY = [
    message("1710400000.000100", "<@U1> has joined the channel", subtype="channel_join"),
    message(POST, "Which flour?", thread_ts=POST, replies=[{"user": "U2", "ts": REPLY}]),
    message(REPLY, "<@U1>Dark <https://x.example|rye> &amp; a::b::c.:+1::bread:", thread_ts=POST, user="U2"),
]
SECOND_DAY = [message(LATE, "Thanks.", thread_ts=POST, subtype="thread_broadcast")]
TREE = {"Which flour?": None, "Dark rye & a::b::c.": "Which flour?", "Thanks.": "Which flour?"}


@pytest.fixture
def export(write, tmp_path):
    files = {
        "channels.json": [{"name": "bread", "is_general": True}, {"name": "tea", "is_general": False}],
        "canvases.json": [{"id": "F1", "title": "Plans"}],
        "bread/2024-03-14.json": FIRST_DAY,
        "bread/2024-03-15.json": SECOND_DAY,
        "tea/2024-03-14.json": [message(POST, "This message was deleted.", subtype="tombstone")],
        "D123/2024-03-14.json": [message(POST, "Between us.")],
    }
    for name, content in files.items():
        write(json.dumps(content), f"export/{name}")
    return tmp_path / "export"


def test_an_export_keeps_its_threads_and_leaves_out_private_conversations(export, answered):
    messages, counts = read_counted(export)
    assert answered(messages) == TREE | {"[deleted]": None}
    assert messages["author"].to_list() == ["U1", "U2", "U1", None]
    assert messages["created"][0].isoformat() == "2024-03-14T09:30:00.000100+00:00"
    assert (counts["private_files"], counts["skipped_records"]) == (1, 1)
    assert read(shutil.make_archive(export, "zip", export)).equals(messages)
    assert answered(read(export, community="bread")) == TREE
    assert "Between us." in read(export, private=True)["text"]
    assert read(export / "D123")["text"].item() == "Between us."


def test_pages_of_the_api(write, answered):
    pages = [json.dumps({"ok": True, "messages": day}) for day in (FIRST_DAY, SECOND_DAY)]
    assert answered(read(write(pages[0], "a/history.json"), write(pages[1], "b/replies.json"))) == TREE


@pytest.mark.parametrize("dtype", [str, float])
def test_a_table_of_slack_messages(dtype, answered):
    times = pd.DataFrame({"ts": [POST, REPLY, LATE], "thread_ts": [POST, POST, None]}).astype(dtype)
    assert answered(read(times.assign(text=["a", "b", "c"]))) == {"a": None, "b": "a", "c": None}


def day(text):
    return json.dumps([message(POST, text)])


def test_an_export_of_direct_messages_alone_gives_none(write, tmp_path, refusal):
    write("[]", "export/channels.json")
    write('[{"id": "D1", "members": ["U1"]}]', "export/dms.json")
    write(day("Between us."), "export/D1/2024-03-14.json")
    assert "private" in refusal(tmp_path / "export")
    assert "private" in refusal(sorted((tmp_path / "export").iterdir()))
    write('[{"user": "U1", "text": "Between us."}]', "export/D1/2024-03-14.json")
    (tmp_path / "export/channels.json").unlink()
    assert "private" in refusal(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "export"))


def test_an_enterprise_export_gives_each_teams_public_channels(write, tmp_path):
    (tmp_path / "grid/teams").mkdir(parents=True)
    write('[{"id": "D1"}]', "grid/dms.json")
    write('[{"name": "bread"}, {"name": "pay", "is_private": true}]', "grid/teams/bakers/channels.json")
    for folder in ("D1", "mpdm-ann--bo-1", "teams/bakers/pay", "teams/bakers/board", "teams/bakers/bread"):
        write(day(folder), f"grid/{folder}/2024-03-14.json")
    messages, counts = read_counted(tmp_path / "grid")
    assert messages["text"].to_list() == ["teams/bakers/bread"] and counts["private_files"] == 4


@pytest.mark.parametrize("pattern", ["*", "*/", "*/*.json"])
def test_a_shells_wildcard_does_not_ask_for_private_conversations(pattern, export):
    assert read(sorted(export.glob(pattern))).equals(read(export))


def test_a_zip_whose_names_lack_the_utf8_flag(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("channels.json", json.dumps([{"name": "küche"}]))
        archive.writestr("kXXche/2024-03-14.json", day("Brot"))
    path = write((tmp_path / "export.zip").read_bytes().replace(b"kXXche", "küche".encode()), "export.zip")
    assert read(path).select("text", "channel").row(0) == ("Brot", "küche")

import bz2
import gzip
import lzma
import shutil
from datetime import date

import pytest

from ppl_models.reading import read, read_counted
from ppl_models.reading.limits import MAX_NESTING, MAX_RECORD, MAX_TAGS
from ppl_models.reading.sources import zstd


def long_window(content):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(content) + packer.flush()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, long_window])
def test_compressed_dumps_whole_and_truncated(compress, samples, write, refusal):
    packed = compress((samples / "reddit.jsonl").read_bytes())
    assert read(write(packed, "RC_2024")).equals(read(samples / "reddit.jsonl"))
    for end in (len(packed) // 2, len(packed) - 1):
        assert "RC_2024: the archive is truncated" in refusal(write(packed[:end], "RC_2024"))


def test_a_zip_is_a_folder(samples, tmp_path, write, refusal):
    archive = shutil.make_archive(tmp_path / "corpus", "zip", samples, "convokit")
    assert read(archive).equals(read(samples / "convokit"))
    assert "truncated" in refusal(write((tmp_path / "corpus.zip").read_bytes()[:-30], "cut.zip"))


def test_other_files_in_a_folder_are_counted(samples, write, tmp_path, refusal):
    shutil.copy(samples / "forum.csv", tmp_path)
    others = {
        "README.md": "text\nhello",
        "users.csv": "id,name\n1,Ann",
        "Users.xml": "<users/>",
        "logo.png": "\0\0\0",
    }
    for name, content in {
        **others,
        "notes.txt": "Dear all, hello\nfirst, second, third",
        ".hidden": "text\nx",
    }.items():
        write(content, name)
    messages, counts = read_counted(tmp_path)
    assert messages.height == 5 and counts == {"skipped_files": 5}
    write('[{"id": 1, "name": "Ann"}]', "users.json")
    assert read(tmp_path, since="2024-03-20").height == 2
    write("Nr,Beitrag\n1,Hallo", "comments.csv")
    assert "comments.csv: no text column" in refusal(tmp_path)


def test_filters(samples, refusal):
    dump = samples / "reddit.jsonl"
    messages, counts = read_counted(dump, community="r/baking")
    assert messages["id"].to_list() == ["p1", "c1", "c2"] and counts["other_communities"] == 1
    assert read(dump, since=date(2024, 4, 1))["id"].to_list() == ["c3", "p2"]
    assert read(dump, since="2024-03", until=1710409000)["id"].to_list() == ["p1"]
    assert "leave none of 4" in refusal(dump, until="2020")
    assert "--columns community=" in refusal(samples / "forum.csv", community="x")
    assert "--since" in refusal(dump, since="soon")


def test_another_encoding(write, refusal):
    path = write("text\nplain\nCafé\n".encode("cp1252"))
    assert "line 3: byte 0xe9" in refusal(path) and "--encoding" in refusal(path)
    assert read(path, encoding="cp1252")["text"][1] == "Café"
    assert "not an encoding" in refusal(path, encoding="ansi-ish")


BROKEN = {
    "is empty": "",
    "header but no messages": "id,text\n",
    "no text column among 'id', 'remark'": "id,remark\n1,x",
    "line 3: 3 cells": "id,text\n1,a\n2,b,c\n",
    "line 2: a quote is never closed": 'id,text\n1,"a\n2,b\n',
    "line 3: the last row": "id,author,text\n1,a,x\n2,b",
    "two columns are named": "text,text\na,b",
    "share their id": "id,text\n" + "".join(f"1,m{row}\n" for row in range(30)),
    "has lost digits": "id,text\n1.23457E+17,a",
    "line 2: not valid JSON": '{"text": "a"}\n{"text": b}\n',
    "line 2: the JSON stops short": '{"text": "a"}\n{"text": "b',
    "JSON is nested over": "[" * 200_000,
    "XML is nested over": "<posts>" + "<a>" * MAX_NESTING,
    "declares entities": '<!DOCTYPE posts [<!ENTITY a "b">]><posts>&a;</posts>',
    "Parquet file is truncated": "PAR1 and no more",
    "not a readable workbook": b"\xd0\xcf\x11\xe0" + bytes(600),
    "HTML tags": "text\n" + "<b>" * (MAX_TAGS + 1),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_what_is_broken_is_refused_with_its_cause(cause, write, refusal):
    message = refusal(write(BROKEN[cause], "input"))
    assert cause in message and "input" in message


@pytest.mark.parametrize("layout", ["text\n{}", '{{"text": "{}"}}', '<posts><row Body="{}"/></posts>'])
def test_an_oversized_record_is_refused(layout, write, refusal):
    assert "limit of 16 MB" in refusal(write(layout.format("x" * (MAX_RECORD + 2**21)), "input"))


def test_json_nested_to_the_limit_is_read(write):
    depth = MAX_NESTING // 2
    assert read(write('{"text": "x", "replies": [' * depth + "]}" * depth, "deep.json")).height == depth


def test_wrong_arguments(samples, refusal, tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "holds no files" in refusal(tmp_path)
    assert "not one of" in refusal(samples / "forum.csv", format="word")
    assert "read as discourse" in refusal(samples / "reddit.jsonl", format="discourse")
    assert "cannot read a dict" in refusal({"text": "x"})

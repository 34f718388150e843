import csv
import io
import json
import random
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from ppl_models.reading import read, read_counted


@pytest.fixture(scope="module")
def forum(samples):
    return read(samples / "forum.csv")


@pytest.fixture(scope="module")
def cells(samples):
    return list(csv.reader(io.StringIO((samples / "forum.csv").read_text("utf-8"))))


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def test_the_message_table(forum):
    assert forum.columns == ["id", "parent_id", "thread_id", "author", "created", "title", "text", "score"]
    time = datetime(2024, 3, 15, 18, 45, tzinfo=UTC)
    assert forum.row(2) == ("103", "102", "101", "Zoë", time, None, "Rye or wheat?\nI have both.", 1)


SAVINGS = {
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "bom": lambda rows: saved(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: saved(rows, delimiter="\t").encode("utf-16"),
    "old line ends": lambda rows: saved(rows, delimiter="\t").replace("\r\n", "\n").replace("\n", "\r"),
    "title": lambda rows: saved([["Comments, by date"], [], *rows], delimiter=";"),
    "separator line": lambda rows: "sep=;\n" + saved(rows, delimiter=";"),
    "empty rows": lambda rows: saved([rows[0], [], *rows[1:], [""] * 8, []]),
    "index": lambda rows: saved([[index - 1 if index else "", *row] for index, row in enumerate(rows)]),
    "totals": lambda rows: saved([*rows, ["Total", *[""] * 6, "1514"]]),
    "joined files": lambda rows: saved([*rows[:3], rows[0], *rows[3:]]),
    "other names": lambda rows: saved(
        [["Comment ID", "parentId", "THREAD", "User", "Date", "Subject", "Body", "score"], *rows[1:]]
    ),
    "decimal parents": lambda rows: saved(
        [rows[0], *([r[0], r[1] and r[1] + ".0", *r[2:]] for r in rows[1:])]
    ),
    "R": lambda rows: saved([[cell or "NA" for cell in row] for row in rows]),
    "decomposed accents": lambda rows: saved(rows).replace("ë", "e\u0308").replace("é", "e\u0301"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_reads_the_same_however_it_was_saved(saving, cells, forum, write):
    assert read(write(SAVINGS[saving](cells))).equals(forum)


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(
            path, orient=orient, date_format="iso", indent=1
        )
        for orient in ("records", "columns", "split", "index", "table")
    },
}


@pytest.mark.parametrize("ending", WRITERS)
def test_what_pandas_writes(ending, samples, forum, tmp_path):
    WRITERS[ending](pd.read_csv(samples / "forum.csv", parse_dates=["created"]), tmp_path / f"forum.{ending}")
    assert read(tmp_path / f"forum.{ending}").equals(forum)


def test_frames(samples, forum):
    frame = pd.read_csv(samples / "forum.csv", parse_dates=["created"])
    zoned = frame.assign(created=frame["created"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for source in (
        frame,
        frame.set_index("id"),
        frame.convert_dtypes(),
        zoned,
        pl.scan_csv(samples / "forum.csv"),
    ):
        assert read(source).equals(forum)
    assert read(forum.clear()).schema == forum.schema


def test_only_text_is_required(write):
    messages = read(write("text\nOne, two\nThree\n"))
    assert messages.select("thread_id", "text").rows() == [("row-1", "One, two"), ("row-2", "Three")]


def test_ids_stay_text_and_a_column_may_come_late(write):
    lines = [f'{{"id": "n{i}", "text": "x"}}' for i in range(20_001)]
    lines += ['{"id": 1e5, "text": "a"}', '{"id": "007", "parent_id": 1e5, "text": "b", "votes": 2}']
    last = read(write("\n".join(lines), "forum.jsonl")).row(-1, named=True)
    assert (last["id"], last["parent_id"], last["votes"]) == ("007", "1e5", 2)


@pytest.mark.parametrize("half", [rb"\ud83d", b"\xf0\x9f", b"\xed\xa0\xbd"])
def test_half_an_emoji_keeps_its_message(half, write):
    messages, counts = read_counted(write(b'{"id": 1, "text": "nice %s"}' % half, "forum.jsonl"))
    assert messages["text"].to_list() == ["nice \ufffd"] and counts == {"broken_characters": 1}


def test_tabs_without_quoting(write):
    assert read(write('id\ttext\n1\t"Hi," she said\n2\t"Open\n'))["text"].to_list() == [
        '"Hi," she said',
        '"Open',
    ]


def test_chosen_columns(write, refusal):
    path = write("Nr;Bezug;Wer;Beitrag;text\n1;;a;Frage;x\n2;1;b;Antwort;y\n")
    messages = read(path, columns={"parent_id": "bezug", "author": "Wer", "text": "Beitrag"})
    assert messages.select("parent_id", "author", "text", "source_text").row(1) == ("1", "b", "Antwort", "y")
    assert "no column 'Autor'" in refusal(path, columns={"author": "Autor"})
    assert "not a field" in refusal(path, columns={"Beitrag": "text"})


def test_a_field_that_was_left_out_stays_out():
    messages = read(pl.DataFrame({"text": ["a"], "date": ["yesterday"]}), columns={"created": None})
    assert read(messages).equals(messages)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["0,5", "−2"], [0.5, -2.0]),
        (["1 500", "NA"], [1500, None]),
        (["TRUE", "false"], [True, False]),
        (["007", "8"], ["007", "8"]),
        (["1.500", "12"], ["1.500", "12"]),
    ],
)
def test_other_columns_are_numbers_where_that_is_certain(values, expected, write):
    assert read(write(saved([["text", "x"], *(["t", value] for value in values)])))["x"].to_list() == expected


TREE = {"P1": None, "P2": None, "a": "P1", "b": "a", "c": "P2"}
FLAT = TREE | {"b": "P1"}


@pytest.mark.parametrize(
    ("posts", "comments", "expected"),
    [
        ("id,text\n1,P1\n2,P2", "id,post_id,parent_id,text\n1,1,,a\n2,1,1,b\n3,2,,c", TREE),
        ("id,text\n1,P1\n2,P2", "id,post_id,parent_id,text\n1,1,0,a\n3,1,1,b\n2,2,0,c", TREE),
        ("id,text\n1,P1\n2,P2", "id,thread_id,parent_id,text\n1,1,,a\n2,1,1,b\n3,2,,c", TREE),
        ("post_id,body\n1,P1\n2,P2", "post_id,comment_body\n1,a\n1,b\n2,c", FLAT),
        ("thread_id,text\n1,P1\n2,P2", "thread_id,text\n1,a\n1,b\n2,c", FLAT),
        (
            "id,selftext\nx,P1\ny,P2",
            "id,link_id,parent_id,body\ny,t3_x,t3_x,a\nk,t3_x,t1_y,b\nl,t3_y,t3_y,c",
            TREE,
        ),
        ("id,text\np,P1\nq,P2", "id,parent_id,text\nk,p,a\nl,k,b\nm,q,c", TREE),
    ],
)
def test_posts_and_comments_in_two_tables(posts, comments, expected, write, answered):
    paths = [write(posts, "posts.csv"), write(comments, "comments.csv")]
    assert answered(read(paths)) == answered(read(*reversed(paths))) == expected


def test_comments_alone_hang_from_placeholders(write, answered):
    messages = read(write("id,post_id,text\n1,1,a\n2,1,b\n3,2,c", "comments.csv"))
    assert answered(messages) == {"a": "", "b": "", "c": "", "": None} and messages.height == 5


def test_files_that_each_count_from_one(write, answered):
    first, second = (
        write("id,parent,text\n1,,P1\n2,1,a", "1.csv"),
        write("id,parent,text\n1,,P2\n2,1,c", "2.csv"),
    )
    assert answered(read(first, second)) == {"P1": None, "a": "P1", "P2": None, "c": "P2"}
    assert read_counted(first, write(first.read_bytes(), "copy.csv"))[1] == {"duplicates": 2}


def test_a_post_repeated_beside_each_comment(write, answered):
    rows = (
        "post_id,title,selftext,author,comment_body,comment_author\n1,T,P1,p,a,x\n1,T,P1,p,b,y\n2,U,P2,q,c,z"
    )
    messages = read(write(rows))
    assert answered(messages) == FLAT and "".join(messages["author"]) == "pqxyz"


def test_a_workbook_with_a_sheet_for_each(tmp_path, answered):
    with pd.ExcelWriter(tmp_path / "forum.xlsx") as book:
        pd.DataFrame({"note": ["made by hand"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"id": [1, 2], "text": ["P1", "P2"]}).to_excel(book, sheet_name="Posts")
        pd.DataFrame({"post_id": [1, 1, 2], "text": ["a", "b", "c"]}).to_excel(book, sheet_name="Comments")
    messages, counts = read_counted(tmp_path / "forum.xlsx")
    assert answered(messages) == FLAT and counts["skipped_files"] == 1


NESTED = [
    {"id": 1, "body": "P1", "comments": [{"id": 1, "text": "a", "replies": [{"id": 2, "text": "b"}]}]},
    {"id": 2, "body": "P2", "comments": [{"text": "c"}]},
]
LISTS = {
    "posts": [{"id": 1, "text": "P1"}, {"id": 2, "text": "P2"}],
    "comments": [{"id": i, "postId": p, "body": t} for i, p, t in [(1, 1, "a"), (2, 1, "b"), (3, 2, "c")]],
    "users": [{"id": 1, "name": "Ann"}],
}
THREADS = [
    {"thread_id": 1, "title": "T", "messages": [{"text": "P1"}, {"text": "a"}, {"text": "b"}]},
    {"thread_id": 2, "title": "U", "messages": [{"text": "P2"}, {"text": "c"}]},
]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (NESTED, TREE),
        ({"message": "OK", "data": NESTED}, TREE),
        ({"data": {"items": NESTED}}, TREE),
        (NESTED[1], {"P2": None, "c": "P2"}),
        ({"post": {"id": 2, "text": "P2"}, "comments": [{"text": "c"}]}, {"P2": None, "c": "P2"}),
        ({"p": {"text": "P2"}, "k": {"text": "c", "parent": "p"}}, {"P2": None, "c": "P2"}),
        (LISTS, FLAT),
        (THREADS, FLAT),
    ],
)
def test_shapes_of_json(document, expected, write, answered):
    assert answered(read(write(json.dumps(document), "forum.json"))) == expected


def test_private_fields_are_dropped_and_addresses_get_pseudonyms(write):
    rows = [
        {"user": {"name": "Ann", "email": "ann@example.org"}, "text": "Ask bo@example.org", "zip": "x"},
        {"user": {"email": "Bo@example.org"}, "text": "b", "clientIP": "?", "origin": "192.0.2.7"},
        {"user": {"name": "bo@example.org"}, "text": "c"},
        {"user": {"name": "Cy <cy@example.org>"}, "text": "d"},
    ]
    messages = read(write(json.dumps(rows), "forum.json"))
    assert messages.columns[7:] == ["zip"] and "example.org" not in messages.write_csv()
    ann, bo, bo_again, cy = messages["author"]
    assert (ann, cy) == ("Ann", "Cy") and bo == bo_again and bo.startswith("user-")


APIS = {
    "mongo": [
        {"_id": {"$oid": "p"}, "text": "a", "author": "ann", "createdAt": {"$date": {"$numberLong": "9"}}},
        {"_id": {"$oid": "k"}, "text": "b c", "author": "bo", "parentId": {"$oid": "p"}},
    ],
    "telegram": [
        {"id": 1, "from": "ann", "text": "a"},
        {"id": 2, "from": "bo", "reply_to_message_id": 1, "text": ["b ", {"type": "bold", "text": "c"}]},
    ],
    "wordpress": [
        {"id": 1, "post": 5, "parent": 0, "author": 0, "author_name": "ann", "content": {"rendered": "a"}},
        {"id": 2, "post": 5, "parent": 1, "author": 0, "author_name": "bo", "content": {"rendered": "b c"}},
    ],
    "praw": [
        {"name": "t1_k", "parent_id": "t3_p", "link_id": "t3_p", "author": "ann", "body": "a"},
        {"name": "t1_l", "parent_id": "t1_k", "link_id": "t3_p", "author": "bo", "body": "b c"},
    ],
}


@pytest.mark.parametrize("api", APIS)
def test_records_as_apis_return_them(api, write, answered):
    messages = read(write(json.dumps(APIS[api]), "forum.json"))
    assert answered(messages)["b c"] == "a" and messages["author"].to_list()[:2] == ["ann", "bo"]
    assert messages["parent_id"].null_count() == 1
    assert messages.height == 2 + (api in ("wordpress", "praw"))


def test_addresses_in_ids_and_among_other_values_are_hidden(write, answered):
    rows = (
        "id,in_reply_to,note,text\n<1.ann@x.org>,,from 192.0.2.7 today,a\n2@x.org,1.ann@x.org,cc bo@x.cloud,b"
    )
    messages = read(write(rows))
    assert answered(messages) == {"a": None, "b": "a"}
    assert "@" not in messages.write_csv() and messages["note"].to_list() == ["from  today", "cc "]


def test_a_dump_saved_as_a_table_is_still_reddit(write, answered):
    path = write("id,link_id,parent_id,body\nk,t3_p,t3_p,a\nl,t3_p,t1_k,b")
    assert answered(read(path, format="reddit")) == {"": None, "a": "", "b": "a"}


@pytest.mark.parametrize("ending", WRITERS)
def test_shuffled_rows_give_the_same_and_a_cut_file_is_refused(ending, samples, forum, tmp_path, refusal):
    path = tmp_path / f"forum.{ending}"
    frame = pd.read_csv(samples / "forum.csv", parse_dates=["created"])
    for seed in range(3):
        WRITERS[ending](frame.sample(frac=1, random_state=seed), path)
        assert read(path).sort("id").equals(forum)
    content = path.read_bytes()
    for end in random.Random(0).sample(range(len(content) - 1), 8):
        path.write_bytes(content[:end])
        if ending != "jsonl" or b"\n" not in content[end - 1 : end + 1]:
            assert path.name in refusal(path)


def test_lists_in_a_pandas_frame_stay_lists_of_labels():
    frame = pd.DataFrame({"text": ["a", "b", "c"], "tags": [["rye", "wheat"], [], None]})
    assert read(frame)["tags"].to_list() == ["rye, wheat", "", None]


def test_addresses_leave_lists_and_categories_too():
    note = pl.Series(["ask ann@example.org"], dtype=pl.Categorical)
    frame = pl.DataFrame({"text": ["a"], "cc": [["Ann <ann@example.org>"]], "note": note})
    assert read(frame).select("cc", "note").row(0) == (["Ann "], "ask ")


@pytest.mark.parametrize(
    "header", ["Comments,User IDs,Timestamps", "body,comment_owner_login,comment_posted_time"]
)
def test_names_that_are_like_the_usual_ones(header, write):
    messages = read(write(f"edit_time,{header},watch_time\n1710408999,Dark rye,ann,1710408600.0,12"))
    assert messages.select("text", "author", pl.col("created").dt.minute()).row(0) == ("Dark rye", "ann", 30)


def test_a_number_of_comments_is_not_their_text(write):
    assert read(write("id,title,comments,users\na,Rye,12,3")).select("text", "comments", "users").row(0) == (
        "",
        12,
        3,
    )


def test_youtubes_ids_name_their_parents(write, answered):
    rows = "video_id,comment_id,text\nv,UgxA,a\nv,UgxA.b,b"
    assert answered(read(write(rows))) == {"": None, "a": "", "b": "a"}


def test_ids_in_outline_name_their_parents(write, answered):
    path = write("thread_id,id,text\nx,1,a\nx,1_1,b\nx,1_1_1,c")
    assert answered(read(path)) == {"a": None, "b": "a", "c": "b"}
    assert answered(read(path, columns={"parent_id": None}))["c"] == "a"
    assert read(write("id,text\n12_34,a\n12_35,b"))["parent_id"].count() == 0


def test_a_word_for_no_text_is_no_text(write):
    messages, counts = read_counted(
        write("id,title,selftext\na,Rye,nan\nb,[deleted by user],NA\nc,Nan bread,a nan")
    )
    assert messages.select("title", "text").rows() == [("Rye", ""), (None, ""), ("Nan bread", "a nan")]
    assert counts == {"placeholder_texts": 3}


def test_each_message_can_record_its_source(samples, write, tmp_path, refusal):
    post, *comments = (samples / "reddit.jsonl").read_text("utf-8").splitlines()
    paths = [
        write(post, "rye/RS.jsonl"),
        write(comments[2], "tea/RC.jsonl"),
        write("text\na", "tea/more.csv"),
    ]

    def sources(*given):
        return dict(read(*given, source_column="forum").select("id", "forum").rows())

    assert sources(paths[:2]) == {"p1": "rye/RS.jsonl", "c3": "tea/RC.jsonl", "p2": "tea/RC.jsonl"}
    by_folder = {"p1": "rye", "c3": "tea", "row-3": "tea", "p2": "tea"}
    assert sources(tmp_path / "rye", tmp_path / "tea") == sources(tmp_path) == by_folder
    assert sources(paths[2], pl.DataFrame({"text": ["b"]})) == {"row-1": "frame 1", "row-2": "more.csv"}
    assert "Choose another name" in refusal(paths, source_column="score")

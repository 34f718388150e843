"""What a reading says of itself, and the results that it refuses."""

import polars as pl
import pytest

from ppl_models.reading import read, read_counted, read_explained


def test_the_account_names_the_columns_and_the_counts(write):
    path = write("comment_id,reply_to,User,body,stars\n1,,ann,a,3\n2,1,[deleted],b,4")
    assert " ".join(str(read_explained(path)).split()) == (
        f"Read {path} as csv: id=comment_id, parent_id=reply_to, author=User, text=body; no column for thread_id, "
        "created, title. Found 1 thread, 1 reply and 1 author, without dates. Other columns: stars. "
        "Repaired or left out: deleted_authors=1."
    )


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("id,under,text\nk7,,a\nm2,k7,b", "parent_id=under"),
        ("id,in_response,text\n1,0,a\n2,1,b", "parent_id=in_response"),
        ("id,mutter,text\n1,,a\n2,1,b\n3,2,c", "parent_id=mutter"),
        ("key,under,text\nk7,,a\nm2,k7,b", "id=key,parent_id=under"),
    ],
)
def test_an_unused_column_of_parents_is_refused(rows, option, write, refusal, answered):
    path = write(rows)
    assert f"Pass --columns {option} " in refusal(path)
    assert answered(read(path, columns=dict(pair.split("=") for pair in option.split(","))))["b"] == "a"
    assert read(read(path, columns={"parent_id": None}))["parent_id"].count() == 0


@pytest.mark.parametrize("column", ["likes", "reply_count", "answer"])
def test_small_counts_are_not_taken_for_parents(column, write):
    rows = "".join(f"{row},{row % 4 or ''},t\n" for row in range(4, 40))
    assert read(write(f"id,{column},text\n1,,t\n2,,t\n3,,t\n{rows}")).height == 39


def test_a_second_column_of_threads_is_no_column_of_parents(write):
    assert read(write("id,link_id,submission,text\np,,,a\nk,t3_p,p,b"))["parent_id"].to_list() == [None, "p"]


def test_parents_that_are_authors_are_refused(write, refusal):
    assert "column 'reply_to' names authors" in refusal(write("id,user,reply_to,text\n1,ann,,a\n2,bo,ann,b"))


def test_different_texts_under_one_id_are_refused(write, refusal):
    path = write("page,comment_id,text\nx,1,Which flour?\nx,2,Dark rye.\ny,1,Green tea\ny,2,Boil it less")
    message = refusal(path)
    assert "column 'comment_id'" in message and "--columns thread_id=page" in message
    assert read(path, columns={"thread_id": "page"}).height == 4


def test_an_edit_is_a_duplicate_and_a_rare_slip_keeps_both_messages():
    rows = [(str(row), "ann", "Dark rye") for row in range(200)] + [
        ("1", "ann", "Dark rye!"),
        ("2", "bo", "Tea"),
    ]
    messages, counts = read_counted(pl.DataFrame(rows, ["id", "author", "text"], orient="row"))
    assert counts == {"duplicates": 1, "duplicates_with_other_text": 1, "ids_renamed": 1}
    assert messages["text"][-1] == "Tea" and messages["id"].is_unique().all()

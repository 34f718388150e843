"""Each platform's exports, in the variants that its exporters write. All hold the same short conversation."""

import csv
import io
import json
import shutil

import pandas as pd
import polars as pl
import pytest

from ppl_models.reading import read, read_counted, read_explained
from ppl_models.reading.descriptions import own_platform, platforms

TEXTS = ASK, ANSWER, THANKS = "Which flour?", "Dark rye.", "Thanks."
CHAIN = {ASK: None, ANSWER: ASK, THANKS: ANSWER}
FLAT = CHAIN | {THANKS: ASK}
NAMES = ["ann", "bo", "cy"]
TIME, EPOCH = "2024-03-14T09:30:00Z", 1710408600
SECRET = "Between us."
URL = "https://www.reddit.com/r/bread/comments/abc12/rye/"


def lines(*records):
    return "\n".join(map(json.dumps, records))


def table(*records):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for record in records for name in record}))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def each(record):
    """A record for each message, from its number, its parent's number, its author and its text."""
    return [record(str(n + 1), str(n) if n else None, NAMES[n], TEXTS[n]) for n in range(3)]


def discord(messages, **channel):
    channel = {"id": "77", "type": "GuildTextChat", "name": "bread"} | channel
    return {"guild": {"id": "7"}, "channel": channel, "messages": messages}


def said(number, name, text, kind="Default", **fields):
    author = {"id": f"9{name}", "name": name, "isBot": False}
    return {"id": number, "type": kind, "timestamp": TIME, "content": text, "author": author, **fields}


def chat(messages, kind="public_supergroup", number=42):
    return {"name": f"chat {number}", "type": kind, "id": number, "messages": messages}


def telegram(number, parent, name, text):
    dates = {"date": "2024-03-14T12:30:00", "date_unixtime": str(EPOCH)}
    spans = [text[:2], {"type": "bold", "text": text[2:]}]
    links = {"reply_to_message_id": int(parent)} if parent else {}
    return (
        {"id": int(number), "type": "message", "from": name, "from_id": f"user{name}", "text": spans}
        | dates
        | links
    )


def tweet(number, parent, name, text):
    links = {"referenced_tweets": [{"type": "quoted", "id": "9"}, {"type": "replied_to", "id": parent}]}
    fields = {"id": number, "conversation_id": "1", "author_id": f"9{name}", "created_at": TIME}
    return fields | {"text": "@ann @bo " * bool(parent) + text} | (links if parent else {})


def old_tweet(number, parent, name, text):
    fields = {"id_str": number, "in_reply_to_status_id_str": parent, "user": {"screen_name": name}}
    whole = {"text": text[:3] + "…", "extended_tweet": {"full_text": text}}
    return fields | whole | {"created_at": "Thu Mar 14 09:30:00 +0000 2024"}


def status(number, parent, name, text, visibility="public"):
    mention = '<span class="h-card"><a href="/@ann">@<span>ann</span></a></span> ' * bool(parent)
    fields = {"id": number, "in_reply_to_id": parent, "created_at": TIME, "visibility": visibility}
    return fields | {"content": f"<p>{mention}{text}</p>", "account": {"acct": name}}


def note(number, parent, name, text, to="https://www.w3.org/ns/activitystreams#Public"):
    fields = {
        "id": number,
        "inReplyTo": parent,
        "attributedTo": name,
        "published": TIME,
        "to": [to],
        "cc": [],
    }
    return {"type": "Create", "object": fields | {"content": f"<p>{text}</p>"}}


def skeet(number, parent, name, text):
    uri = "at://did:plc:{}/app.bsky.feed.post/{}".format
    links = parent and {
        "root": {"uri": uri("ann", 1)},
        "parent": {"uri": uri(NAMES[int(parent) - 1], parent)},
    }
    record = {"text": text, "createdAt": TIME} | ({"reply": links} if links else {})
    return {"uri": uri(name, number), "author": {"did": f"did:plc:{name}", "handle": name}, "record": record}


def youtube(identifier, name, text, **fields):
    snippet = {"textDisplay": f"<b>{text}</b>", "authorDisplayName": name, "publishedAt": TIME}
    return {"kind": "youtube#comment", "id": identifier, "snippet": snippet | fields}


def github(number, name, text, repository="ann/bread", **fields):
    api = f"https://api.github.com/repos/{repository}/issues"
    common = {"body": text, "user": {"login": name}, "created_at": TIME, "author_association": "NONE"}
    place = {"number": 1, "url": f"{api}/1"} if "title" in fields else {"issue_url": f"{api}/1"}
    return {"id": number} | place | common | fields


def lemmy_view(name, **parts):
    return {"creator": {"id": NAMES.index(name), "name": name}, "community": {"name": "bread"}, **parts}


DISCORD = each(
    lambda n, p, name, text: said(n, name, text, "Reply" if p else "Default", reference={"messageId": p})
)
USERS = [{"id": f"9{name}", "username": name, "created_at": "2010-01-01"} for name in NAMES]
TWEETS, SKEETS = each(tweet), each(skeet)
TOP = youtube("UgA", "ann", ASK)
BELOW = [youtube(f"UgA.{n}", NAMES[n], TEXTS[n], parentId="UgA") for n in (1, 2)]
DOWNLOADED = each(
    lambda n, p, name, text: (
        {"cid": f"A.{n}" if p else "A", "text": text, "author": name, "votes": "1.2K"}
        | {"time": "vor 2 Tagen", "time_parsed": EPOCH}
    )
)
POST = {"id": 1, "name": "Rye", "body": ASK, "creator_id": 0, "published": TIME, "ap_id": "x"}
COMMENTS = [
    lemmy_view(
        name, post=POST, comment={"id": n, "path": path, "post_id": 1, "content": TEXTS[n], "creator_id": n}
    )
    for n, name, path in [(1, "bo", "0.1"), (2, "cy", "0.1.2")]
]
EXPORTS = {
    "discord": {"a.json": discord([*DISCORD, said("4", "dee", "Pinned a message.", "ChannelPinnedMessage")])},
    "discord in parts": {"a.json": discord(DISCORD[:1]), "a [part 2].json": discord(DISCORD[1:])},
    "discord forum": {
        "a.json": discord(
            [DISCORD[0], said("2", "bo", "<@12>Dark rye."), DISCORD[2]], id="1", type="GuildPublicThread"
        )
    },
    "telegram": {
        "result.json": chat(each(telegram), "private_supergroup"),
        "files/list.csv": "text\nAttached",
    },
    "telegram account": {"result.json": {"about": "", "left_chats": {"list": [chat(each(telegram))]}}},
    "twitter pages": {"a.jsonl": lines(*({"data": [one], "includes": {"users": USERS}} for one in TWEETS))},
    "twitter includes": {
        "a.json": {
            "data": TWEETS[1:],
            "includes": {"users": USERS, "tweets": [TWEETS[0], tweet("9", None, "x", "No")]},
        }
    },
    "twitter 1.1": {
        "a.json": {
            "statuses": [*each(old_tweet), old_tweet("4", None, "x", "RT") | {"retweeted_status": {"id": 1}}]
        }
    },
    "twitter table": {
        "a.csv": table(
            *each(
                lambda n, p, name, text: (
                    {"id": n, "referenced_tweets.replied_to.id": p, "author.username": name}
                    | {"created_at": TIME, "text": text}
                )
            )
        )
    },
    "twitter table of lists": {"a.csv": table(*(one | {"username": one["author_id"][1:]} for one in TWEETS))},
    "twitter snscrape": {
        "a.jsonl": lines(
            *each(
                lambda n, p, name, text: (
                    {"id": n, "inReplyToTweetId": p, "conversationId": 1, "date": TIME}
                    | {"rawContent": text, "user": {"username": name}}
                )
            )
        )
    },
    "mastodon": {
        "status.json": each(status)[1],
        "context.json": {"ancestors": each(status)[:1], "descendants": each(status)[2:]},
    },
    "mastodon boost": {
        "a.json": [status("9", None, "x", "") | {"reblog": each(status)[0]}, *each(status)[1:]]
    },
    "mastodon table": {"a.csv": pd.json_normalize(each(status)).to_csv()},
    "mastodon archive": {
        "outbox.json": {"orderedItems": each(note)},
        "actor.json": {"id": "a", "content": "Me"},
    },
    "bluesky thread": {
        "a.json": {
            "thread": {"post": SKEETS[1], "parent": {"post": SKEETS[0]}, "replies": [{"post": SKEETS[2]}]}
        }
    },
    "bluesky feed": {
        "a.json": {"feed": [{"post": SKEETS[2], "reply": {"root": SKEETS[0]}}, {"post": SKEETS[1]}]}
    },
    "bluesky table": {"a.csv": pd.json_normalize(SKEETS).to_csv()},
    "lemmy": {
        "posts.json": {"posts": [lemmy_view("ann", post=POST)]},
        "comments.json": {"comments": COMMENTS},
    },
    "redditextractor 2": {
        "a.csv": table(
            *(
                {
                    "id": n,
                    "structure": path,
                    "post_date": TIME,
                    "comm_date": TIME,
                    "author": "ann",
                    "user": NAMES[n],
                }
                | {"comment": TEXTS[n], "title": "Rye", "post_text": ASK, "URL": URL + "?ref=search_posts"}
                for n, path in [(1, "1"), (2, "1_1")]
            )
        )
    },
    "redditextractor": {
        "threads.csv": table(
            {"url": URL, "author": "ann", "timestamp": EPOCH, "title": "Rye", "text": ASK, "comments": 2}
        ),
        "comments.csv": table(
            *(
                {"url": URL, "author": NAMES[n], "comment": TEXTS[n], "comment_id": path}
                for n, path in [(1, "1"), (2, "1_1")]
            )
        ),
    },
    "yt-dlp": {
        "a.info.json": {
            "id": "v",
            "title": "Rye",
            "description": ASK,
            "uploader": "ann",
            "upload_date": "20240314",
        }
        | {
            "extractor": "youtube",
            "comments": [
                {"id": "A", "parent": "root", "author": "bo", "text": ANSWER, "timestamp": EPOCH},
                {"id": "A.b", "parent": "A", "author": "cy", "text": "@bo Thanks.", "timestamp": EPOCH},
            ],
        },
        "list.info.json": {
            "id": "PL",
            "title": "All",
            "_type": "playlist",
            "extractor": "tab",
            "uploader": "ann",
        },
    },
}
FLAT_EXPORTS = {
    "youtube": {"a.json": {"items": [{"snippet": {"topLevelComment": TOP}, "replies": {"comments": BELOW}}]}},
    "youtube pages": {"a.json": [{"items": [{"snippet": {"topLevelComment": TOP}}]}], "b.json": {"items": BELOW}},
    "youtube table": {"a.csv": pd.json_normalize([TOP, *BELOW]).to_csv()},
    "youtube-comment-downloader": {"a.json": lines(*DOWNLOADED)},
    "youtube-comment-downloader pretty": {"a.json": {"comments": DOWNLOADED}},
    "youtube-comment-downloader table": {"a.csv": table(*DOWNLOADED)},
    "github": {
        "issues.json": [github(5, "ann", ASK, title="Rye", comments=2)],
        "comments.json": [github(1, "bo", ANSWER), github(2, "cy", THANKS + "![image](https://x.example/a.png)")],
    },
    "github graphql": {
        "a.json": {"data": {"issues": {"nodes": [
            {"title": "Rye", "body": ASK, "author": {"login": "ann"}, "createdAt": TIME, "authorAssociation": "NONE"}
            | {"comments": {"edges": [{"node": {"body": TEXTS[n], "author": {"login": NAMES[n]}}} for n in (1, 2)]}}
        ]}}}
    },
}  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            (path := tmp_path / "export" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return tmp_path / "export"

    return folder


@pytest.mark.parametrize("name", EXPORTS | FLAT_EXPORTS)
def test_each_variant(name, folder, answered):
    reading = read_explained(folder((EXPORTS | FLAT_EXPORTS)[name]))
    messages = reading.messages
    assert answered(messages) == (CHAIN if name in EXPORTS else FLAT) and messages.height == 3
    assert dict(messages.select("text", "author").rows()) == dict(zip(TEXTS, NAMES))
    assert {table.format for table in reading.tables} == {name.split()[0]}
    assert messages["created"].min().date().isoformat() == "2024-03-14"
    assert read(messages).equals(messages)


def test_every_description_passes_the_checks_of_a_users():
    for platform in platforms().values():
        assert own_platform(platform.entries).kinds


TWITTER_ARCHIVE = "window.YTD.{}.part0 = {}".format
DIRECT = {
    "dmConversation": {
        "conversationId": "1-2",
        "messages": [{"welcomeMessageCreate": {"id": "5", "text": SECRET}}],
    }
}
PRIVATE = {
    "discord": {"a.json": discord([said("5", "x", SECRET)], type="DirectGroupTextChat")},
    "discord table": {
        "Direct Messages - x [1].csv": f"AuthorID,Author,Date,Content,Attachments\n1,x,{TIME},{SECRET},"
    },
    "discord account": {
        "c1/channel.json": {"id": "1", "type": "DM"},
        "c1/messages.csv": f"ID,Timestamp,Contents,Attachments\n5,{TIME},{SECRET},",
    },
    "telegram": {"result.json": chat([telegram("5", None, "x", SECRET)], "personal_chat")},
    "telegram account": {
        "result.json": {"chats": {"list": [chat([telegram("5", None, "x", SECRET)], "private_group")]}}
    },
    "twitter archive": {
        "data/direct-messages.js": TWITTER_ARCHIVE("direct_messages", json.dumps([DIRECT], indent=1))
    },
    "twitter": {"a.json": {"data": [{"id": "5", "text": SECRET, "dm_conversation_id": "1-2"}]}},
    "mastodon": {"a.json": [status("5", None, "x", SECRET, "direct")]},
    "mastodon table": {"a.csv": pd.json_normalize([status("5", None, "x", SECRET, "private")]).to_csv()},
    "mastodon archive": {
        "outbox.json": {"orderedItems": [note("5", None, "x", SECRET, "https://x.example/bo")]}
    },
    "bluesky": {
        "a.json": {
            "messages": [{"id": "5", "rev": "r", "text": SECRET, "sender": {"did": "d"}, "sentAt": TIME}]
        }
    },
    "lemmy": {
        "a.json": [
            {
                "private_message": {
                    "id": 5,
                    "creator_id": 1,
                    "recipient_id": 2,
                    "content": SECRET,
                    "ap_id": "x",
                }
            }
        ]
    },
    "discourse": {
        "a.json": {
            "id": 5,
            "archetype": "private_message",
            "post_stream": {"posts": [{"post_number": 1, "cooked": SECRET}]},
        }
    },
    "reddit": {
        "a.json": {
            "kind": "Listing",
            "data": {"children": [{"data": {"id": "5", "body": SECRET, "dest": "x"}}]},
        }
    },
    "reddit account": {
        "messages.csv": f"id,permalink,thread_id,date,ip,from,to,subject,body\n5,u,,{TIME},,a,b,s,{SECRET}"
    },
    "slackdump": {
        "a.json": {
            "channel_id": "D0123456789",
            "messages": [{"type": "message", "ts": f"{EPOCH}.000100", "text": SECRET}],
        }
    },
}


@pytest.mark.parametrize("name", PRIVATE)
def test_private_messages_are_read_only_when_asked_for(name, folder, write, refusal):
    export, public = folder(PRIVATE[name]), write("text\nFor all.")
    files = [path for path in export.rglob("*") if path.is_file() and path.stem != "channel"]
    for sources in ([export], files):
        assert "--private" in refusal(sources)
        messages, counts = read_counted(public, *sources)
        assert messages["text"].to_list() == ["For all."] and counts["private_messages"] == 1
    assert SECRET in read(export, private=True)["text"]


def test_a_twitter_archive(folder, answered):
    tweets = json.dumps([{"tweet": one} for one in each(old_tweet)], indent=1)
    files = {"data/tweets.js": TWITTER_ARCHIVE("tweets", tweets), "assets/main.js": "text,\nvar a = '"}
    export = folder(files | PRIVATE["twitter archive"])
    assert answered(read(shutil.make_archive(export, "zip", export))) == CHAIN


def test_chats_number_their_own_messages_and_namesakes_stay_apart(folder):
    other = [telegram("1", None, "ann", "Tea?") | {"from_id": "user9"}, telegram("2", "1", "bo", "Green.")]
    messages = read(
        folder({"result.json": {"chats": {"list": [chat(each(telegram)), chat(other, number=43)]}}})
    )
    assert messages["parent_id"].to_list() == [None, "42/1", "42/2", None, "43/1"]
    assert messages["author"].to_list() == ["ann (userann)", "bo", "cy", "ann (user9)", "bo"]
    assert messages["created"][0].hour == 9


def test_two_repositories_issues_stay_apart(folder, answered):
    issues = [github(5, "ann", ASK, title="Rye"), github(6, "ann", "Tea?", "ann/tea", title="Tea")]
    comments = [github(1, "bo", ANSWER), github(2, "ghost", "Green.", "ann/tea")]
    messages = read(folder({"issues.json": issues, "comments.json": comments}))
    assert answered(messages) == {ASK: None, ANSWER: ASK, "Tea?": None, "Green.": "Tea?"}
    assert set(messages["author"]) == {"ann", "bo", None}


def test_two_stack_exchange_sites_have_their_own_users(folder):
    row = '<row Id="{}" PostTypeId="1" OwnerUserId="{}" Body="a"/>'.format
    export = folder(
        {f"{site}/Posts.xml": f"<posts>{row(1, 5)}{row(2, -1)}</posts>" for site in ("law", "tea")}
    )
    assert read(export)["author"].to_list() == ["law/5", None, "tea/5", None]
    assert read(export / "law")["author"].to_list() == ["5", None]


def test_disqus_guests_are_unknown(samples, write):
    text = (samples / "disqus.xml").read_text("utf-8").replace("Zoë", "Guest")
    assert read(write(text, "disqus.xml"))["author"][2] is None


def test_reddits_morechildren(folder, answered):
    comment = {"id": "k", "parent_id": "t1_j", "link_id": "t3_p", "body": ANSWER}
    things = [
        {"kind": "t1", "data": comment},
        {"kind": "more", "data": {"count": 3, "id": "l", "children": ["l"]}},
    ]
    messages, counts = read_counted(folder({"a.json": {"json": {"errors": [], "data": {"things": things}}}}))
    assert answered(messages) == {ANSWER: "", "": None} and counts["replies_not_in_file"] == 3


def test_jetstream_keeps_posts_and_counts_other_events(folder, answered):
    def event(number, record, collection="app.bsky.feed.post"):
        commit = {"collection": collection, "rkey": str(number + 1), "record": record}
        return {"did": f"did:plc:{NAMES[number]}", "commit": commit}

    events = [
        *(event(n, post["record"]) for n, post in enumerate(SKEETS)),
        event(0, {"subject": {"uri": SKEETS[0]["uri"]}}, "app.bsky.feed.like"),
    ]
    messages, counts = read_counted(folder({"a.jsonl": lines(*events)}))
    assert answered(messages) == CHAIN and counts == {"skipped_records": 1}


def test_relative_dates_are_counted_and_votes_are_numbers(folder):
    old = [{name: value for name, value in one.items() if name != "time_parsed"} for one in DOWNLOADED]
    messages, counts = read_counted(folder({"a.jsonl": lines(*old)}))
    assert counts == {"unreadable_dates": 3} and messages["votes"].to_list() == [1200] * 3


def test_a_handle_on_another_server_is_no_mail_address(folder):
    assert (
        read(folder({"a.json": status("1", None, "ann@x.social", ASK)}))["author"].item() == "ann (x.social)"
    )


def test_a_platforms_table_keeps_the_users_columns_also_as_a_frame():
    frame = pl.DataFrame(
        {"url": URL, "comment": [ANSWER, THANKS], "comment_id": ["1", "1_1"], "mood": [0.5, 1.0]}
    )
    assert read(frame).select("parent_id", "mood").rows() == [("abc12", 0.5), ("abc12/1", 1.0), (None, None)]


def test_a_chosen_column_may_be_any_path(folder, refusal):
    export = folder(EXPORTS["discord"])
    assert read(export, columns={"author": "author.id"})["author"].to_list() == ["9ann", "9bo", "9cy"]
    assert "no column 'author.nick'" in refusal(export, columns={"author": "author.nick"})


OWN = """
inside = "antworten"
notice = "art = system"
id = "nr"
author = "wer.name"
text = "inhalt"
"""


def test_a_users_own_description(write, answered):
    below = [
        {
            "nr": 2,
            "inhalt": ANSWER,
            "antworten": [{"nr": 3, "inhalt": THANKS}, {"inhalt": "x", "art": "system"}],
        }
    ]
    path = write(
        json.dumps(
            {"seite": [{"nr": 1, "inhalt": ASK, "wer": {"name": "ann"}, "sterne": 4, "antworten": below}]}
        ),
        "a.json",
    )
    messages, counts = read_counted(path, format=write(OWN, "forum.toml"))
    assert answered(messages) == CHAIN and counts == {"skipped_records": 1}
    assert messages.select("author", "sterne").row(0) == ("ann", 4)
    description = {"id": "Pfad", "parent_id": r"Pfad ~ ^(.+)\.", "text": "Inhalt"}
    assert (
        answered(read(write(f"Pfad;Inhalt\n1;{ASK}\n1.1;{ANSWER}\n1.1.1;{THANKS}"), format=description))
        == CHAIN
    )
    xml = write(
        f'<f><m nr="1"><inhalt>{ASK}</inhalt></m><m nr="2" zu="1"><inhalt>{ANSWER}</inhalt></m></f>', "a.xml"
    )
    assert answered(read(xml, format={"id": "nr", "parent_id": "zu", "text": "inhalt"})) == {
        ASK: None,
        ANSWER: ASK,
    }


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ('txet = "a"', "'txet' is not a key"),
        ('id = "a"', "where the text lies"),
        ("text = 3", "wrong type"),
        ('text = "a ~ ("', "cannot read text"),
        ('text = "{a"', "cannot read text"),
        ("text = ", "cannot read the description"),
        ('text = "absent"', "holds no messages"),
    ],
)
def test_a_faulty_description_is_refused_with_its_cause(description, cause, write, refusal):
    assert cause in refusal(write('{"a": "b"}', "a.json"), format=write(description, "mine.toml"))

"""What a mail's sender wrote, without what they quoted or signed."""

import re
from collections import Counter

from ppl_models.reading.privacy import DOMAIN

# A bar marks a quote unless it opens a table's row, and a name before ">" does unless it is a program's prompt.
QUOTED = re.compile(
    r"[ \t]*(?:>|\|$|\| (?!.*[^\s|].*\|\s*$)|(?!(?:SQL|PS|MariaDB|MySQL|IDL|Prelude)>)[A-Z][A-Za-z]{1,11}> )"
)
NICKNAME = re.compile(r'>> "(\w{1,20})" == ')  # Supercite declares the name that it quotes with
HEADER_NAMES = "From|Von|De|Sent|Date|Gesendet|Envoyé|To|An|À|Cc|Subject|Betreff|Objet|Importance"
# One of these starts a copy of an earlier mail.
COPY = re.compile(
    r"^(?:(?:-{2,} ?(?i:original message|forwarded message|ursprüngliche nachricht) ?-*[ \t]*$\s*)"
    r"|(?:_{20,}\s*)?(?=\*?(?:From|Von|De) ?:.*\n(?:.*\n)?\*?(?:Sent|Date|Gesendet|Envoyé) ?:))"
    rf"(?:\*?(?:{HEADER_NAMES}) ?:.*\n?(?:[ \t]+[^\s>].*\n)*)*",
    re.MULTILINE,
)
# From one of these lines on, a mail is a signature, an attachment or a list's footer.
TAIL = re.compile(
    r"^(?:-- ?|-{2,} ?next part ?-*|Sent from my .{1,40}"
    r"|_{20,}(?=\s*(?:.*\n){0,3}.*(?i:mailing list|listinfo|unsubscribe|confidential|this e-?mail)))[ \t]*$",
    re.MULTILINE,
)
VERBS = r"wrote|writes|schrieb|a écrit|escribió|ha scritto|schreef|skrev|escreveu|пишет|написал\S*|写道"
ATTRIBUTION = re.compile(rf"(?:{VERBS}).{{0,150}}[:：]\s*$")
ATTRIBUTION_START = re.compile(r"\s*(?:On|Am|Le|El|Il|Op|Den|Em) .*\d")
NOTICE = re.compile(r"\[\[alternative .{1,20} deleted\]\]")
# Mailman's three disguises for an address.
DISGUISED = re.compile(
    r"[<(\[](?:mailto:)?[^\s<>()\[\]]+ (?:at|using) [\w-]+(?:\.[\w-]+)+[>)\]]|(?<!\S)\S+ @end\|ng \|rom \S+"
)
SPELT_OUT = re.compile(rf"(?<![\w.+-])([A-Za-z][\w.+-]*+) at (?!www\.){DOMAIN}\b(?![/(]|[:.]\w)")
# Before "at example.org", these speak of a site or a file, and are nobody's mailbox.
BEFORE_A_SITE = re.compile(
    r"(?i)[a-z]{4,}(?:ed|ing|able|ly|tion|ment)s?|looks?|found|is|are|be|was|it|them|me|us|here|there|one|up|out"
    r"|or|and|but|not|now|more|also|online|works?|lives?|see|sites?|pages?|docs|code|files?|errors?|fails?|crash"
    r"|repo|repository|server|mirror|package|source|project|account|people|folks|over|those|that|this|try"
)


def without_addresses(text: str) -> str:
    text = DISGUISED.sub("", text)
    if " at " not in text:
        return text
    return SPELT_OUT.sub(lambda match: match[0] if BEFORE_A_SITE.fullmatch(match[1]) else "", text)


def _without_copy(body: str, counts: Counter[str]) -> str:
    """An unmarked copy runs to the end of the mail, unless the sender wrote nothing above it."""
    if not (copy := COPY.search(body)):
        return body
    above, below = body[: copy.start()], body[copy.end() :]
    if QUOTED.match(below.lstrip("\n")) or not above.strip():
        return above + below
    counts["mail_copies_removed"] += 1
    return above


def own_words(body: str, counts: Counter[str] | None = None) -> str:
    counts = Counter() if counts is None else counts
    body = _without_copy(re.sub(r"(?m)^>From ", "From ", body.replace("\r\n", "\n")), counts)
    if tail := TAIL.search(body):
        body = body[: tail.start()]
        counts["mail_signatures_removed"] += 1
    nicknames = tuple(f"{name}>" for name in NICKNAME.findall(body))
    kept: list[str] = []
    quotes = False
    for line in body.split("\n"):
        if QUOTED.match(line) or (nicknames and line.lstrip().startswith(nicknames)):
            quotes = True
            _drop_attribution(kept)
        elif line.strip() or (kept and kept[-1]):
            kept.append(line.rstrip())
    counts["mail_quotes_removed"] += quotes
    if kept and ATTRIBUTION_START.match("\n".join(kept[-3:]).rstrip().rpartition("\n")[2]):
        _drop_attribution(kept)
    return without_addresses(NOTICE.sub("", "\n".join(kept))).strip()


def _drop_attribution(kept: list[str]) -> None:
    """Remove a closing "On Monday, Ann wrote:", which may be wrapped over two lines."""
    end = len(kept) - (not kept[-1]) if kept else 0
    if end and ATTRIBUTION.search(kept[end - 1][-300:]):
        wrapped = (
            end > 1 and not ATTRIBUTION_START.match(kept[end - 1]) and ATTRIBUTION_START.match(kept[end - 2])
        )
        del kept[end - 1 - bool(wrapped) :]

"""What a mail's sender wrote, without what they quoted or signed."""

import re

QUOTED = re.compile(r"[ \t]*(?:>|\| |\|$|[A-Za-z]{1,12}> )")
# From one of these lines on, a mail is a signature, a list's footer or an unmarked copy of an earlier mail.
TAIL = re.compile(
    r"^(?:-- ?|_{20,}|-{2,} ?(?i:original message|forwarded message|next part|ursprüngliche nachricht) ?-*"
    r"|Sent from my .{1,40}|\*?(?:From|Von|De) ?:.*\n(?:.*\n)?\*?(?:Sent|Date|Gesendet|Envoyé) ?:.*)[ \t]*$",
    re.MULTILINE,
)
VERBS = r"wrote|writes|schrieb|a écrit|escribió|ha scritto|schreef|skrev|escreveu|пишет|написал\S*|写道"
ATTRIBUTION = re.compile(rf"(?:{VERBS}).{{0,150}}[:：]\s*$")
ATTRIBUTION_START = re.compile(r"\s*(?:On|Am|Le|El|Il|Op|Den|Em) .*\d")
NOTICE = re.compile(r"\[\[alternative .{1,20} deleted\]\]")
# Mailman's three disguises for an address.
DISGUISED = re.compile(
    r"[<(\[](?:mailto:)?[^\s<>()\[\]]+ (?:at|using) [\w-]+(?:\.[\w-]+)+[>)\]]|(?<!\S)\S+ @end\|ng \|rom \S+"
    r"|(?<![\w.+-])[A-Za-z]++[._+\d][\w.+-]*+ at [\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b"
)


def without_addresses(text: str) -> str:
    return DISGUISED.sub("", text)


def own_words(body: str) -> str:
    body = re.sub(r"(?m)^>From ", "From ", body.replace("\r\n", "\n"))
    if tail := TAIL.search(body):
        body = body[: tail.start()]
    kept: list[str] = []
    for line in body.split("\n"):
        if QUOTED.match(line):
            _drop_attribution(kept)
        elif line.strip() or (kept and kept[-1]):
            kept.append(line.rstrip())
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

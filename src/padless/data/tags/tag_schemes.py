"""The ways of writing entity tags (BIO, IOB1, BIOES, BMES, BILOU), and the spans that they mark."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

BEGIN, INSIDE, END, SINGLE, OUTSIDE = "BIESO"
ROLES = {"B": BEGIN, "I": INSIDE, "M": INSIDE, "E": END, "L": END, "S": SINGLE, "U": SINGLE, "W": SINGLE}
FORMS = [
    re.compile(r"(?P<role>[BIMELSUW])[-_](?P<kind>\S+)", re.IGNORECASE | re.ASCII),
    re.compile(r"(?P<kind>\S+)[-_](?P<role>[BIMES])"),
    re.compile(r"(?P<role>[BIMES])(?P<kind>)"),
]
ONLY_KIND = "entity"  # of data whose tags name none


class Tag(NamedTuple):
    role: str
    kind: str


class Span(NamedTuple):
    kind: str
    first: int
    last: int


@lru_cache(1024)
def parse_tag(text: str) -> Tag | None:
    if text in ("O", "o", "0"):
        return Tag(OUTSIDE, "")
    for form in FORMS:
        if found := form.fullmatch(text):
            return Tag(ROLES[found["role"].upper()], found["kind"] or ONLY_KIND)
    return None


def is_tag(text: str) -> bool:
    return parse_tag(text) is not None


def spans_of(tags: Sequence[str], after_breaks: Container[int] = ()) -> list[Span]:
    """As in CoNLL's scorer, an I- that continues nothing starts an entity. So does one just after a break."""
    spans: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags):
        if tag == "O":  # nearly all are
            is_open = False
            continue
        role, kind = parse_tag(tag) or Tag(INSIDE, tag)  # some pretrained models' labels are bare kinds
        if role in (INSIDE, END) and is_open and spans[-1].kind == kind and place not in after_breaks:
            spans[-1] = spans[-1]._replace(last=place)
        elif role != OUTSIDE:
            spans.append(Span(kind, place, place))
        is_open = role in (BEGIN, INSIDE)
    return spans

"""A made-up corpus: dates and amounts as people write them, and their standard forms."""

import random
from datetime import date, timedelta

DATE_STYLES = (
    "{day} {d:%B %Y}",
    "{d:%B} {day}, {d:%Y}",
    "{d:%b} {nth} {d:%Y}",
    "{d:%A}, {nth} {d:%B %Y}",
    "the {nth} of {d:%B}, {d:%Y}",
    "{d:%d-%b-%Y}",
    "{d:%d.%m.%Y}",
    "{d:%a %b} {day} {d:%Y}",
)
CURRENCIES = {"USD": ("$", "dollars"), "EUR": ("€", "euros"), "GBP": ("£", "pounds")}


def demo_pairs(count: int, seed: int = 0) -> dict[str, str]:
    """`count` different texts, each with its standard form."""
    chance = random.Random(seed)
    pairs: dict[str, str] = {}
    while len(pairs) < count:
        text, standard = chance.choice((_date, _amount))(chance)
        pairs[chance.choice((text, text, text.lower()))] = standard
    return pairs


def _date(chance: random.Random) -> tuple[str, str]:
    d = date(1900, 1, 1) + timedelta(chance.randrange(200 * 365))
    ending = "th" if 10 < d.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(d.day % 10, "th")
    return chance.choice(DATE_STYLES).format(d=d, day=d.day, nth=f"{d.day}{ending}"), d.isoformat()


def _amount(chance: random.Random) -> tuple[str, str]:
    code, (sign, word) = chance.choice(list(CURRENCIES.items()))
    digits = chance.randrange(1, 10 ** chance.randint(2, 6))
    number, value = chance.choice(
        (
            (f"{digits:,}", digits),
            (f"{digits}", digits),
            (f"{digits / 100:,.2f}", digits / 100),
            (f"{digits % 1000 / 10:g}k", digits % 1000 * 100),
        )
    )
    return chance.choice((f"{sign}{number}", f"{number} {word}", f"{number} {code}")), f"{code} {value:.2f}"

"""Every key in a foreign model's settings is implemented, known to be harmless, or refused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec

from padless.errors import PadlessError

Json = dict[str, Any]
Read = TypeVar("Read", bound=msgspec.Struct)


@dataclass(frozen=True)
class Keys:
    """What a file may hold besides the keys that are implemented. A null is the same as no key."""

    harmless: Collection[str] = ()  # whatever their values; "*" stands for any letters
    only: Mapping[str, object] = field(default_factory=dict)  # not implemented, and idle at this value

    def plus(self, harmless: Collection[str] = (), only: Mapping[str, object] | None = None) -> "Keys":
        return Keys([*self.harmless, *harmless], {**self.only, **(only or {})})

    def read(self, theirs: Json, implemented: type[Read], where: str) -> Read:
        """The implemented keys, with their types and ranges checked."""
        given = {key: value for key, value in theirs.items() if value is not None}
        for key, value in given.items():
            if key not in implemented.__struct_encode_fields__:
                self._check(key, value, where)
        try:
            return msgspec.convert(given, implemented)
        except msgspec.ValidationError as error:
            raise PadlessError(f"{where} has a setting that padless cannot follow: {error}.") from None

    def _check(self, key: str, value: object, where: str) -> None:
        if key in self.only:
            idle = self.only[key]
            if value != idle and (value or idle):  # false, zero and empty all mean "off"
                raise unsupported(where, key, value)
        elif not any(fnmatchcase(key, pattern) for pattern in self.harmless):
            raise PadlessError(
                f"{where} has {key}={value!r:.60}, a setting that padless does not know. If it does not "
                "change the model's answers, delete it in a copy of the model's folder, and open that."
            )


def with_aliases(theirs: Json, aliases: Mapping[str, str]) -> Json:
    """Some keys have a second name, which wins in `transformers` if both are there."""
    renamed = {aliases[key]: value for key, value in theirs.items() if key in aliases and value is not None}
    return {key: value for key, value in theirs.items() if key not in aliases} | renamed


def unsupported(where: str, key: str, value: object) -> PadlessError:
    return PadlessError(
        f"{where} has {key}={value!r:.60}, which padless does not implement, so its answers would be wrong."
    )


def names(text: str) -> tuple[str, ...]:
    """A list of keys, written with spaces between them."""
    return tuple(text.split())

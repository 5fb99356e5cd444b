"""A model's files, in a folder or on the Hugging Face Hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from padless.checkpoint import damaged
from padless.errors import PadlessError
from padless.pretrained.hub import HubModel, Unreachable
from padless.pretrained.keys import Json, Keys, Read

Parsed = TypeVar("Parsed")


@dataclass
class Files:
    name: str
    folder: Path | None = None  # one of these two is given
    hub: HubModel | None = None

    def find(self, file: str) -> Path | None:
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise PadlessError(f"{self.name} names a file outside itself: {file}")
        if self.hub:
            return self.hub.find(file)
        return self.folder / file if self.folder and (self.folder / file).is_file() else None

    def need(self, *files: str) -> Path:
        """The first of these that can be had."""
        for file in files:
            try:
                if found := self.find(file):
                    return found
            except Unreachable:
                if self.hub and (cached := next(filter(None, map(self.hub.cached, files)), None)):
                    return cached
                raise
        raise PadlessError(f"{self.name} is not a whole model: it has no {' or '.join(files)}.")

    def may_lack(self, file: str) -> bool:
        """Whether a file that was not found may only never have been downloaded."""
        return self.hub is not None and self.hub.may_lack(file)

    def parse(self, file: str, kind: type[Parsed]) -> Parsed:
        """A JSON file that must be there."""
        path = self.need(file)
        try:
            # Python's JSON, which transformers writes, may hold Infinity.
            return msgspec.convert(json.loads(path.read_bytes()), kind)
        except (ValueError, msgspec.ValidationError) as error:
            raise damaged(f"{self.name}/{file}", error) from None

    def json(self, file: str) -> Json:
        """Empty if there is no such file."""
        return self.parse(file, Json) if self.find(file) else {}

    def read(self, file: str, keys: Keys, implemented: type[Read]) -> Read:
        return keys.read(self.json(file), implemented, f"{self.name}/{file}")

"""A model's files, in a folder or on the Hugging Face Hub."""

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from padless.core.checkpoint import damaged
from padless.core.errors import PadlessError


@dataclass
class Files:
    name: str
    folder: Path | None  # None for the Hub
    announced: bool = False

    def find(self, file: str) -> Path | None:
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise PadlessError(f"{self.name} names a file outside itself: {file}")
        if self.folder is None:
            return self._download(file)
        return self.folder / file if (self.folder / file).is_file() else None

    def need(self, *files: str) -> Path:
        """The first of these that there is."""
        if found := next(filter(None, map(self.find, files)), None):
            return found
        raise PadlessError(f"{self.name} is not a whole model: it has no {' or '.join(files)}.")

    def json(self, file: str, kind: type = dict) -> Any:
        """Empty if there is no such file."""
        path = self.find(file)
        try:
            # Python's JSON, which transformers writes, may hold Infinity.
            return kind() if path is None else msgspec.convert(json.loads(path.read_bytes()), kind)
        except (ValueError, msgspec.ValidationError) as error:
            raise damaged(f"{self.name}/{file}", error) from None

    def _download(self, file: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            if file not in self._listing:
                return None
            if isinstance(known := hub.try_to_load_from_cache(self.name, file), str):
                return Path(known)
            self._announce()
            return Path(hub.hf_hub_download(self.name, file))
        except (errors.HfHubHTTPError, errors.HFValidationError):
            raise PadlessError(
                f"{self.name} is neither a folder here nor a model that Hugging Face will serve. Check the "
                "name; a private or gated model needs HF_TOKEN."
            ) from None
        except Exception as error:  # each release of the client has its own errors for a dead network
            raise PadlessError(
                f"{self.name} is not a folder here, and Hugging Face could not be reached "
                f"({type(error).__name__})."
                " Check the network, or name a folder that holds the model."
            ) from None

    @cached_property
    def _listing(self) -> list[str]:
        """Kept on disk, so that with no network a file that was never fetched is not taken to be absent."""
        import huggingface_hub as hub
        from huggingface_hub.utils import validate_repo_id

        validate_repo_id(self.name)
        kept = hub.cached_assets_path("padless", "files") / self.name.replace("/", "--")
        if kept.is_file() and kept.read_text("utf-8").endswith("\n\n"):
            return kept.read_text("utf-8").splitlines()
        names = hub.list_repo_files(self.name)
        kept.write_text("\n".join([*names, "\n"]), "utf-8")  # the empty line shows that it is whole
        return names

    def _announce(self) -> None:
        if not self.announced:
            print(f"Downloading {self.name} from Hugging Face", file=sys.stderr)
            self.announced = True

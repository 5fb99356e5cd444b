"""One commit of a model on the Hugging Face Hub.

What is cached is read straight from the cache, with no network call and none of the client's slow imports.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from padless.errors import PadlessError

WORD = r"\w[\w.-]*"
NAME = re.compile(rf"(?P<repo>{WORD}(/{WORD})?)(@(?P<revision>{WORD}(/{WORD})*))?", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}")
SECONDS_FOR_AN_ANSWER = 30


class Unreachable(PadlessError):
    """The Hub could not be asked, or could not answer for now."""


class HubModel:
    """From `NAME` or `NAME@REVISION`. A revision that the cache knows keeps the commit that it has there."""

    def __init__(self, name: str) -> None:
        from huggingface_hub import constants

        if not (parts := NAME.fullmatch(name)):
            raise _unknown(name)
        self.name, self.repo, self.revision = name, parts["repo"], parts["revision"] or "main"
        self._cache = Path(constants.HF_HUB_CACHE, f"models--{self.repo.replace('/', '--')}")
        self._listings = Path(constants.HF_ASSETS_CACHE, "padless", "listings")
        self._ref = self._cache / "refs" / self.revision
        self._listed: list[str] | None = None
        self._announced = False

    @cached_property
    def commit(self) -> str:
        if COMMIT.fullmatch(self.revision):
            return self.revision
        if self._ref.is_file() and COMMIT.fullmatch(commit := self._ref.read_text("utf-8").strip()):
            return commit
        return self._ask(self.revision)

    def cached(self, file: str) -> Path | None:
        path = self._cache / "snapshots" / self.commit / file
        return path if path.is_file() else None

    def find(self, file: str) -> Path | None:
        path = self.cached(file)
        if path is None and not self._is_known_absent(file) and file in (self._listing or []):
            path = self._download(file)
        if path and self.revision != self.commit and not self._ref.is_file():
            _keep(self._ref, self.commit)  # the client notes it only when it is given the revision's name
        return path

    def may_lack(self, file: str) -> bool:
        """Only a cache that was filled file by file has notes of absent ones. A whole snapshot needs none."""
        is_piecemeal = (self._cache / ".no_exist" / self.commit).is_dir()
        return is_piecemeal and not self._is_known_absent(file) and self._listing is None

    def _is_known_absent(self, file: str) -> bool:
        return (self._cache / ".no_exist" / self.commit / file).is_file()

    @cached_property
    def _listing(self) -> list[str] | None:
        """The commit's files, which tell an absent one from one that was never fetched. None if unknown."""
        theirs = self._cache / "trees" / f"{self.commit}.json"  # which newer clients keep
        for kept in self._listings / theirs.name, theirs:
            with suppress(OSError, ValueError, LookupError):
                return list(json.loads(kept.read_bytes())["files"])
        try:
            if self._listed is None:
                self._ask(self.commit)
        except Unreachable:
            if not self.cached("config.json"):
                raise
        return self._listed

    def _ask(self, revision: str) -> str:
        """Gives the commit, and keeps the list of its files."""
        from huggingface_hub import HfApi

        with self._explaining("is not a folder here, nor in Hugging Face's cache"):
            about = HfApi().model_info(self.repo, revision=revision, timeout=SECONDS_FOR_AN_ANSWER)
        if not COMMIT.fullmatch(commit := str(about.sha)):
            raise Unreachable(f"Hugging Face named no commit for {self.name}. Try again later.")
        self._listed = [file.rfilename for file in about.siblings or []]
        _keep(self._listings / f"{commit}.json", json.dumps({"files": self._listed}))
        return commit

    def _download(self, file: str) -> Path:
        from huggingface_hub import constants, hf_hub_download

        if not self._announced and not constants.HF_HUB_OFFLINE:
            print(f"Downloading {self.name} from Hugging Face", file=sys.stderr)
            self._announced = True
        with self._explaining(f"needs {file}, which is not in Hugging Face's cache"):
            return Path(hf_hub_download(self.repo, file, revision=self.commit))

    @contextmanager
    def _explaining(self, lack: str) -> Iterator[None]:
        from huggingface_hub import constants, errors

        try:
            yield
        except errors.RevisionNotFoundError:
            raise PadlessError(f"{self.repo} has no branch, tag or commit {self.revision}.") from None
        except errors.HFValidationError:
            raise _unknown(self.name) from None
        except Exception as error:  # each release of the client has its own errors for a dead network
            response = getattr(error, "response", None)
            response = getattr(error.__cause__, "response", None) if response is None else response
            if response is not None and response.status_code in (400, 401, 403, 404):
                raise _unknown(self.name) from None
            if response is not None:
                cause = f"Hugging Face answered {response.status_code}: it is busy or down. Try again later"
            elif constants.HF_HUB_OFFLINE:
                cause = "Hugging Face could not be reached, since HF_HUB_OFFLINE is set. Unset it"
            elif isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                cause = f"it could not be saved ({error}). Set HF_HOME to another place"
            else:
                cause = f"Hugging Face could not be reached ({type(error).__name__}). Check the network"
            raise Unreachable(
                f"{self.name} {lack}, and {cause}, or name a folder that holds the model."
            ) from None


def _unknown(name: str) -> PadlessError:
    return PadlessError(
        f"{name} is neither a folder here nor a model that Hugging Face will serve. Check the name; a "
        "private or gated model needs HF_TOKEN."
    )


def _keep(path: Path, text: str) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs a call next time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

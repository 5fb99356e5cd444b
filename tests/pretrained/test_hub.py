"""Models by name, from a stand-in for the Hub on this machine."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

from padless import PadlessError, PadlessWarning
from padless.pretrained import open_model
from padless.tasks.description import describe

NAME, OLD, NEW = "some/model", "a" * 40, "b" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Answer)
        self.commits, self.refs = {OLD: files}, {"main": OLD, "v1": OLD}
        self.asked, self.failure = [], None

    def publish(self, **changes):
        config = json.loads(self.commits[OLD]["config.json"]) | changes
        self.commits[NEW] = self.commits[OLD] | {"config.json": json.dumps(config).encode()}
        self.refs["main"] = NEW


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.asked.append(path)
        if hub.failure:
            return self.answer(hub.failure)
        if NAME not in path:
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        route, revision, *file = path.partition(f"{NAME}/")[2].split("/", 2)
        if (commit := hub.refs.get(revision, revision)) not in hub.commits:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        files, headers = hub.commits[commit], {"X-Repo-Commit": commit}
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if route == "revision":
            about = {"id": NAME, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, body=json.dumps(about).encode())
        if route == "tree":
            tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": hashes[n]} for n in files]
            return self.answer(200, body=json.dumps(tree).encode())
        if file[0] not in files:
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        return self.answer(200, headers | {"ETag": hashes[file[0]]}, files[file[0]])

    do_HEAD = do_GET

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def published(build):
    files = {path.name: path.read_bytes() for path in build("bert")[0].iterdir()}
    return files | {"README.md": b"---\nlicense: mit\n---\n"}


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    with Hub(published) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def commit_of(name):
    return open_model(name).config.training["commit"]


def test_the_cached_commit_stays_in_use_and_a_revision_picks_another(hub, capsys):
    assert commit_of(NAME) == OLD
    assert capsys.readouterr().err.count("Downloading some/model") == 1
    hub.publish(layer_norm_eps=0.5)
    assert describe(NAME)["license"] == ["mit"]
    hub.asked.clear()
    assert commit_of(NAME) == OLD
    assert not hub.asked
    assert open_model(f"{NAME}@{NEW}").settings.norm_epsilon == 0.5
    assert commit_of(f"{NAME}@v1") == commit_of(NAME) == OLD
    huggingface_hub.snapshot_download(NAME)
    assert commit_of(NAME) == NEW


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_snapshot_opens_offline_with_neither_the_client_nor_torch(hub, tmp_path, has_listing):
    huggingface_hub.snapshot_download(NAME)
    unwanted = ["torch", "huggingface_hub.utils"]
    if not has_listing:  # as older clients leave it
        shutil.rmtree(tmp_path / "hub/models--some--model/trees", ignore_errors=True)
        unwanted.pop()
    code = (
        f"import sys, padless.pretrained as p; p.open_model({NAME!r}); print({unwanted} & sys.modules.keys())"
    )
    settings = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_ENDPOINT": constants.ENDPOINT}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"set()", b"")


def test_a_file_that_was_never_fetched_is_not_taken_to_be_absent(hub, monkeypatch):
    hub.commits[OLD] = hub.commits[OLD] | {"tokenizer_config.json": b'{"do_lower_case": false}'}
    huggingface_hub.snapshot_download(NAME, ignore_patterns=["tokenizer_config.json"])
    assert '"lowercase":false' in open_model(NAME).tokenizer
    os.remove(huggingface_hub.try_to_load_from_cache(NAME, "tokenizer_config.json"))  # noqa: PTH107
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(PadlessError, match=r"needs tokenizer_config\.json.*HF_HUB_OFFLINE"):
        open_model(NAME)


def test_a_cache_that_was_filled_file_by_file_says_what_it_cannot_know(hub):
    for file in hub.commits[OLD]:
        huggingface_hub.hf_hub_download(NAME, file)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        huggingface_hub.hf_hub_download(NAME, "added_tokens.json")
    hub.failure = 503
    with pytest.warns(PadlessWarning, match=r"modules\.json"):
        open_model(NAME)


@pytest.mark.parametrize("change", [{"hidden_act": "mish"}, {"architectures": ["BertForMultipleChoice"]}])
def test_no_weights_are_fetched_for_a_model_that_is_refused(hub, change):
    hub.publish(**change)
    with pytest.raises(PadlessError, match="does not implement"):
        open_model(NAME)
    assert not any("safetensors" in path for path in hub.asked)


@pytest.mark.parametrize(
    ("name", "failure", "message"),
    [
        (NAME, 503, "answered 503.*Try again later"),
        (NAME, 429, "answered 429"),
        ("some/mistyped", None, "Check the name"),
        ("no name at all", None, "Check the name"),
        (f"{NAME}@../v1", None, "Check the name"),
        (f"{NAME}@v9", None, "no branch, tag or commit v9"),
    ],
)
def test_each_failure_is_named_and_announces_no_download(hub, capsys, name, failure, message):
    hub.failure = failure
    with pytest.raises(PadlessError, match=message):
        open_model(name)
    assert "Downloading" not in capsys.readouterr().err

"""The examples in the README and the manual, at a tiny size, and the links between its pages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import padless
import padless.torch as pt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match(r"(echo .*)?padless |torchrun ", line)]


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def home(phrasebook, trained, tmp_path, monkeypatch):
    """The files that the pages name. Tiny models stand in the places of those on Hugging Face."""
    monkeypatch.chdir(tmp_path)
    table = "text,label\n" + "".join(f"{text},{text[0]}\n" for text in phrasebook)
    prices = "Date,Close\n" + "".join(f"{np.datetime64(n, 'D')},{9 + n % 5}\n" for n in range(200))
    files = {
        "train.en test.en texts.txt": "\n".join(phrasebook),
        "train.de test.de": "\n".join(phrasebook.values()),
        "train.csv test.csv new.csv": table,
        "train.conll dev.conll test.conll": "Ada B-person\nran O\n\nin O\nLondon B-place\n",
        "scored-pairs.csv": "sentence1,sentence2,score\nA dog.,A cat.,2\nA dog.,A dog runs.,4\nHi,A man,0\n",
        "BTC-USD.csv fresher.csv": prices,
    }
    for names, content in files.items():
        for name in names.split():
            Path(name).write_text(content, "utf-8")
    tokenizer, size = padless.Tokenizer.load(trained), {"d_model": 8, "num_heads": 2, "d_ff": 8}
    torch.manual_seed(0)
    for name, options in {
        "sentence-transformers/all-MiniLM-L6-v2": {},
        "google-bert/bert-base-cased": {},
        "dslim/bert-base-NER": {"labels": ["O", "B-place"], "pooling": "none", "encoder_layers": 8},
        "my-pairs": {"labels": ["yes", "no"], "token_types": 2},
    }.items():
        pt.save(pt.TextEncoder(tokenizer.vocab_size, **size, **options), name, tokenizer)

    def prepare(code):
        if re.search("en-de", code) and not re.search(r"--out en-de|save\(.*en-de", code):
            shutil.copytree(trained, "en-de")

    return prepare


@pages_with(lambda page: blocks(page, "python"))
def test_the_python_runs(page, home):
    home("".join(blocks(page, "python")))
    for block in blocks(page, "python"):
        exec(compile(re.sub(r"minutes=\d+", "steps=3", block), page.name, "exec"), {})


@pytest.mark.slow
@pages_with(commands)
def test_the_commands_run(page, home):
    home("\n".join(commands(page)))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in commands(page):
        tiny = re.sub(r"--(minutes|steps) \d+", "--steps 3", command)
        tiny = tiny.replace("--nnodes 2", "--nnodes 1").replace("FIRST_MACHINE", "127.0.0.1")
        settings = os.environ | {
            "PATH": path,
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        done = subprocess.run(["bash", "-c", tiny], env=settings, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"


@pages_with(Path.exists)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]

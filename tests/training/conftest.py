import subprocess
import sys

import pytest

from padless.plots import curves


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """Drawing them takes longer than these runs do. The command line's tests draw real ones."""
    monkeypatch.setattr(curves, "draw_curves", lambda records, file: file.touch())


@pytest.fixture
def home(tmp_path, phrasebook, monkeypatch):
    """A working directory with a small corpus in it."""
    (tmp_path / "a.en").write_text("\n".join(phrasebook), "utf-8")
    (tmp_path / "a.de").write_text("\n".join(phrasebook.values()), "utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def python():
    """Starts Python with these arguments. What is still running at the test's end is stopped."""
    started = []

    def start(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.terminate()

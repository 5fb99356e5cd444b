import errno
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from padless import PadlessError
from padless.cli import app
from padless.plots.picture import Picture

EACH_FORMAT = pytest.mark.parametrize("name", ["notes.png", "notes.svg", "notes.PDF"])


def titled(title, kind=Picture):
    figure = kind((1, 1))
    figure.suptitle(title)
    return figure


@EACH_FORMAT
def test_a_picture_replaces_its_own_kind(tmp_path, name):
    titled("first").save(file := tmp_path / name)
    first = file.read_bytes()
    titled("second").save(file)
    assert file.read_bytes() != first
    assert list(tmp_path.iterdir()) == [file]


@EACH_FORMAT
def test_anothers_picture_is_kept(tmp_path, name):
    titled("Drawn by padless", Figure).savefig(file := tmp_path / name)
    theirs = file.read_bytes()
    with pytest.raises(PadlessError, match="padless did not draw it"):
        titled("ours").save(file)
    assert file.read_bytes() == theirs


@pytest.mark.parametrize(
    "command",
    [["attention", "./missing", "text", "--out"], ["forecast", "missing.csv", "--horizon", "3", "--plot"]],
)
def test_commands_refuse_before_any_work(tmp_path, command):
    (file := tmp_path / "notes.png").write_text("mine")
    assert "did not draw it" in str(CliRunner().invoke(app, [*command, str(file)]).exception)
    assert file.read_text() == "mine"


def test_an_empty_file_is_filled_and_a_link_stays_a_link(tmp_path):
    (real := tmp_path / "real.png").touch(0o600)
    (link := tmp_path / "link.png").symlink_to(real)
    titled("ours").save(link)
    assert link.is_symlink()
    assert real.read_bytes().startswith(b"\x89PNG")
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_earlier_picture(tmp_path, monkeypatch):
    titled("first").save(file := tmp_path / "a.png")
    first, write = file.read_bytes(), Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(PadlessError, match="No space left"):
        titled("second").save(file)
    assert file.read_bytes() == first
    assert list(tmp_path.iterdir()) == [file]

"""Folder names, signals, forks, and workers that lose their parent or each other."""

import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from padless import Forecaster, PadlessError, Translator, checkpoint
from padless.training.parallel import workers
from padless.training.team import SharedMemoryTeam
from padless.training.trainer import Trainer

SMALL = {
    "steps": 2,
    "d_model": 8,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "batch_tokens": 200,
    "progress": False,
    "threads": 1,
}
AWKWARD = ["my model", "100%20", "a?b=c#d", "[x]*", "-x", "a:b;c", "'\"\\", "\n", "模型", "\udce9", "x" * 255]
NAMES = st.text(st.characters(exclude_characters="/\0", codec="utf-8"), min_size=1, max_size=20).filter(
    lambda name: name not in (".", "..", "~")
)


def train(**options):
    return Translator.train("a.en", "a.de", **SMALL | options)


def train_in(name, count):
    """With a save on the way, which is the workers' own use of the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "count_workers", lambda job: count)
        card = train(out=name, save_minutes=0, overwrite=True).card
    assert (card["steps"], card["workers"]) == (2, max(count, 1))
    assert checkpoint.read(Path(name).absolute()).config.training["steps"] == 2
    assert not list(Path(name).glob(".*"))


@settings(max_examples=8)
@given(NAMES)
@example("~no such user")
def test_any_folder_name_trains(home, name):
    train_in(name, 0)


def test_two_workers_train_under_every_awkward_name_at_once(home, monkeypatch):
    path = Path(*AWKWARD)
    path.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(path.absolute()))
    train_in(path / "m", 2)
    assert [left.name for left in path.iterdir()] == ["m"]


@pytest.mark.slow
@settings(max_examples=5)
@given(NAMES)
def test_any_folder_name_trains_with_two_workers(home, name):
    train_in(name, 2)


def test_a_data_file_whose_name_is_not_unicode_is_named_on_the_card(home):
    shutil.copy("a.en", "caf\udce9.en")
    assert Translator.train("caf\udce9.en", "a.de", **SMALL).card["trained_on"] == "caf\ufffd.en and a.de"


@pytest.fixture
def at_each_step(monkeypatch):
    def at_each_step(act):
        step = Trainer.step
        monkeypatch.setattr(Trainer, "step", lambda *arguments: (act(), step(*arguments))[1])
        monkeypatch.setattr(workers, "count_workers", lambda job: 0)

    return at_each_step


@pytest.fixture
def handle():
    before = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("out", ["m", None])
def test_ctrl_c_ends_a_loop_over_seeds(home, at_each_step, out):
    at_each_step(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        [train(out=out, steps=1000, seed=seed, overwrite=True) for seed in (1, 2)]
    assert out is None or checkpoint.read(out).config.training["given"]["seed"] == 1


def test_the_hosts_handler_is_called_once_the_run_is_saved(home, at_each_step, handle):
    seen = []
    handle(lambda *_: seen.append(checkpoint.read("m").config.training["ended_by"]))
    at_each_step(lambda: signal.raise_signal(signal.SIGTERM))
    assert train(out="m", steps=1000).card["steps"] == 1
    assert seen == ["an interrupt"]


def test_a_signal_that_the_host_ignores_is_ignored(home, at_each_step, handle):
    handle(signal.SIG_IGN)
    at_each_step(lambda: signal.raise_signal(signal.SIGTERM))
    assert train().card["ended_by"] == "the budget"


def test_the_folder_shows_no_texts_while_the_run_goes_on(home, at_each_step):
    seen = set()
    at_each_step(lambda: seen.update(path.name for path in Path("m").rglob("*")))
    train(out="m")
    assert seen == {".padless-run.lock", "training-metrics.jsonl"}


def test_nothing_that_is_mapped_is_deleted_or_replaced(home, monkeypatch):
    """Windows refuses both."""

    def as_on_windows(act):
        def checked(*paths, dir_fd=None):
            mapped = {Path(one.path).name for one in psutil.Process().memory_maps() if str(home) in one.path}
            if Path(paths[-1]).name in mapped:
                raise PermissionError(f"{paths[-1]} is in use")
            return act(*paths, **({} if dir_fd is None else {"dir_fd": dir_fd}))

        return checked

    for name in "unlink", "replace":
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    train(out="m")
    train(out="m", resume=True, steps=3)
    assert not list(Path("m").glob(".*"))


STOPPING = """
import os, signal, sys, time
from padless.host.signals import StopSignals
with StopSignals() as signals:
    try:
        {}
        print("went on", flush=True)
    finally:
        print("tidied", flush=True)
print("swallowed")
"""
TERMINATE = "signal.raise_signal(signal.SIGTERM)"


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([TERMINATE], "tidied\n"),
        (["signals.defer()", TERMINATE], "went on\ntidied\n"),
        (["signals.defer()", TERMINATE, TERMINATE], "went on\ntidied\n"),
        (["signals.defer()", TERMINATE, "time.sleep(0.6)", TERMINATE], "tidied\n"),
    ],
)
def test_sigterm_kills_once_things_are_in_order(python, steps, said):
    process = python("-c", STOPPING.format("; ".join(steps)))
    assert (process.stdout.read(), process.wait()) == (said, -signal.SIGTERM)


COMMAND = """
import signal, sys, time, numpy as np
from padless import cli
from padless.data.files.vectors import write_vectors

class Finalised:
    def __del__(self):
        signal.raise_signal(int(sys.argv[2]))

def blocks():
    yield np.zeros((5, 4), np.float32)
    Finalised()  # where Python drops the exception
    time.sleep(60)

@cli.app.command()
def slow(number: int):
    write_vectors(blocks(), 4, "vectors.npy")
    print("done")

cli.main()
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_command_that_is_stopped_leaves_nothing_and_says_so_in_its_status(tmp_path, python, number, status):
    process = python("-c", COMMAND, "slow", int(number), cwd=tmp_path)
    assert (process.communicate(timeout=50), process.returncode) == (("", ""), status)
    assert not list(tmp_path.iterdir())


def test_a_command_whose_output_nobody_reads_can_be_stopped(python):
    script = (
        "from padless import cli\n@cli.app.command()\ndef talk():\n while True: print('word')\ncli.main()"
    )
    process = python("-c", script, "talk")
    process.stdout.readline()
    while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:  # until the pipe is full
        time.sleep(0.01)
    process.terminate()
    assert process.wait(50) == 143


def test_a_gpu_that_runs_out_of_memory_names_the_mend(home, at_each_step):
    def allocate():
        raise torch.OutOfMemoryError

    at_each_step(allocate)
    with pytest.raises(PadlessError, match="tokens_at_once below 200"):
        train()


def test_a_worker_does_not_wait_for_one_that_is_gone():
    near, far = socket.socketpair()
    with tempfile.TemporaryFile() as memory:
        memory.truncate(SharedMemoryTeam.bytes_needed(2, 1))
        team = SharedMemoryTeam(0, 2, [near.detach()], memory.fileno())
    far.close()
    with pytest.raises(ConnectionError):
        team.meet()


def test_a_worker_ends_with_its_parent_even_if_its_pipe_stays_open(python):
    fields = '"parent": 0, "rank": 0, "workers": 1, "threads": 1, "job": [], "memory": 0, "links": []'
    worker = python("-m", "padless.training.parallel.worker", f'{{{fields}, "result": 0}}', stdin=-1)
    assert (worker.wait(50), worker.stderr.read()) == (workers.LOST_ANOTHER, "")


def in_a_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(300)


def steps_of_a_run():
    return train(threads=2, d_model=64).card["steps"]


@pytest.mark.slow
def test_a_forked_child_trains_after_its_parent_has(home):
    with workers.torch_threads(2):
        torch.ones(2**20).sum()
        assert steps_of_a_run() == in_a_fork(steps_of_a_run) == 2


def forecaster_steps():
    days = {"Date": np.arange(200).astype("M8[D]").astype(str), "Sales": 9 + np.sin(np.arange(200))}
    return Forecaster.train(days, 3, steps=1, progress=False, threads=1).card["steps"]


def test_a_forked_child_that_would_hang_in_polars_names_spawn():
    forecaster_steps()
    with pytest.raises(PadlessError, match="spawn"):
        in_a_fork(forecaster_steps)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["the parent", "a worker"])
def test_sigterm_saves_a_run_with_workers(home, python, target):
    options = [
        "--out",
        "m",
        "--steps",
        "1000000",
        "--threads",
        "2",
        "--batch-tokens",
        "1024",
        "--d-model",
        "16",
    ]
    process = python("-m", "padless", "train", "translate", "a.en", "a.de", *options)
    assert any(line.startswith("step") for line in process.stderr)
    children = psutil.Process(process.pid).children()
    (process if target == "the parent" else children[1]).terminate()
    process.communicate()
    assert process.returncode == (143 if target == "the parent" else 1)
    assert checkpoint.read("m").config.training["ended_by"] == "an interrupt"
    assert not any(child.is_running() for child in children)

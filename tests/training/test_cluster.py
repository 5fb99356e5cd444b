"""Two torchrun nodes on loopback. The second has no data and no view of the model's folder."""

import json
import os
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

from padless import Translator, checkpoint

SETTINGS = {"steps": 60, "batch_tokens": 300, "d_model": 16, "dropout": 0.0, "subword_dropout": 0.0}


@pytest.fixture
def nodes(home, python):
    Path("run.toml").write_text("".join(f"{name} = {value}\n" for name, value in SETTINGS.items()))
    Path("elsewhere").mkdir()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def start(restarts, *options):
        meeting = f"--nnodes 2 --master-addr 127.0.0.1 --master-port {port} --max-restarts {restarts}".split()
        command = [
            "-m",
            "padless",
            "train",
            "translate",
            "a.en",
            "a.de",
            "--out",
            "m",
            "--precision",
            "float32",
            "--threads",
            "1",
            "--json",
        ]
        loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        return [
            python(
                *("-m", "torch.distributed.run", *meeting, "--node-rank", rank, *command),
                *("--config", home / "run.toml", *options),
                cwd=folder,
                env=loopback,
            )
            for rank, folder in enumerate([".", "elsewhere"])
        ]

    return start


def kill_a_worker(first, second):
    assert any(line.startswith("step") for line in first.stderr)
    workers = [psutil.Process(node.pid).children()[0] for node in (first, second)]
    workers[1].kill()
    return workers


@pytest.mark.slow
def test_a_job_loses_a_worker_and_after_a_restart_ends_as_one_process_would(nodes):
    first, second = nodes(1, "--save-minutes", 0)
    kill_a_worker(first, second)
    messages = first.stderr.read()
    assert "error: another worker has stopped" in messages
    assert "Resuming at step" in messages
    assert (first.wait(), second.wait(), second.stdout.read()) == (0, 0, "")
    assert not list(Path("elsewhere").iterdir())

    card = json.loads(first.stdout.read())
    alone = Translator.train("a.en", "a.de", **SETTINGS, precision="float32", threads=1, progress=False)
    assert (card["steps"], card["workers"]) == (60, 2)
    assert card["valid_loss"] == pytest.approx(alone.card["valid_loss"], abs=2e-3)
    together = checkpoint.read("m").weights
    assert np.mean([np.abs(together[name] - w).mean() for name, w in alone.saved.weights.items()]) < 2e-3


@pytest.mark.slow
def test_with_no_restart_a_dead_worker_ends_every_process(nodes):
    first, second = nodes(0, "--steps", 10**6)
    workers = kill_a_worker(first, second)
    assert "error: another worker has stopped" in first.stderr.read()
    assert (first.wait(60), second.wait(60)) == (1, 1)
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.slow
def test_two_workers_on_one_machine_share_a_copy_and_leave_none(home, python):
    Path("temporary").mkdir()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = f"--master-addr 127.0.0.1 --master-port {probe.getsockname()[1]} --nproc-per-node 2"
    command = "-m padless train translate a.en a.de --out m --steps 3 --d-model 8 --json"
    settings = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "TMPDIR": str(home / "temporary")}
    node = python(
        "-m", "torch.distributed.run", *meeting.split(), *command.split(), env=os.environ | settings
    )
    card, messages = node.communicate()
    assert node.returncode == 0, messages
    assert json.loads(card)["workers"] == 2
    assert not list(Path("temporary").glob("padless-*"))

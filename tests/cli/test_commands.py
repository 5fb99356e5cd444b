"""The command line, in processes of its own."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

import padless

PADLESS = [sys.executable, "-m", "padless"]


def run(*arguments, typed="", cwd=None):
    command = [*PADLESS, *map(str, arguments)]
    return subprocess.run(command, input=typed, capture_output=True, encoding="utf-8", cwd=cwd)


def start(*arguments, cwd=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PADLESS, *map(str, arguments)], **pipes, encoding="utf-8", cwd=cwd)


@pytest.fixture
def home(tmp_path, phrasebook):
    (tmp_path / "a.en").write_text("\n".join(phrasebook), "utf-8")
    (tmp_path / "a.de").write_text("\n".join(phrasebook.values()), "utf-8")
    (tmp_path / "short.de").write_text("eins\nzwei\n")
    (tmp_path / "empty").touch()
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    return tmp_path


def test_help_imports_no_framework():
    command = [sys.executable, "-X", "importtime", *PADLESS[1:], "train", "translate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "--minutes" in done.stdout
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "keras", "numpy", "numba"}


def test_train_prints_one_object_and_info_reads_it_back(home):
    done = run(
        "train", "translate", "a.en", "a.de", "--out", "m", "--steps", 9, "--d-model", 16, "--json", cwd=home
    )
    card = json.loads(done.stdout)
    assert card["steps"] == 9
    assert card["tokens_per_second"] > 0
    assert "tokens/s" in done.stderr
    assert sorted(path.name for path in (home / "m").iterdir()) == [
        "config.json",
        "model.safetensors",
        "tokenizer.json",
        "training-curves.png",
        "training-metrics.jsonl",
    ]
    assert json.loads(run("info", home / "m", "--json").stdout)["settings"]["d_model"] == 16


def test_info_tells_the_machines_paths():
    assert json.loads(run("info", "--json").stdout)["int8_self_check"] == "passed"


def test_blank_lines_stay_in_their_places(trained):
    done = run("translate", trained, typed="A dog runs.\n\nA girl sings.\n   \nA cat eats.")
    assert done.stdout == "Ein Hund rennt.\n\nEin Mädchen singt.\n\nEine Katze isst.\n"


def test_each_line_is_answered_before_the_next_and_a_closed_pipe_ends_quietly(trained):
    with start("translate", trained) as process:
        for _ in range(2):
            print("A dog runs.", file=process.stdin, flush=True)
            assert process.stdout.readline() == "Ein Hund rennt.\n"
        process.stdout.close()
        print("A dog runs.", file=process.stdin, flush=True)
        assert process.stderr.read() == ""


def test_a_closed_pipe_ends_a_short_answer_quietly_too(trained, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with start("info", trained) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_evaluate(trained, home):
    scores = json.loads(run("evaluate", trained, "a.en", "a.de", "--json", cwd=home).stdout)
    assert (scores["bleu"], scores["chrf"]) == (100, 100)
    assert scores["bleu_signature"].startswith("nrefs:1|case:mixed")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train translate a.en missing --out m", "cannot read missing"),
        ("train translate a.en empty --out m", "empty is empty"),
        ("train translate binary a.de --out m", "as in a binary file"),
        ("train translate a.en short.de --out m", "a.en has 175 lines but short.de has 2"),
        ("train translate a.en a.de --out .", "is not empty"),
        ("train translate a.en a.de --out a.en/m", "is a file"),
        ("train translate a.en a.de --out m --d-model 30 --num-heads 4", "d_model=30 into num_heads=4"),
        ("translate . a.en", "has no config.json"),
        ("translate m .", "cannot read ."),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(home, command, message):
    done = run(*command.split(), cwd=home)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert not (home / "m").exists()


class TestALongRun:
    @pytest.fixture
    def training(self, home):
        arguments = "--out", "m", "--steps", 10**6, "--threads", 2, "--batch-tokens", 1024, "--json"
        with start("train", "translate", "a.en", "a.de", *arguments, cwd=home) as process:
            assert any(line.startswith("step") for line in process.stderr)
            workers = psutil.Process(process.pid).children()
            assert len(workers) == 2
            yield process, workers
            process.kill()

    def test_ctrl_c_leaves_a_usable_model(self, training, home):
        training[0].send_signal(signal.SIGINT)
        assert json.loads(training[0].stdout.read())["ended_by"] == "an interrupt"
        assert training[0].wait() == 130
        assert padless.load(home / "m").card["steps"] > 1

    def test_a_dead_worker_ends_the_run_with_a_message(self, training):
        process, workers = training
        workers[1].kill()
        assert "stopped: signal 9" in process.stderr.read()
        assert process.wait() == 1
        assert not workers[0].is_running()

    def test_workers_listen_on_loopback_only_and_end_with_their_parent(self, training):
        process, workers = training
        assert {c.laddr.ip for worker in workers for c in worker.net_connections()} <= {"127.0.0.1", "::1"}
        process.kill()
        _, left = psutil.wait_procs(workers, 20)
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


@pytest.mark.slow
def test_the_demo_runs_within_a_budget():
    assert " of 500 such lines are exactly right" in run("demo", "--minutes", 0.3).stdout


@pytest.mark.slow
def test_real_captions(real_data, tmp_path):
    folder = real_data / "multi30k" / "tok"
    arguments = "--valid", "val.en", "val.de", "--steps", 800, "--out", tmp_path
    assert run("train", "translate", "train.en", "train.de", *arguments, cwd=folder).returncode == 0
    files = folder / "val.en", folder / "val.de"
    exact, int8 = (
        padless.load(tmp_path, precision=p).evaluate(*files, tokenize="none") for p in ("float32", "auto")
    )
    assert exact["bleu"] > 30
    assert int8["bleu"] > exact["bleu"] - 0.5

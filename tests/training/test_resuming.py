import errno
import json
import os
import pickle
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import padless
from padless import Classifier, Forecaster, PadlessError, PadlessWarning, Tagger, Translator, checkpoint
from padless.training import trainer as loop
from padless.training.parallel import workers as launch
from padless.training.reporting import CURVES, METRICS, History
from padless.training.state import STATE, read_header

QUIETLY = {"progress": False, "threads": 1, "d_model": 16, "encoder_layers": 1}
OPTIONS = {
    "steps": 20,
    "decoder_layers": 1,
    "batch_tokens": 200,
    "dropout": 0.2,
    "subword_dropout": 0.1,
} | QUIETLY


def train(**options):
    return Translator.train("a.en", "a.de", **{"out": "m"} | OPTIONS | options)


@contextmanager
def at_step(number, act=lambda trainer: signal.raise_signal(signal.SIGINT)):
    """Acts just before that step, in a run that stays in this process. Gives the batches that it sees."""
    step, seen = loop.Trainer.step, []

    def watched(trainer, batch, *rest):
        seen.append(batch.tolist())
        if trainer.state.step + 1 == number:
            act(trainer)
        return step(trainer, batch, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop.Trainer, "step", watched)
        patch.setattr(launch, "count_workers", lambda job: 0)
        with suppress(KeyboardInterrupt):
            yield seen


def metrics(folder):
    records = map(json.loads, Path(folder, METRICS).read_text().splitlines())
    return [(one["step"], one["loss"], one.get("valid_loss")) for one in records]


def test_a_resume_in_mid_epoch_sees_the_same_batches_and_ends_with_the_same_weights(home):
    with at_step(0) as expected:
        whole = train(out="whole")
    with at_step(7) as before:
        train()
    assert checkpoint.read("m").config.training["ended_by"] == "an interrupt"
    assert 0 < read_header(Path("m")).state.epochs % 1 < 1
    with at_step(0) as after:
        resumed = train(resume=True)
    assert (len(before), before + after) == (7, expected)
    assert_equal(resumed.saved.weights, whole.saved.weights)
    assert metrics("m") == metrics("whole")
    assert {path.name for path in Path("m").iterdir()} == {*checkpoint.FILES[:3], METRICS, CURVES}


@pytest.mark.slow
def test_early_stopping_counts_on_across_a_resume(home, phrasebook):
    Path("a.de").write_text(
        "\n".join(np.random.default_rng(0).permutation(list(phrasebook.values()))), "utf-8"
    )
    options = {"steps": None, "learning_rate": 0.1, "weight_decay": 0, "dropout": 0, "batch_tokens": 400}
    with at_step(0):
        whole = train(out=None, **options)
    with at_step(whole.card["steps"] * 3 // 4):
        train(**options)
    assert read_header(Path("m")).state.schedule.checks_since_best > 0
    with at_step(0):
        resumed = train(resume=True, **options)
    assert (resumed.card["ended_by"], resumed.card["steps"]) == ("validation", whole.card["steps"])
    assert_equal(resumed.saved.weights, whole.saved.weights)


@pytest.mark.parametrize(
    "task", ["classify", "tag", "forecast", pytest.param("fine-tune", marks=pytest.mark.slow)]
)
def test_every_task_resumes_exactly(task, home, phrasebook, request):
    start = Path("start")
    if task == "fine-tune":
        shutil.copytree(request.getfixturevalue("trained"), start)
    days = {"Date": np.arange(400).astype("M8[D]").astype(str), "Close": 9 + np.sin(np.arange(400))}
    tagged = [(words := text.split(), ["B-who" if w == "dog" else "O" for w in words]) for text in phrasebook]
    kind, inputs, options = {
        "classify": (Classifier, (list(phrasebook), [text[0] for text in phrasebook]), QUIETLY),
        "tag": (Tagger, (tagged,), QUIETLY),
        "forecast": (Forecaster, (days, 3), QUIETLY),
        "fine-tune": (Translator, ("a.en", "a.de"), {"start_from": start, "threads": 1}),
    }[task]
    whole = kind.train(*inputs, steps=9, **options)
    with at_step(4):
        kind.train(*inputs, steps=9, out="m", **options)
    shutil.rmtree(start, ignore_errors=True)
    resumed = kind.train(*inputs, out="m", resume=True, threads=1)  # what is left out is as it was
    assert_equal(resumed.saved.weights, whole.saved.weights)
    assert resumed.saved.config.task == whole.saved.config.task


@pytest.mark.slow
def test_other_numbers_of_workers_carry_on(home, monkeypatch):
    options = {"precision": "float32", "dropout": 0.0, "subword_dropout": 0.0}
    whole = train(out=None, **options)
    with at_step(7):
        train(**options)
    monkeypatch.setattr(launch, "count_workers", lambda job: 2)
    resumed = train(resume=True, threads=2, **options)
    assert resumed.card["workers"] == 2
    assert resumed.card["valid_loss"] == pytest.approx(whole.card["valid_loss"], abs=1e-3)


def test_a_batch_in_pieces_gives_the_same_steps(home):
    options = {"precision": "float32", "dropout": 0.0, "subword_dropout": 0.0, "out": None}
    whole, pieces = train(**options), train(tokens_at_once=90, **options)
    assert pieces.card["valid_loss"] == pytest.approx(whole.card["valid_loss"], abs=1e-3)
    assert not np.array_equal(*(one.saved.weights["embedding.tokens.weight"] for one in (whole, pieces)))


def test_time_asleep_is_not_spent(home, monkeypatch):
    def sleep(trainer):
        trainer.ticked -= 8 * 3600
        signal.raise_signal(signal.SIGINT)

    with at_step(3, sleep):
        train(steps=None, minutes=60)
    before = read_header(Path("m")).state
    with at_step(6):
        train(steps=None, resume=True)
    after = read_header(Path("m")).state
    assert (after.step, after.allowed_seconds) == (6, before.allowed_seconds)
    assert loop.LONGEST_STEP <= before.seconds < after.seconds < 1800


def test_a_run_that_version_0_1_saved_ends_as_it_did_there(home):
    shutil.copytree(Path(__file__).parent / "stopped_in_0_1", "m")
    card = Translator.train("a.en", "a.de", out="m", resume=True, precision="float32", threads=1).card
    assert (card["steps"], card["valid_loss"]) == (20, pytest.approx(3.903, abs=1e-3))


class TestALargerBudget:
    def rates(self):
        return [json.loads(line)["learning_rate"] for line in Path("m", METRICS).read_text().splitlines()]

    def test_an_unfinished_run_goes_on_with_no_jump_in_its_rate(self, home):
        with at_step(15):
            train()
        card = train(resume=True, steps=45).card
        assert (card["steps"], card["given"]["steps"], card["ended_by"]) == (45, 45, "the budget")
        rates = self.rates()
        assert rates[15] == pytest.approx(rates[14], rel=1e-3)
        assert rates[-1] < rates[15] < max(rates[15:])

    def test_a_finished_run_goes_on_and_can_be_stopped_again(self, home):
        first = train().card
        shutil.copytree("m", "whole")
        whole = train(resume=True, steps=40, out="whole")
        with at_step(27):
            train(resume=True, steps=40)
        resumed = train(resume=True, steps=None)
        assert (resumed.card["steps"], len(self.rates())) == (40, 40)
        assert resumed.card["valid_loss"] < first["valid_loss"]
        assert resumed.card["epochs"] == pytest.approx(2 * first["epochs"], abs=0.1)
        assert self.rates()[20] < 0.01 * max(self.rates()[20:])
        assert_equal(resumed.saved.weights, whole.saved.weights)
        with pytest.raises(PadlessError, match="Give more than 40"):
            train(resume=True, steps=30)

    def test_a_finished_run_does_not_get_worse(self, home):
        first = train(steps=5)
        with at_step(6, lambda trainer: trainer.optimiser.weights.normal_()):
            further = train(resume=True, steps=7)
        assert further.card["valid_loss"] <= first.card["valid_loss"]

    def test_minutes_count_from_the_beginning_and_may_follow_steps(self, home):
        train(steps=2)
        for step, minutes in (4, 60), (6, 100):
            with at_step(step):
                train(resume=True, steps=None, minutes=minutes)
            header = read_header(Path("m"))
            assert (header.state.step, header.given["minutes"]) == (step, minutes)
            assert "steps" not in header.given
            assert 60 * (minutes - 5) < header.state.allowed_seconds < 60 * minutes
        assert train(resume=True, steps=9).card["steps"] == 9


class TestAnUnfinishedRun:
    @pytest.fixture(autouse=True)
    def stopped(self, home):
        with at_step(7):
            train()

    def test_changes_are_named_and_harm_nothing(self):
        state = Path("m", STATE).read_bytes()
        for options, message in [
            ({"steps": 30, "seed": 4}, "seed was 0, and is now 4"),
            ({"steps": 19}, "can only grow. Give more than 20"),
            ({"num_heads": 2}, "num_heads was 4, and is now 2"),
            ({"valid": ("a.en", "a.de")}, "validation data was not given, and is now 175 rows"),
            ({"resume": False}, "unfinished run. Carry on with --resume"),
            ({"overwrite": True}, "no --overwrite"),
        ]:
            with pytest.raises(PadlessError, match=message):
                train(**{"resume": True} | options)
        with pytest.raises(PadlessError, match="task was Translator, and is now Classifier"):
            Classifier.train("a.en", out="m", resume=True)
        Path("a.de").write_text(Path("a.de").read_text("utf-8").replace("Hund", "Wolf", 1), "utf-8")
        with pytest.raises(
            PadlessError, match=r"training data was 175 rows with checksum \w+, and is now 175"
        ):
            train(resume=True)
        assert Path("m", STATE).read_bytes() == state

    def test_its_folder_holds_the_model_and_the_state_and_none_of_the_texts(self):
        assert {path.name for path in Path("m").iterdir()} == {*checkpoint.FILES[:3], STATE, METRICS, CURVES}

    def test_the_texts_that_an_earlier_version_left_are_removed_even_by_a_refused_run(self):
        Path("m/.padless-run/train").mkdir(parents=True)
        Path("m/.padless-run/train/source_ids.npy").touch()
        with pytest.raises(PadlessError, match="unfinished run"):
            train()
        assert not list(Path("m").glob(".*"))

    def test_a_finished_run_is_left_as_it_is(self):
        train(resume=True)
        before = {path: path.read_bytes() for path in Path("m").iterdir()}
        assert train(resume=True).card["steps"] == 20
        assert {path: path.read_bytes() for path in Path("m").iterdir()} == before

    def test_a_full_disk_keeps_the_last_save(self):
        def full(*_):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with (
            pytest.raises(PadlessError, match=r"No space left on device\. The save of step 11 is whole"),
            pytest.MonkeyPatch.context() as patch,
            at_step(12, lambda trainer: patch.setattr(os, "fsync", full)),
        ):
            train(resume=True, save_minutes=0)
        assert checkpoint.read("m").config.training["steps"] == 11
        assert_equal(train(resume=True).saved.weights, train(out=None).saved.weights)
        assert [step for step, *_ in metrics("m")] == list(range(1, 21))

    def test_a_pickle_in_place_of_the_state_is_refused_and_not_run(self):
        class Trap:
            def __reduce__(self):
                return os.mkdir, ("sprung",)

        Path("m", STATE).write_bytes(pickle.dumps(Trap()))
        with pytest.raises(PadlessError, match=f"cannot resume from m/{STATE}.*--from m"):
            train(resume=True)
        assert not Path("sprung").exists()


def test_a_loss_that_is_not_finite_keeps_the_last_good_model(home):
    poisoned = at_step(30, lambda trainer: trainer.optimiser.weights.fill_(np.inf))
    with poisoned, pytest.warns(PadlessWarning, match="diverged at step 29"):
        card = train(steps=50, save_minutes=0).card
    assert card["ended_by"] == "a loss that was not finite"
    assert padless.load("m").card["valid_loss"] == pytest.approx(metrics("m")[24][2], abs=1e-3)


def test_two_runs_cannot_write_to_one_folder(home):
    def intrude(trainer):
        with pytest.raises(PadlessError, match="another run is writing to m"):
            train(overwrite=True)
        refused.append(True)

    refused = []
    with at_step(3, intrude):
        assert train().card["steps"] == 20
    assert refused


def test_a_model_with_no_run_is_not_resumed_or_replaced(home):
    saved = train(out=None, steps=1).saved
    saved.config.training = {}
    checkpoint.write(saved, "m")
    with pytest.raises(PadlessError, match="no run to resume"):
        train(resume=True)
    assert_equal(checkpoint.read("m").weights, saved.weights)


def test_a_users_file_with_the_name_of_our_metrics_is_not_replaced(home):
    Path("m").mkdir()
    Path("m", METRICS).write_text("mine")
    with pytest.raises(PadlessError, match=f"{METRICS}, which padless did not write"):
        train(overwrite=True)
    assert [path.read_text() for path in Path("m").iterdir()] == ["mine"]


def test_what_a_run_that_was_killed_before_its_first_save_left_is_not_in_the_way(home):
    Path("m").mkdir()
    Path("m", METRICS).write_text('{"step": 1}\n')
    Path("m/.padless-run.lock").touch()
    assert train(steps=1).card["steps"] == 1


def test_metrics_that_a_kill_cut_short_are_mended(tmp_path):
    (tmp_path / METRICS).write_text('{"step": 1}\n{"step": 2}')
    History(tmp_path, loop.TrainerState(schedule=None, step=2), None)
    assert (tmp_path / METRICS).read_text() == '{"step": 1}\n'


@pytest.mark.slow
def test_tensorboard_gets_the_metrics(home):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(tensorboard="board")
    events = EventAccumulator("board").Reload().Scalars("loss")
    assert [(one.step, pytest.approx(one.value)) for one in events] == [one[:2] for one in metrics("m")]


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(home, python):
    """It saves at every step, which takes as long as the step, so about half of the kills land in a save."""
    kills = 12
    options = f"--steps {20 + 12 * kills} --threads 2 --batch-tokens 1024 --d-model 32".split()
    command, chance = (
        ["-m", "padless", "train", "translate", "a.en", "a.de", *options],
        np.random.default_rng(0),
    )
    for _ in range(kills):
        process = python(*command, "--out", "m", "--resume", "--save-minutes", 0)
        if chance.random() < 0.2:  # while it starts, reads and takes up the state
            time.sleep(chance.uniform(1, 3.5))
        else:
            assert any(line.startswith("step") for line in process.stderr)
            time.sleep(chance.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        if checkpoint.is_ours(Path("m")):
            assert checkpoint.read("m").weights
    for last in python(*command, "--out", "m", "--resume"), python(*command, "--out", "whole"):
        assert last.wait() == 0, last.stderr.read()
    assert_equal(checkpoint.read("m").weights, checkpoint.read("whole").weights)
    assert not list(Path("m").glob(".*"))

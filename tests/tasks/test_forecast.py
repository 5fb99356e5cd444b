import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import padless
from padless import Forecaster, PadlessError, PadlessWarning
from padless.cli import app
from padless.tasks.forecast.backtest import chance_of_gains
from padless.tasks.forecast.windows import Windows, to_arrays

QUICKLY = {"steps": 8, "progress": False, "threads": 1}


def hourly(values, name="value", **others):
    return {"time": np.datetime64("2024-01-01T00") + np.arange(len(values)), name: values} | others


def noise(seed, count=2000):
    return np.random.default_rng(seed).standard_normal(count)


def walk(seed, count=2000):
    return 100 * np.exp(0.01 * noise(seed, count).cumsum())


def seasonal(seed, count=2000):
    return 3 * np.sin(2 * np.pi * np.arange(count) / 24) + noise(seed, count)


@pytest.fixture(scope="module")
def on_prices():
    return Forecaster.train(hourly(walk(0), "close"), 5, **QUICKLY)


def test_the_command_with_a_saved_model(on_prices, tmp_path):
    on_prices.save(tmp_path / "m")
    polars.DataFrame({"close": walk(0)}).with_columns(
        time=hourly(walk(0))["time"].astype("M8[ms]")
    ).write_csv(tmp_path / "t.csv")
    done = CliRunner().invoke(app, ["forecast", str(tmp_path / "t.csv"), "--model", str(tmp_path / "m")])
    assert done.stdout.startswith("time,median,lower,upper\n2024-03-24T08:00:00,")


def test_a_random_walk_shows_the_last_values_error_and_no_skill(on_prices):
    prices, result = walk(0), on_prices.forecast(hourly(walk(0), "close"))
    errors = np.array([prices[origin : origin + 5] - prices[origin - 1] for origin in range(1600, 1996)])
    found = result.backtest
    assert found["windows"] == len(errors)
    assert_allclose(
        [found[score]["last_value"] for score in ("mae", "mse", "pinball")],
        [abs(errors).mean(), (errors**2).mean(), abs(errors).mean() / 2],
    )
    assert not found["beats_baseline"]
    assert "does not beat" in result.verdict
    assert 0.72 < found["coverage"] < 0.88
    assert result.rows[0]["time"] == "2024-03-24T08:00:00"
    assert result.rows[0]["median"] == pytest.approx(prices[-1])


def test_a_noisy_season_is_foreseen():
    table = hourly(seasonal(0))
    assert Forecaster.train(table, 12, **QUICKLY).forecast(table).backtest["beats_baseline"]


@pytest.mark.parametrize(("name", "values"), [("close", walk(1)), ("load", seasonal(1))])
def test_nothing_after_a_cut_off_changes_the_model_or_the_forecast_made_there(name, values):
    found = []
    for factor in 1, 1000:
        later = np.where(np.arange(2000) < 1600, 1, factor)
        table = hourly(values * later, name, volume=walk(2) * later)
        model = Forecaster.train(table, 5, target=name, covariate="volume", **QUICKLY)
        found.append((model.task_settings, model.forecast(table).tested.band[:, 0].tolist()))
    assert found[0] == found[1]


def test_every_window_counts_whatever_the_batch_size():
    table = hourly(seasonal(2, 700))
    model = Forecaster.train(table, 4, split=(400, 100, 104), **QUICKLY)
    found = [model.forecast(table, windows_at_once=size).backtest for size in (1, 32, 128)]
    assert [one["windows"] for one in found] == [101] * 3
    assert_allclose([one["mse"]["model"] for one in found], found[0]["mse"]["model"], rtol=1e-9)


def test_a_gap_is_reported_filled_from_the_past_and_never_scored():
    values, kept = np.arange(500.0), np.r_[:450, 456:500]
    table = {name: column[kept] for name, column in hourly(values).items()}
    model = Forecaster.train(table, 1, **QUICKLY)
    result = model.forecast(table)
    assert result.to_dict()["gaps"] == [{"from": "2024-01-19T18:00:00", "steps": 6}]
    assert result.backtest["windows"] == 94
    assert result.backtest["mae"]["last_value"] == pytest.approx(
        (93 + 7) / 94
    )  # seven hours lie across the gap


def test_quantiles_never_cross_even_with_random_weights(on_prices):
    weights = {
        name: 3 * noise(0, w.size).reshape(w.shape).astype("f") for name, w in on_prices.saved.weights.items()
    }
    windows = Windows(to_arrays(on_prices.read(hourly(walk(3), "close")), on_prices.task_settings.layout))
    found = Forecaster(replace(on_prices.saved, weights=weights)).quantiles(
        windows.batch(*windows.within(0, 2000))
    )
    assert (np.diff(found["model"], axis=0) >= 0).all()


def test_a_saved_model_is_tested_only_after_what_it_saw_and_uses_the_newest_rows(on_prices, tmp_path):
    on_prices.save(tmp_path)
    model, fresher = padless.load(tmp_path), hourly(walk(0, 2100), "close")
    result = model.forecast(fresher)
    assert (result.backtest["windows"], result.to_dict()["last_value"]) == (496, walk(0, 2100)[-1])
    assert_array_equal(result.quantiles, on_prices.forecast(fresher).quantiles)
    assert model.forecast(hourly(walk(0, 1602), "close")).backtest is None
    with pytest.raises(PadlessError, match="steps of 2 hours, and the model of 1 hour"):
        model.forecast({name: column[::2] for name, column in fresher.items()})


def test_several_series_and_targets_are_scored_in_standard_deviations():
    def table(size):
        sides = [
            hourly(size * seasonal(n, 400), other=seasonal(n + 2, 400), symbol=[name] * 400)
            for n, name in enumerate("ab")
        ]
        return {name: np.concatenate([side[name] for side in sides]) for name in sides[0]}

    small, large = (
        Forecaster.train(table(n), 3, target="all", **QUICKLY).forecast(table(n)) for n in (1, 1024)
    )
    assert [(row["series"], row["target"]) for row in small.rows[::3]] == [
        (s, t) for s in "ab" for t in ("value", "other")
    ]
    assert small.backtest["mse"] == pytest.approx(large.backtest["mse"], rel=1e-3)


def test_a_model_reads_a_table_as_it_read_its_own(tmp_path):
    ordered = np.datetime64("2024-01-01") + np.arange(300)
    table = {"shipped": ordered + 30, "ordered": ordered, "sales": np.arange(300) % 7}
    Forecaster.train(table, 3, time="ordered", **QUICKLY).save(tmp_path)
    model = padless.load(tmp_path)
    assert model.evaluate(table)["from"] == str(ordered[240])
    assert padless.forecast(table, model=tmp_path, progress=False).rows[0]["time"] == str(ordered[-1] + 1)
    assert model.forecast(table, time="shipped").backtest is None


def test_rows_that_were_seen_are_not_tested_on_under_other_times(tmp_path):
    values = seasonal(3, 500)
    model = Forecaster.train(values[100:400], 2, **QUICKLY)  # it sees up to 340
    assert model.evaluate(values[100:400])["from"] == 240
    assert model.evaluate(values)["from"] == 340
    assert model.forecast(values[:330]).backtest is None
    result = model.forecast(values.tolist())
    assert result.rows[0]["time"] == 500
    result.plot(tmp_path / "p.png")


def test_a_few_fresh_rows_keep_to_the_models_calendar():
    days = np.busday_offset("2024-01-01", np.arange(210))
    model = Forecaster.train({"date": days[:200], "y": noise(0, 200)}, 1, **QUICKLY)
    assert model.forecast({"date": days[200:], "y": noise(1, 10)}).rows[0]["time"] == "2024-10-21"


def test_a_short_series_is_named_and_left_out_before_training():
    table = hourly(seasonal(0, 203), store=["old"] * 200 + ["new"] * 3)
    with pytest.warns(PadlessWarning, match="left out 1 series .*: new"):
        model = Forecaster.train(table, 2, **QUICKLY)
    with pytest.warns(PadlessWarning, match="left out 1 series .*: new"):
        found = model.forecast(table).to_dict()
    assert (found["left_out"], found["rows"], len(found["forecast"])) == (["new"], 200, 2)


def test_a_constant_series_is_forecast_as_itself():
    table = hourly(np.full(200, 7.0))
    assert_allclose(Forecaster.train(table, 3, **QUICKLY).forecast(table).quantiles, 7, atol=1e-6)


def test_too_few_rows_for_the_horizon():
    with pytest.raises(PadlessError, match=r"100 steps, too few .* horizon of 30 .* Lower --horizon"):
        Forecaster.train(hourly(seasonal(0, 100)), 30, **QUICKLY)


@pytest.mark.parametrize("horizon", [1, 24])
def test_the_verdict_allows_for_overlapping_windows(horizon):
    luck = (np.convolve(noise(seed, 400 + horizon), np.ones(horizon), "valid") for seed in range(1000))
    assert 0.01 < np.mean([chance_of_gains(gains, horizon) < 0.025 for gains in luck]) < 0.04


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="a child cannot be sent Ctrl-C there")
def test_ctrl_c_gives_no_forecast_and_no_verdict(tmp_path):
    (tmp_path / "t.csv").write_text("ds,y\n" + "".join(f"{n},{y}\n" for n, y in enumerate(seasonal(0))))
    command = [sys.executable, "-m", "padless", "forecast", "t.csv", "--horizon", "3", "--minutes", "5"]
    with subprocess.Popen(
        [*command, "--threads", "1"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as child:
        next(line for line in child.stderr if line.startswith("Training"))
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=120)
    assert (child.returncode, out) == (130, "")
    assert "beat" not in err
    assert "Traceback" not in err


@pytest.mark.slow
def test_the_command(tmp_path):
    table = hourly(walk(4, 300))
    lines = [f"{time}:00,{value}" for time, value in zip(*table.values(), strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["time,$a_{$ price", *lines]))

    def run(*arguments):
        command = [sys.executable, "-m", "padless", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run("train", "forecast", "t.csv", "--horizon", "2", "--steps", "5", "--out", "m").returncode == 0
    done = run("forecast", "t.csv", "--model", "m", "--plot", "p.png")
    assert done.stdout.startswith("time,median,lower,upper\n2024-01-13T12:00:00,")
    assert "in steps of 1 hour" in done.stderr
    assert "does not beat" in done.stderr
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(run("evaluate", "m", "t.csv", "--time", "time", "--json").stdout)["windows"] == 59
    found = json.loads(run("forecast", "t.csv", "--horizon", "2", "--json").stdout)  # in worker processes
    assert (found["rows"], len(found["forecast"]), found["backtest"]["windows"]) == (300, 2, 59)


@pytest.mark.slow
def test_random_walks_are_seldom_called_skill():
    tables = [hourly(walk(seed), "close" if seed % 2 else "value") for seed in range(20)]
    options = QUICKLY | {"steps": 30}
    assert sum(Forecaster.train(t, 7, **options).forecast(t).backtest["beats_baseline"] for t in tables) <= 2


def test_a_model_that_did_not_record_its_time_column_finds_it_or_asks(tmp_path):
    ordered = np.datetime64("2024-01-01") + np.arange(300)
    table = polars.DataFrame({"shipped": ordered + 30, "ordered": ordered, "sales": np.arange(300) % 7})
    Forecaster.train(table, 3, time="ordered", **QUICKLY).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["task"]["reading"], config["task"]["fingerprints"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    model, fresher = padless.load(tmp_path), table[100:]
    assert model.forecast(table).rows[0]["time"] == str(ordered[-1] + 1)
    with pytest.raises(PadlessError, match="Name it with --time: shipped or ordered"):
        model.forecast(fresher)
    assert model.evaluate(fresher, time="ordered")["from"] == str(ordered[240])
    assert model.evaluate(fresher.with_columns(shipped="ordered"))["from"] == str(ordered[240])


@pytest.mark.parametrize(
    "change",
    [{"reach": [1.0]}, {"offsets": []}, {"patch": 0}, {"lookback": 8}, {"seasons": []}, {"horizon": 9}],
)
def test_settings_that_do_not_fit_the_network_are_damage(on_prices, tmp_path, change):
    on_prices.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    task = config["task"]
    (task if change.keys() <= task.keys() else task["layout"]).update(change)
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(PadlessError, match=r"config\.json is damaged"):
        padless.load(tmp_path)

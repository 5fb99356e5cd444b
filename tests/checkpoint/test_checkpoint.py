import itertools
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import padless
import padless.torch as pt
from padless import PadlessError, Tokenizer


def tiny(**options):
    return pt.Transformer(300, d_model=8, num_heads=2, d_ff=12, encoder_layers=1, decoder_layers=1, **options)


@pytest.fixture
def folder(tmp_path):
    pt.save(tiny(), tmp_path / "model", Tokenizer.train(["a b a b"], 300))
    return tmp_path / "model"


@pytest.mark.parametrize(
    "layer",
    [
        tiny(positions="learned", gated=True, tie_embeddings=False),
        pt.TokenEmbedding(9, 4),
        pt.MultiHeadAttention(4, 2, rotary=True),
        pt.FeedForward(4, 5),
        pt.EncoderLayer(4, 2, 5),
        pt.DecoderLayer(4, 2, 5),
        pt.Encoder(2, 4, 2, 5, norm_first=True),
        pt.Decoder(2, 4, 2, 5, cross_attention=False),
    ],
)
def test_every_layer_comes_back_and_loading_draws_no_random_numbers(layer, tmp_path):
    pt.save(layer, tmp_path)
    state = torch.get_rng_state()
    loaded = pt.load(tmp_path)
    assert torch.equal(state, torch.get_rng_state())
    assert (type(loaded), loaded.settings) == (type(layer), layer.settings)
    assert_close(loaded.state_dict(), layer.state_dict(), atol=0, rtol=0)
    assert all(weight.requires_grad for weight in loaded.parameters())


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(PadlessError, match="--overwrite"):
        pt.save(tiny(), folder)
    pt.save(tiny(gated=True), folder, overwrite=True)
    assert pt.load(folder).settings.gated
    assert (folder / "notes.txt").read_text() == "mine"


def test_another_programs_config_is_never_replaced(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(PadlessError, match="padless did not write"):
        pt.save(tiny(), tmp_path, overwrite=True)
    assert (tmp_path / "config.json").read_text() == "{}"


def test_a_save_stopped_at_any_moment_leaves_one_whole_model(folder, tmp_path, monkeypatch):
    """A copy of the folder before each call that changes it is what a kill there would leave."""
    old, new, moments = pt.load(folder), tiny(gated=True), itertools.count()

    def copying(function):
        def wrapped(*args, **kwargs):
            shutil.copytree(folder, tmp_path / "moments" / str(next(moments)))
            return function(*args, **kwargs)

        return wrapped

    with monkeypatch.context() as patch:
        for home, name in (os, "fsync"), (Path, "rename"), (Path, "replace"), (Path, "rmdir"):
            patch.setattr(home, name, copying(getattr(home, name)))
        pt.save(new, folder, Tokenizer.train(["c d c d"], 300), overwrite=True)
    seen = set()
    for copy in (tmp_path / "moments").iterdir():
        found = pt.load(copy)
        seen.add(is_new := found.settings.gated)
        assert_close(found.state_dict(), (new if is_new else old).state_dict())
        assert len(Tokenizer.load(copy).encode(["c"])[0]) == (1 if is_new else 2)
        pt.save(old, copy, overwrite=True)
        assert not pt.load(copy).settings.gated
    assert seen == {False, True}


def test_saving_another_model_clears_what_a_run_left_but_saving_the_same_one_keeps_it(folder):
    left = [folder / "training-state.safetensors", folder / "training-metrics.jsonl"]
    for path in left:
        path.touch()
    (folder / ".padless-run").mkdir()
    padless.load(folder).save(folder, overwrite=True)
    assert all(path.exists() for path in left)
    pt.save(tiny(), folder, overwrite=True)
    assert not any(path.exists() for path in [*left, folder / ".padless-run"])


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("attention_norm", torch.nn.RMSNorm(4)),
        ("attention_norm", torch.nn.LayerNorm(4, eps=0.1)),
        ("attention_norm", None),
        ("attention", pt.MultiHeadAttention(4, 1)),
        ("feed_forward.expand", torch.nn.Linear(4, 5)),  # which lacks the activation
        ("feed_forward.contract", torch.nn.Linear(5, 4, bias=False)),
    ],
)
def test_a_part_that_would_not_come_back_is_refused(name, part, tmp_path):
    layer = pt.EncoderLayer(4, 2, 5)
    holder, _, attribute = name.rpartition(".")
    setattr(layer.get_submodule(holder), attribute, part)
    with pytest.raises(PadlessError, match=f"its {name}"):
        pt.save(layer, tmp_path / "layer")
    assert not (tmp_path / "layer").exists()


def test_a_part_that_does_the_same_is_saved(tmp_path):
    layer, x = pt.EncoderLayer(4, 2, 5).eval(), torch.randn(1, 3, 4)
    layer.attention_norm, layer.attention.out = torch.nn.LayerNorm(4), torch.nn.Linear(4, 4)
    pt.save(layer, tmp_path)
    assert_close(pt.load(tmp_path)(x), layer(x))


def test_weights_that_are_not_finite_replace_no_model(folder):
    diverged = tiny()
    diverged.embedding.tokens.weight.data[5] = torch.nan
    with pytest.raises(PadlessError, match="not finite"):
        pt.save(diverged, folder, overwrite=True)
    assert padless.load(folder).saved.config.task_name == "translate"


def zero_second_half(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


@pytest.mark.parametrize("damage", [zero_second_half, lambda content: content[:-4] + b"\xff" * 4])
def test_a_folder_with_no_checksums_opens_and_its_damage_is_noticed(folder, damage):
    config = json.loads((folder / "config.json").read_text())
    del config["checksums"], config["task_name"]
    (folder / "config.json").write_text(json.dumps(config))
    assert isinstance(padless.load(folder), padless.Translator)
    (folder / "model.safetensors").write_bytes(damage((folder / "model.safetensors").read_bytes()))
    with pytest.raises(PadlessError, match="safetensors is damaged"):
        padless.load(folder)


def changed(**changes):
    def change(content):
        config = json.loads(content)
        for name, value in changes.items():
            (config if name in config else config["settings"])[name] = value
        return json.dumps(config).encode()

    return change


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", lambda content: content[:40], "config.json is damaged"),
        ("config.json", lambda _: b'{"model_type": "bert"}', "missing or wrong|names a BertTokenizer"),
        ("config.json", changed(padless_format=2), "Upgrade padless"),
        ("config.json", changed(num_heads=3), "d_model=8 into num_heads=3"),
        ("config.json", changed(d_ff="wide"), "d_ff"),
        ("config.json", changed(colour=1), "colour"),
        ("config.json", changed(d_ff=10), r"is \(12, 8\), but config.json asks for \(10, 8\)"),
        ("config.json", changed(d_model=10**6), "asks for .* weights"),
        ("config.json", changed(task={"longest_source": "x"}), "longest_source"),
        ("config.json", changed(task={"longest_source": 0}), "longest_source"),
        ("config.json", changed(special_tokens={"end": 2}), "damaged"),
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", lambda content: content[:-9], "model.safetensors is damaged"),
        ("model.safetensors", lambda content: content[:-4] + b"\x01" * 4, "not the file that was saved"),
        ("model.safetensors", zero_second_half, "model.safetensors is damaged"),
        (
            "tokenizer.json",
            lambda _: Tokenizer.train(["c d"], 300).text.encode(),
            "tokenizer.json is damaged",
        ),
        ("config.json", changed(task_name="sing"), "'sing'.*Upgrade padless"),
        ("config.json", changed(task={"no_repeat_ngram": -(10**8)}), "no_repeat_ngram"),
        ("model.safetensors", lambda _: pickle.dumps(SystemExit()), "model.safetensors is damaged"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", lambda content: content[:99], "tokenizer.json is damaged"),
    ],
)
def test_damage_is_named(folder, name, damage, message):
    path = folder / name
    path.unlink() if damage is None else path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(PadlessError, match=message):
        padless.load(folder)


def edit_config(folder, **changes):
    (folder / "config.json").write_bytes(changed(**changes)((folder / "config.json").read_bytes()))


def test_a_file_that_was_changed_on_purpose_opens_as_the_message_says(folder):
    (folder / "tokenizer.json").write_text((folder / "tokenizer.json").read_text() + "\n")
    with pytest.raises(PadlessError, match=r'on purpose, delete "tokenizer.json" from "checksums"'):
        padless.load(folder)
    checksums = json.loads((folder / "config.json").read_text())["checksums"]
    del checksums["tokenizer.json"]
    edit_config(folder, checksums=checksums)
    assert padless.load(folder).translate("") == ""


def test_another_models_tokenizer_is_noticed_without_a_checksum(tmp_path):
    tokenizer = Tokenizer.train(["some words, some words"], 300)
    pt.save(pt.TextEncoder(tokenizer.vocab_size, d_model=8, num_heads=2, d_ff=8), tmp_path, tokenizer)
    edit_config(tmp_path, checksums={}, training={"started_from": None})
    assert padless.load(tmp_path).embed("some").shape == (8,)
    (tmp_path / "tokenizer.json").write_text(Tokenizer.train(["a b a b"], 300).text)
    with pytest.raises(PadlessError, match=f"but the model was trained with {tokenizer.vocab_size}"):
        padless.load(tmp_path)
    edit_config(tmp_path, training={}, special_tokens={"padding": 0, "start": 101, "end": 102})
    with pytest.raises(PadlessError, match="ends a text with 2, but the model with 102"):
        padless.load(tmp_path)


def test_an_encoder_that_recorded_its_start_token_as_padding_does_not_mask_it(tmp_path):
    tokenizer = Tokenizer.train(["a b a b"], 300)
    encoder = pt.TextEncoder(300, d_model=8, num_heads=2, d_ff=8).eval()
    pt.save(encoder, tmp_path, tokenizer)
    edit_config(tmp_path, padding_id=1, special_tokens={"padding": 1, "start": 1, "end": 2})
    ids, _ = Tokenizer.load(tmp_path).encoder_inputs(["a", "a b a"])
    assert_close(pt.load(tmp_path)(torch.tensor(ids)), encoder(torch.tensor(ids)))

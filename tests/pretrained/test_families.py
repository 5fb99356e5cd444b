"""transformers judges each family's table."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import padless
import padless.torch as pt
from padless import Classifier, PadlessError, PadlessWarning, Translator
from padless.data.tags.words import Words

ENCODERS = pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])


def exactly(folder):
    return padless.load(folder, precision="float32")


def theirs(model, tokenizer, *texts, **options):
    inputs = tokenizer(*texts, padding=True, return_tensors="pt", **options)
    with torch.no_grad():
        return model(**inputs)[0].numpy(), inputs


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


@ENCODERS
def test_classifiers_on_texts_and_on_pairs_that_must_be_cut(build, texts, family):
    folder, model, tokenizer = build(
        family, "ForSequenceClassification", num_labels=3, max_position_embeddings=40
    )
    classifier = exactly(folder)
    expected, inputs = theirs(model, tokenizer, texts)
    assert_allclose(classifier.logits(texts), expected, atol=1e-4)
    assert_allclose(pt.load(folder)(inputs["input_ids"]).detach(), expected, atol=1e-4)
    first, second = [text * n for n, text in enumerate(texts, 1)], [text * 2 for text in texts[::-1]]
    expected, _ = theirs(model, tokenizer, first, second, truncation=True, max_length=classifier.longest)
    with pytest.warns(PadlessWarning, match="cut"):
        assert_allclose(classifier.logits(zip(first, second, strict=True)), expected, atol=1e-4)


@ENCODERS
def test_taggers(build, texts, family):
    folder, model, tokenizer = build(family, "ForTokenClassification", num_labels=3)
    tagger = exactly(folder)
    found = tagger.token_logits(Words.of(texts, tagger.tokenizer))
    for logits, expected in zip(found, theirs(model, tokenizer, texts)[0], strict=True):
        assert_allclose(logits, expected[1 : len(logits) + 1], atol=1e-4)


@pytest.mark.parametrize("pooling", ["cls", "mean", "max"])
@pytest.mark.parametrize("unit_length", [False, True])
def test_the_declared_pooling_normalisation_and_length(build, texts, pooling, unit_length):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    folder = build("bert")[0]
    modules = [
        Transformer(str(folder), max_seq_length=12),
        Pooling(16, pooling),
        *[Normalize()] * unit_length,
    ]
    model = SentenceTransformer(modules=modules, device="cpu")
    model.save(str(folder / "saved"), create_model_card=False)
    embedder = exactly(folder / "saved")
    with pytest.warns(PadlessWarning, match="limit of 12 tokens"):
        assert_allclose(embedder.embed(texts), model.encode(texts), atol=1e-4)
    ids, _ = embedder.tokenizer.encoder_inputs(["a", "a dog", "a cat sings"])
    found = pt.load(folder / "saved")(torch.from_numpy(ids)).detach()
    assert_allclose(found, model.encode(["a", "a dog", "a cat sings"]), atol=1e-4)


def test_one_cut_text_is_told_of(build, tmp_path):
    folder = build("bert")[0]
    write_json(folder / "tokenizer_config.json", {"model_max_length": 256})
    lines = ["a dog", "dog " * 1000]
    with pytest.warns(PadlessWarning, match="1 input, input 2, was cut to the model's limit of 256"):
        expected = padless.load(folder).embed(lines)
    with pytest.raises(PadlessError, match="input 2 would be cut"):
        padless.load(folder).embed(lines, strict=True)
    command = [sys.executable, "-m", "padless", "embed", folder, "--out", tmp_path / "out.npy"]
    assert (
        "1 input, input 2, was cut"
        in subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr
    )
    assert (
        subprocess.run(
            [*command, "--strict"], input="\n".join(lines[::-1]), capture_output=True, text=True
        ).returncode
        == 1
    )
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)  # the refused run left it alone


def test_robertas_514_positions_hold_512_tokens(build):
    model = pt.load(build("roberta", max_position_embeddings=514)[0])
    assert model(torch.full((1, 512), 5)).shape == (1, 16)
    with pytest.raises(PadlessError, match=r"513 tokens.* 512"):
        model(torch.full((1, 513), 5))


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize(
    ("family", "wishes"),
    [("marian", {}), ("bart", {"forced_bos_token_id": 0, "no_repeat_ngram_size": 2, "min_length": 9})],
)
def test_encoder_decoders_and_their_generation_settings(build, phrasebook, family, wishes):
    folder, model, tokenizer = build(family, "ForSeq2SeqLM")
    config = model.generation_config
    never = [tokenizer.pad_token_id]
    config.update(max_length=16, bad_words_ids=[never], forced_eos_token_id=tokenizer.eos_token_id, **wishes)
    config.save_pretrained(folder)
    lines, translator = [*list(phrasebook)[::23], ">>de<< A  dog ﬁnds Ω."], exactly(folder)
    inputs = tokenizer(lines, padding=True, return_tensors="pt")
    generated = model.generate(**inputs)
    assert translator.translate(lines) == [
        text.strip() for text in tokenizer.batch_decode(generated, skip_special_tokens=True)
    ]

    target = generated[:, :3].clone()
    expected = model(**inputs, decoder_input_ids=target).logits.detach()
    target[:, 0] = translator.tokenizer.start_id
    assert_allclose(
        pt.load(folder)(inputs["input_ids"], target).detach()[..., : expected.shape[-1]], expected, atol=1e-4
    )


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize("family", ["marian", "bart"])
def test_an_encoder_decoder_can_be_fine_tuned(build, phrasebook, family, tmp_path):
    options = {
        "start_from": build(family, "ForSeq2SeqLM")[0],
        "learning_rate": 0.01,
        "progress": False,
        "threads": 1,
    }
    before, after = (
        Translator.train(list(phrasebook), list(phrasebook.values()), steps=steps, **options)
        for steps in (1, 30)
    )
    assert after.card["valid_loss"] < before.card["valid_loss"] - 0.3
    after.save(tmp_path)
    assert padless.load(tmp_path).translate("A dog runs.") == after.translate("A dog runs.")


def test_an_encoder_can_be_fine_tuned(build, phrasebook):
    labels = [text.split()[1] for text in phrasebook]
    options = {"steps": 150, "learning_rate": 0.01, "dropout": 0.0, "progress": False, "threads": 1}
    classifier = Classifier.train(list(phrasebook), labels, start_from=build("bert")[0], **options)
    assert classifier.evaluate(list(phrasebook), labels)["accuracy"] > 0.9


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_other_weight_files_load_and_no_pickle_runs(build, texts):
    folder, model, _ = build("bert")
    model.bfloat16().save_pretrained(folder)
    expected = exactly(folder).embed(texts)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    assert np.array_equal(exactly(folder).embed(texts), expected)
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(folder / "sprung"), 2))
    with pytest.raises(PadlessError, match="more than tensors"):
        padless.load(folder)
    assert not (folder / "sprung").exists()
    model.save_pretrained(folder, max_shard_size="10KB")
    assert np.array_equal(exactly(folder).embed(texts), expected)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"model_type": "t5"},
            "'t5' model. padless opens bart, bert, distilbert, marian, roberta, xlm-roberta",
        ),
        ({"model_type": "bert", "auto_map": {"AutoModel": "theirs.Model"}}, "auto_map"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "relative_key"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, config, message):
    write_json(tmp_path / "config.json", config)
    with pytest.raises(PadlessError, match=message):
        padless.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [("some/model", "could not be reached"), ("./missing", "missing is not a folder. Name")],
)
def test_no_network(tmp_path, name, message):
    settings = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", "padless", "info", name], env=settings, capture_output=True, text=True
    )
    assert message in done.stderr
    assert "Downloading" not in done.stderr
    assert "Traceback" not in done.stderr

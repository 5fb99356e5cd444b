"""transformers' `output_attentions` judges the weights that are drawn."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import padless


def theirs(model, **inputs):
    model.set_attn_implementation("eager")
    with torch.no_grad():
        return model(**inputs, output_attentions=True)


@pytest.mark.parametrize(
    ("family", "head", "text"),
    [
        ("bert", "ForSequenceClassification", ("A dog runs.", "The child sleeps here.")),
        ("roberta", "ForSequenceClassification", ("A dog runs.", "Ein Mädchen singt.")),
        ("distilbert", "ForTokenClassification", "A horse waits in the park."),
        ("bert", "", "A bird sings."),
    ],
)
def test_encoders(build, family, head, text):
    folder, model, tokenizer = build(family, head)
    inputs = tokenizer(*([text] if isinstance(text, str) else text), return_tensors="pt")
    seen = padless.load(folder).attention(text)
    assert_allclose(seen.weights["encoder"], np.concatenate(theirs(model, **inputs).attentions), atol=1e-5)
    assert len(seen.keys["encoder"]) == inputs["input_ids"].shape[1]
    assert not set("".join(seen.keys["encoder"])) & set("#ĠÃ")


@pytest.mark.parametrize("family", ["marian", "bart"])
def test_translators(build, family):
    folder, model, tokenizer = build(family, "ForSeq2SeqLM")
    if family == "bart":
        model.generation_config.forced_bos_token_id = tokenizer.bos_token_id
        model.generation_config.save_pretrained(folder)
    text, target = "A girl sleeps.", "Ein Mädchen schläft."
    expected = theirs(model, **tokenizer(text, text_target=target, return_tensors="pt"))
    seen = padless.load(folder).attention(text, target)
    for part in "encoder", "decoder", "cross":
        assert_allclose(seen.weights[part], np.concatenate(expected[f"{part}_attentions"]), atol=1e-5)
    spelled = "".join(seen.queries["cross"]).translate(dict.fromkeys(map(ord, "·␣")))
    assert spelled.removeprefix("<s>") == "EinMädchenschläft.</s>"

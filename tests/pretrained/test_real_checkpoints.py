"""Real checkpoints against transformers and sentence-transformers. They download about 5 GB."""

import pytest
import torch
from numpy.testing import assert_allclose

import padless
import padless.torch as pt
from padless.data.words import Words

pytestmark = pytest.mark.slow
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "Angela Merkel met Tim Cook in São Paulo, didn't she?",
    "Great!",
    "The plot was thin, the acting was worse, and the 3-hour running time felt like a week. 東京 🙂",
]


def theirs(name, head=""):
    import transformers

    model = getattr(transformers, f"AutoModel{head}").from_pretrained(name).eval().requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def outputs(name, head=""):
    model, tokenizer = theirs(name, head)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    return model(**inputs)[0], inputs


def exactly(name):
    return padless.load(name, precision="float32")


def test_minilm():
    from sentence_transformers import SentenceTransformer

    assert_allclose(exactly(MINILM).embed(TEXTS), SentenceTransformer(MINILM).encode(TEXTS), atol=1e-4)


def test_minilm_keeps_its_score_in_int8(real_data):
    file = real_data / "stsb" / "stsb-en-test.csv"
    exact, int8 = (padless.load(MINILM, precision=p).evaluate(file)["spearman"] for p in ("float32", "int8"))
    assert exact == pytest.approx(0.820, abs=0.0005)
    assert int8 == pytest.approx(exact, abs=0.002)


def test_distilbert_classifier():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    assert_allclose(exactly(name).logits(TEXTS), outputs(name, "ForSequenceClassification")[0], atol=1e-4)


def test_bert_tagger():
    tagger = exactly(name := "dslim/bert-base-NER")
    found = tagger.token_logits(Words.of(TEXTS, tagger.tokenizer))
    for logits, expected in zip(found, outputs(name, "ForTokenClassification")[0], strict=True):
        assert_allclose(logits, expected[1 : len(logits) + 1], atol=1e-4)
    assert [entity.text for entity in tagger.tag(TEXTS[0])] == ["Angela Merkel", "Tim Cook", "São Paulo"]
    assert [entity.text for entity in tagger.tag("Stops:\nPorto\nBergen\tKigali")] == [
        "Porto",
        "Bergen",
        "Kigali",
    ]


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_robertas(name):
    states, inputs = outputs(name)
    ids, real = inputs["input_ids"], inputs["attention_mask"].bool()
    model = pt.load(name).requires_grad_(False)
    assert_allclose(model.encoder(model.embedding(ids), real)[real], states[real], atol=1e-4)
    means = torch.stack([one[mask].mean(0) for one, mask in zip(states, real, strict=True)])
    assert_allclose(exactly(name).embed(TEXTS), means, atol=1e-4)


def test_bart_writes_the_same_greedy_summary(real_data):
    article = " ".join((real_data / "wmt14" / "newstest2014.en").read_text("utf-8").splitlines()[:8])
    model, tokenizer = theirs(name := "facebook/bart-large-cnn", "ForSeq2SeqLM")
    generated = model.generate(**tokenizer([article], return_tensors="pt"), num_beams=1)
    assert exactly(name).translate(article, beam=1) == tokenizer.decode(generated[0], True).strip()

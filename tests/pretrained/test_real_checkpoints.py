"""Real checkpoints against transformers and sentence-transformers. They download about 6 GB.

For each, the task's verb, the layers of both frameworks and the ONNX export give the reference's numbers.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import tokenizers
import torch

import padless
import padless.torch as pt
from padless import PadlessError
from padless.data.tags.words import Words

pytestmark = pytest.mark.slow
assert_close = partial(np.testing.assert_allclose, atol=1e-4, rtol=1e-4)
MINILM, TAGGER, BART = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "dslim/bert-base-NER",
    "facebook/bart-large-cnn",
)
TEXTS = [
    "Angela Merkel met Tim Cook in São Paulo, didn't she?",
    "Great!",
    "The plot was thin, the acting was worse, and the 3-hour running time felt like a week. 東京 🙂",
]
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
ENCODERS = {
    MINILM: "",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "ForSequenceClassification",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "ForSequenceClassification",
    TAGGER: "ForTokenClassification",
    "google-bert/bert-base-cased": "",
    "FacebookAI/roberta-base": "",
    "FacebookAI/xlm-roberta-base": "",
}


def theirs(name, head):
    import transformers

    model = getattr(transformers, f"AutoModel{head}").from_pretrained(name).eval().requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def exactly(name):
    return padless.load(name, precision="float32")


@dataclass
class Reference:
    name: str
    texts: list
    outputs: np.ndarray
    real: np.ndarray | slice  # those of the outputs that are not of padding

    def check(self, found):
        assert_close(np.asarray(found)[self.real], self.outputs[self.real])


@pytest.fixture(scope="module", params=ENCODERS)
def reference(request):
    from sentence_transformers import SentenceTransformer

    name, head = request.param, ENCODERS[request.param]
    texts = PAIRS if name.startswith("cross-encoder") else TEXTS
    if not head:
        return Reference(name, texts, SentenceTransformer(name, device="cpu").encode(texts), slice(None))
    model, tokenizer = theirs(name, head)
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    real = inputs["attention_mask"].bool().numpy() if name == TAGGER else slice(None)
    return Reference(name, texts, model(**inputs).logits.numpy(), real)


def test_the_verb(reference):
    model = exactly(reference.name)
    if model.verb != "tag":
        reference.check((model.embed if model.verb == "embed" else model.logits)(reference.texts))
        return
    found = model.token_logits(Words.of(reference.texts, model.tokenizer))
    for logits, expected in zip(found, reference.outputs, strict=True):
        assert_close(logits, expected[1 : len(logits) + 1])


def test_the_default_precision_gives_nearly_the_same_vectors(reference):
    """Of a model with a head, those that the head is given."""
    saved = exactly(reference.name).saved
    saved.config.settings |= {"labels": (), "pooler": "none", "pooling": "mean"}
    saved.config.task = {}
    saved.weights = {name: w for name, w in saved.weights.items() if not name.startswith(("head", "pooler"))}
    texts = [*TEXTS, " ".join(TEXTS * 4)]
    found, exact = (padless.Embedder(saved, precision=one).embed(texts) for one in ("int16", "float32"))
    cosines = (found * exact).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(exact, axis=1)
    assert cosines.min() >= 0.9999


def test_the_torch_layers(reference):
    inputs = padless.Tokenizer.load(reference.name).encoder_inputs(reference.texts)
    reference.check(pt.load(reference.name)(*map(torch.from_numpy, inputs)).detach())


def test_the_keras_layers(reference):
    keras, pk = pytest.importorskip("keras"), pytest.importorskip("padless.keras")
    inputs = padless.Tokenizer.load(reference.name).encoder_inputs(reference.texts)
    reference.check(keras.ops.convert_to_numpy(pk.load(reference.name)(inputs)))


def test_the_export(reference, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    exactly(reference.name).export_onnx(tmp_path)
    encoded = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode_batch(reference.texts)
    known = {"ids": [one.ids for one in encoded], "types": [one.type_ids for one in encoded]}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    reference.check(session.run(None, {one.name: known[one.name] for one in session.get_inputs()})[0])


def test_minilm_keeps_its_score_in_int8(real_data):
    file = real_data / "stsb" / "stsb-en-test.csv"
    exact, int8 = (padless.load(MINILM, precision=p).evaluate(file)["spearman"] for p in ("float32", "int8"))
    assert exact == pytest.approx(0.820, abs=0.0005)
    assert int8 == pytest.approx(exact, abs=0.002)


def test_the_tagger_finds_names_and_places():
    found = exactly(TAGGER).tag([TEXTS[0], "Stops:\nPorto\nBergen\tKigali"])
    assert [[entity.text for entity in entities] for entities in found] == [
        ["Angela Merkel", "Tim Cook", "São Paulo"],
        ["Porto", "Bergen", "Kigali"],
    ]


@pytest.mark.parametrize(
    "name", ["distilbert/distilbert-base-cased-distilled-squad", "facebook/bart-large-mnli"]
)
def test_other_heads_are_refused(name):
    with pytest.raises(PadlessError, match="head"):
        padless.load(name)


@dataclass
class Summary:
    article: str
    text: str
    source: np.ndarray
    opening: np.ndarray  # its first ids
    logits: np.ndarray  # after each of them


@pytest.fixture(scope="module")
def summary():
    model, tokenizer = theirs(BART, "ForSeq2SeqLM")
    article = (
        "The town's only bridge closed on Monday after engineers found cracks in two of its piers. Buses now "
        "take a detour of 14 miles, and the school has moved its first lesson to ten o'clock. The council "
        "expects repairs to last until spring and to cost about two million pounds. A ferry for walkers and "
        "cyclists will start next week, and shopkeepers on both banks have asked for it to be free."
    )
    source = tokenizer([article], return_tensors="pt")["input_ids"]
    written = model.generate(source, num_beams=1)
    logits = model(source, decoder_input_ids=written[:, :6]).logits
    text = tokenizer.decode(written[0], skip_special_tokens=True).strip()
    return Summary(article, text, source.numpy(), written[:, :6].numpy(), logits.numpy())


def test_bart_writes_the_same_greedy_summary(summary):
    assert exactly(BART).translate(summary.article, beam=1) == summary.text


def test_barts_torch_layers(summary):
    found = pt.load(BART)(torch.from_numpy(summary.source), torch.from_numpy(summary.opening))
    assert_close(found.detach(), summary.logits)


def test_barts_keras_layers(summary):
    keras, pk = pytest.importorskip("keras"), pytest.importorskip("padless.keras")
    assert_close(keras.ops.convert_to_numpy(pk.load(BART)((summary.source, summary.opening))), summary.logits)


def test_barts_export(summary, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    exactly(BART).export_onnx(tmp_path)
    source = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(summary.article).ids
    encoder, decoder = (onnxruntime.InferenceSession(tmp_path / f"{n}.onnx") for n in ("encoder", "decoder"))
    memory, mask = encoder.run(None, {"source": [source]})
    past = memory[:, :, :, :0]
    for newest, expected in zip(summary.opening.T, summary.logits[0], strict=True):
        inputs = {"newest": newest, "past": past, "memory": memory, "memory_mask": mask}
        (logits,), past = decoder.run(None, inputs)
        assert_close(logits, expected)

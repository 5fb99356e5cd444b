"""Each setting of an imported encoder does what it does in transformers, or is refused."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import padless
import padless.torch as pt
from padless import PadlessError
from padless.pretrained import open_model

pytestmark = pytest.mark.filterwarnings("ignore:.*cut to")
CONFIG, TOKENIZER = "config.json", "tokenizer_config.json"
TEXTS = [
    "A Dog runs in Zürich.",
    "Ein Mädchen [E1] singt 犬 zebrafish",
    "a",
    "The man waits here often. " * 9,
]
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
MODULES = [
    {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
    {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    {"idx": 2, "name": "2", "path": "2_Normalize", "type": "sentence_transformers.models.Normalize"},
]
SENTENCES = {"modules.json": MODULES, "1_Pooling/config.json": {"word_embedding_dimension": 16}}


@pytest.fixture(scope="module")
def originals(build):
    """Classifiers with two spare rows, and with their vocabularies in the older files alone."""
    made = {}
    for family in "bert", "distilbert", "roberta":
        folder, model, tokenizer = build(family, "ForSequenceClassification", max_position_embeddings=40)
        model.resize_token_embeddings(len(tokenizer) + 2, mean_resizing=False)
        model.save_pretrained(folder)
        made[family] = folder, tokenizer
    return made


@pytest.fixture
def changed(originals, tmp_path):
    def changed(family, changes, *, whole_tokenizer=False):
        folder, tokenizer = originals[family]
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        if whole_tokenizer:
            tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
        for file, change in changes.items():
            (path := tmp_path / file).parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(json.loads(path.read_text()) | change if path.exists() else change))
        return tmp_path

    return changed


def assert_as_in_transformers(folder):
    import transformers

    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ours, layers = padless.load(folder, precision="float32"), pt.load(folder).requires_grad_(False)
    for texts in TEXTS, PAIRS:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=ours.longest, return_tensors="pt")
        expected = model(**inputs).logits
        assert_allclose(ours.logits(texts), expected, atol=1e-4)
        assert_allclose(layers(inputs["input_ids"], inputs.get("token_type_ids")), expected, atol=1e-4)


FOLLOWED = {
    "case": ("bert", {TOKENIZER: {"do_lower_case": False}}),
    "accents": ("bert", {TOKENIZER: {"strip_accents": False, "tokenize_chinese_chars": False}}),
    "the side that is cut": ("bert", {TOKENIZER: {"truncation_side": "left", "model_max_length": 12}}),
    "the older name of the length": ("bert", {TOKENIZER: {"max_len": 12}}),
    "no token types": ("bert", {TOKENIZER: {"model_input_names": ["input_ids", "attention_mask"]}}),
    "other marks": ("bert", {"special_tokens_map.json": {"cls_token": "[MASK]"}}),
    "a marker": ("bert", {TOKENIZER: {"additional_special_tokens": ["[E1]"]}}),
    "a marker as text": (
        "bert",
        {TOKENIZER: {"additional_special_tokens": ["[E1]"], "split_special_tokens": True}},
    ),
    "the config's padding is the start": ("bert", {CONFIG: {"pad_token_id": 2}}),
    "another name for the heads": ("distilbert", {CONFIG: {"num_attention_heads": 4}}),
    "a space in front": ("roberta", {TOKENIZER: {"add_prefix_space": True, "do_lower_case": True}}),
    "positions from the start token": ("roberta", {CONFIG: {"pad_token_id": 0}}),
    "positions from an unused token": ("roberta", {CONFIG: {"pad_token_id": 3}}),
}


@pytest.mark.parametrize("whole_tokenizer", [False, True])
@pytest.mark.parametrize("name", FOLLOWED)
def test_settings_are_followed(changed, name, whole_tokenizer):
    assert_as_in_transformers(changed(*FOLLOWED[name], whole_tokenizer=whole_tokenizer))


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("file", ["added_tokens.json", TOKENIZER])
def test_added_tokens(changed, originals, family, file):
    first = len(originals[family][1])
    ids = {"zebrafish": first + 1, "Zürich": first}
    numbered = {"added_tokens_decoder": {id: {"content": text} for text, id in ids.items()}}
    folder = changed(family, {file: numbered if file == TOKENIZER else ids})
    assert first + 1 in padless.Tokenizer.load(folder).encode(TEXTS)[1]
    assert_as_in_transformers(folder)


def test_a_tokenizer_of_no_class_is_taken_as_it_is(changed):
    options = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "do_lower_case": False}
    assert_as_in_transformers(changed("bert", {TOKENIZER: options}, whole_tokenizer=True))


def test_stale_keys_change_nothing(changed):
    config = {"directionality": "bidi", "pooler_fc_size": 768, "output_past": True, "_num_labels": 9}
    config |= {"pruned_heads": {}, "eos_token_ids": 0, "num_beams": 1, "do_sample": False, "top_k": 50}
    options = {"do_basic_tokenize": True, "init_inputs": [], "full_tokenizer_file": "/gone", "stride": 0}
    options |= {"model_max_length": int(1e30), "mask_token": {"content": "[MASK]", "__type": "AddedToken"}}
    assert_as_in_transformers(changed("bert", {CONFIG: config, TOKENIZER: options}))


def test_what_is_imported_is_the_same_once_saved(changed, tmp_path):
    options = {"truncation_side": "left", "additional_special_tokens": ["[E1]"]}
    model = padless.load(changed("bert", {TOKENIZER: options}), precision="float32")
    model.save(tmp_path / "saved")
    again = padless.load(tmp_path / "saved", precision="float32")
    assert np.array_equal(again.logits(PAIRS), model.logits(PAIRS))


@pytest.mark.parametrize(
    "changes",
    [
        {"config_sentence_transformers.json": {"truncate_dim": 5}},
        {"config_sentence_transformers.json": {"prompts": {"query": ""}, "default_prompt_name": "query"}},
        {"sentence_roberta_config.json": {"max_seq_length": 9, "do_lower_case": True}},
    ],
)
def test_sentence_transformers_settings_are_followed_and_any_head_is_left_out(changed, changes):
    from sentence_transformers import SentenceTransformer

    folder = changed("roberta", SENTENCES | {TOKENIZER: {"model_max_length": 38}} | changes)
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    assert_allclose(padless.load(folder, precision="float32").embed(TEXTS), expected, atol=1e-4)


def test_a_cross_encoder_as_sentence_transformers_saves_it(changed, tmp_path):
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(str(changed("bert", {})), device="cpu", max_length=20)
    model.save(str(tmp_path / "saved"), create_model_card=False)
    found = padless.load(tmp_path / "saved", precision="float32").logits(PAIRS)
    assert_allclose(found, model.predict(PAIRS), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        (CONFIG, {"a_later_invention": 1}),
        (CONFIG, {"hidden_act": "gelu_new"}),
        (CONFIG, {"hidden_size": "wide"}),
        (CONFIG, {"is_decoder": True}),
        (CONFIG, {"pruned_heads": {"0": [1]}}),
        (CONFIG, {"quantization_config": {"load_in_8bit": True}}),
        (CONFIG, {"pad_token_id": 2}),
        (CONFIG, {"pad_token_id": 70}),
        (CONFIG, {"tokenizer_class": "PhobertTokenizer"}),
        (TOKENIZER, {"a_later_invention": 1}),
        (TOKENIZER, {"tokenizer_class": "BertJapaneseTokenizer"}),
        (TOKENIZER, {"truncation_side": "middle"}),
        (TOKENIZER, {"auto_map": {"AutoTokenizer": ["theirs.Tokenizer", None]}}),
        ("sentence_bert_config.json", {"tokenizer_args": {"do_lower_case": True}}),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}),
        ("config_sentence_transformers.json", {"default_prompt_name": "q", "prompts": {"q": "query: "}}),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}),
        ("2_Normalize/config.json", {"module_input_name": "token_embeddings"}),
    ],
)
def test_other_settings_are_refused_by_name_and_without_the_weights(changed, file, change):
    folder = changed("roberta", SENTENCES | {file: change})
    (folder / "model.safetensors").unlink()
    with pytest.raises(PadlessError, match=next(iter(change))):
        open_model(folder)


@pytest.mark.parametrize(
    "name", ["BertForQuestionAnswering", "BertLMHeadModel", "BertForSpanClassification", "DPRContextEncoder"]
)
def test_other_heads_are_refused(changed, name):
    with pytest.raises(PadlessError, match=f"{name}, and padless does not implement its head"):
        open_model(changed("bert", {CONFIG: {"architectures": [name]}}))


def test_an_adapter_beside_the_weights_is_not_ignored(changed):
    with pytest.raises(PadlessError, match="PEFT adapter"):
        open_model(changed("bert", {"adapter_config.json": {"peft_type": "LORA"}}))


def test_modules_in_another_order_are_refused(changed):
    with pytest.raises(PadlessError, match="Transformer, Normalize, Pooling"):
        open_model(changed("bert", SENTENCES | {"modules.json": [MODULES[0], MODULES[2], MODULES[1]]}))


def test_weights_are_mapped_and_changing_them_leaves_the_file_alone(changed):
    file = changed("bert", {}) / "model.safetensors"
    before, weights = file.read_bytes(), open_model(file.parent).weights
    assert not any(weight.flags.owndata for weight in weights.values())
    for weight in weights.values():
        weight += 1
    assert file.read_bytes() == before


@pytest.mark.parametrize("filler", [b"", b"\0"])
def test_weights_whose_download_broke_off_are_damage(changed, filler):
    file = changed("bert", {}) / "model.safetensors"
    content = file.read_bytes()
    file.write_bytes(content[:-10_000] + filler * 10_000)
    with pytest.raises(PadlessError, match="is damaged"):
        open_model(file.parent)


def test_only_pickled_weights_need_torch(changed, monkeypatch):
    folder = changed("bert", {})
    torch.save({}, folder / "pytorch_model.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    open_model(folder)
    (folder / "model.safetensors").unlink()
    with pytest.raises(PadlessError, match="only by PyTorch, which is not installed"):
        open_model(folder)

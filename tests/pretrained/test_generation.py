"""transformers judges each generation setting."""

import json
import math
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch

import padless
from padless import PadlessError
from padless.runtime.beam_search import BeamSearch
from padless.runtime.decoding import Decoding, Request

pytestmark = pytest.mark.filterwarnings("ignore:.*cut off")


class Writer:
    """A tiny checkpoint whose generation settings can be changed."""

    def __init__(self, build, family, lines):
        self.folder, self.model, self.tokenizer = build(family, "ForSeq2SeqLM")
        self.lines, self.inputs = lines, self.tokenizer(lines, padding=True, return_tensors="pt")
        self.end, self.padding = self.tokenizer.eos_token_id, self.tokenizer.pad_token_id
        self.usual = json.loads((self.folder / "generation_config.json").read_text())
        self.usual |= {"max_length": 12, "bad_words_ids": [[self.padding]], "min_new_tokens": 1}
        self.written = self.theirs({}).sequences[:, 1:].tolist()
        self.first = self.written[0][0]
        self.common = Counter(token for ids in self.written for token in ids).most_common(1)[0][0]

    def ours(self, wishes):
        (self.folder / "generation_config.json").write_text(json.dumps(self.usual | wishes))
        return padless.load(self.folder, precision="float32")

    def theirs(self, wishes, **options):
        from transformers import GenerationConfig

        self.model.generation_config = GenerationConfig(**self.usual | wishes)
        return self.model.generate(**self.inputs, return_dict_in_generate=True, **options)

    def their_texts(self, wishes):
        texts = self.tokenizer.batch_decode(self.theirs(wishes).sequences, skip_special_tokens=True)
        return [text.strip() for text in texts]


@pytest.fixture(scope="module", params=["marian", "bart"])
def writer(build, phrasebook, request):
    return Writer(build, request.param, list(phrasebook)[::37])


WISHES = {
    "repetition": lambda w: {"repetition_penalty": 3.0},
    "a bad word": lambda w: {"bad_words_ids": [[w.padding], [w.common], [w.end]]},
    "a bad phrase": lambda w: {"bad_words_ids": [[w.padding], w.written[0][:2], w.written[1][1:4]]},
    "suppressed": lambda w: {"suppress_tokens": [w.common, w.first]},
    "suppressed at first": lambda w: {"begin_suppress_tokens": [w.first]},
    "suppressed after a forced token": lambda w: {
        "forced_bos_token_id": w.first,
        "begin_suppress_tokens": [w.written[0][1]],
    },
    "two ends": lambda w: {"eos_token_id": [w.end, w.common]},
    "two ends, not too soon": lambda w: {"eos_token_id": [w.common, w.end], "min_new_tokens": 4},
    "no forced end": lambda w: {"forced_eos_token_id": None},
    "new tokens": lambda w: {"max_new_tokens": 5},
    "repeats and a penalty": lambda w: {"no_repeat_ngram_size": 2, "repetition_penalty": 0.8},
}


@pytest.mark.parametrize("name", WISHES)
def test_greedy_search_writes_the_same(writer, name):
    wishes = WISHES[name](writer)
    expected = writer.their_texts(wishes)
    assert expected != writer.their_texts({})
    assert writer.ours(wishes).translate(writer.lines) == expected


@pytest.mark.parametrize("renormalise", [False, True])
def test_beam_search_gives_the_same_scores(writer, renormalise):
    ends = list(range(len(writer.tokenizer)))[::2]  # so that beams end before the limit
    wishes = {"num_beams": 3, "repetition_penalty": 1.5, "renormalize_logits": renormalise}
    wishes |= {"eos_token_id": [writer.end, *ends], "min_new_tokens": 3, "early_stopping": "never"}
    wishes |= {"length_penalty": 0.0, "suppress_tokens": [writer.first]}
    expected = writer.theirs(wishes, output_scores=True).sequences_scores
    translator = writer.ours(wishes)
    search = replace(translator.search(), margin=math.inf)
    sources = writer.tokenizer(writer.lines)["input_ids"]
    decoding, found = Decoding(translator.runner, BeamSearch(search, translator.settings.vocab_size)), {}
    decoding.add([Request(key, source, search.prompt, 10) for key, source in enumerate(sources)])
    while decoding.rows:
        found.update(decoding.step())
    scores = torch.tensor([found[key][0].score for key in range(len(sources))])
    torch.testing.assert_close(scores, expected, atol=1e-3, rtol=0)


def test_plain_bans_need_no_score_for_every_token(writer):
    translator = writer.ours({"renormalize_logits": True})
    assert translator.search().penalties is None


@pytest.mark.parametrize(
    "wishes",
    [
        {"do_sample": True},
        {"encoder_no_repeat_ngram_size": 2},
        {"sequence_bias": [[[5], -1.0]]},
        {"num_beam_groups": 2},
        {"no_repeat_ngram_size": -1},
        {"eos_token_id": 7},
        {"forced_eos_token_id": 7},
        {"a_later_invention": 1},
    ],
)
def test_other_settings_are_refused_by_name(writer, wishes):
    with pytest.raises(PadlessError, match=next(iter(wishes))):
        writer.ours(wishes)


@pytest.fixture(scope="module")
def saved(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    padless.load(build("bart", "ForSeq2SeqLM")[0]).save(folder)
    return folder


@pytest.mark.parametrize(
    "damage",
    [
        {"no_repeat_ngram": -100000000},
        {"no_repeat_ngram": 2**63},
        {"first_id": 10**6},
        {"first_id": -5},
        {"banned_ids": [10**6]},
        {"banned_ids": list(range(320))},
        {"banned_phrases": [[3, 10**6]]},
        {"other_end_ids": [2**70]},
        {"beam": 10**9},
        {"length_penalty": math.nan},
        {"output_ratio": 1e308},
        {"shortest_output": 2**64},
        {"repetition_penalty": 0},
    ],
)
def test_impossible_numbers_in_a_saved_folder_are_damage(saved, tmp_path, damage):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    config = json.loads((saved / "config.json").read_text())
    config["task"] |= damage
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(PadlessError, match=r"config\.json is damaged"):
        padless.load(tmp_path).translate("A dog runs.")


def test_marian_closes_up_spaces_if_its_tokenizer_says_so(build):
    import transformers

    folder = build("marian", "ForSeq2SeqLM")[0]
    (folder / "tokenizer_config.json").write_text('{"clean_up_tokenization_spaces": true}')
    ours, theirs = padless.Tokenizer.load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    ids = ours.encode(["A dog runs . A cat sings ."])
    assert ours.decode(ids) == theirs.batch_decode(ids) == ["A dog runs. A cat sings."]

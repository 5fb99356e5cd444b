import pickle
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from padless import PadlessError, Tokenizer
from padless.data.texts.demo import demo_pairs
from padless.data.tokens import word_cache
from padless.model.packing import Packed
from padless.training.data import split_subwords

TEXTS = list(demo_pairs(300))
TOKENIZER = Tokenizer.train(TEXTS, 400)


@settings(max_examples=300)
@given(st.text())
@example("  two  spaces\t\r\n ")
@example("<s> is text, like </s> and <pad>")
@example("e\u0301 é 👩‍👩‍👧 \ufffd Ġ")
def test_any_text_comes_back(text):
    (ids,) = TOKENIZER.encode([text])
    assert TOKENIZER.decode([ids]) == [text]
    assert TOKENIZER.encode(["", text, "March", text])[1::2] == [ids, ids]
    assert not set(ids) & set(TOKENIZER.special_tokens.values())


def test_pairs_are_shifted_by_one_and_padded():
    (source, target), labels = TOKENIZER.pairs(["March", "1 March"], ["12", "3"])
    assert source[0].tolist() == [*TOKENIZER.encode(["March"])[0], 2, 0, 0]
    assert (target[:, 0] == TOKENIZER.start_id).all()
    assert target[0, 1:].tolist() == labels[0, :-1].tolist()
    assert labels[1, -2:].tolist() == [TOKENIZER.end_id, TOKENIZER.padding_id]


def test_split_subwords_spell_the_same_text():
    whole = Packed.of(TOKENIZER.encode(TEXTS))
    split, _ = split_subwords(whole, TOKENIZER.halves(), 0.5, np.random.default_rng(0), None)
    assert len(split.ids) > 1.05 * len(whole.ids)
    assert TOKENIZER.decode(np.split(split.ids, split.offsets[1:-1])) == TEXTS


AWKWARD = st.lists(st.text(" \t\n\xa0\x1c\u180e\u200baAΣß1.,'é\u0301犬</s>", max_size=12), max_size=6)


@pytest.mark.parametrize("kind", ["cased", "uncased", "BERT's", "GPT-2's"])
def test_looking_words_up_gives_the_librarys_ids(kind, monkeypatch):
    monkeypatch.setattr(word_cache, "MOST_CHARACTERS", 30)
    corpus, special = ["a A ß aa 1. , é 犬 Σ  a"] * 3, {"padding": 0, "start": 1, "end": 2}
    if kind in ("cased", "uncased"):
        tokenizer = Tokenizer.train(corpus, 300, lowercase=kind == "uncased")
    else:
        learned = (
            tokenizers.BertWordPieceTokenizer() if kind == "BERT's" else tokenizers.ByteLevelBPETokenizer()
        )
        learned.train_from_iterator(corpus, show_progress=False)
        tokenizer = Tokenizer(learned.to_str(), special)
    judge = tokenizers.Tokenizer.from_str(tokenizer.text)
    judge.encode_special_tokens = True

    @settings(max_examples=200)
    @given(AWKWARD)
    def check(texts):
        assert tokenizer.encode(texts) == [judge.encode(text, add_special_tokens=False).ids for text in texts]

    check()
    assert (tokenizer._words is None) == (kind == "GPT-2's")


@pytest.mark.parametrize("form", [str, Path, lambda path: [str(path)], lambda path: (path,), Path.open])
def test_a_file_is_learned_from_and_not_its_name(tmp_path, form):
    (file := tmp_path / "dates.txt").write_text("\n".join(TEXTS) + "\n", "utf-8")
    assert Tokenizer.train(form(file), 400).text == TOKENIZER.text


def test_a_table_is_learned_from_and_not_its_column_names():
    table = {"id": list(range(len(TEXTS))), "date": TEXTS}
    assert Tokenizer.train(table, 400, text="date").text == TOKENIZER.text


@pytest.mark.parametrize(("texts", "message"), [("absent.txt", "absent.txt"), (["a", 3], r"texts\[1\]")])
def test_what_cannot_be_learned_from_is_refused(texts, message):
    with pytest.raises(PadlessError, match=message):
        Tokenizer.train(texts)


def test_a_pickled_tokenizer_gives_the_same_ids():
    texts = [*TEXTS[:5], "</s> is text"]
    assert pickle.loads(pickle.dumps(TOKENIZER)).encode(texts) == TOKENIZER.encode(texts)


@pytest.mark.parametrize("method", ["encode", "batch", "encoder_inputs"])
def test_a_table_gives_its_rows_and_one_text_is_not_taken_for_its_letters(method):
    call = getattr(TOKENIZER, method)
    np.testing.assert_equal(call({"date": TEXTS[:3]}), call(TEXTS[:3]))
    with pytest.raises(PadlessError, match=r"pass \[text\]"):
        call("March")


def test_pairs_need_a_target_for_each_source():
    with pytest.raises(PadlessError, match="2 sources, but 1 targets"):
        TOKENIZER.pairs(["March", "May"], ["3"])


@pytest.mark.parametrize("names", [["there.en", "mistyped.de"], ["mistyped.de"]])
def test_a_mistyped_file_is_not_taken_for_a_text(tmp_path, monkeypatch, names):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there.en").write_text("A dog runs.\n")
    with pytest.raises(PadlessError, match=r"mistyped\.de: no such file"):
        Tokenizer.train(names)

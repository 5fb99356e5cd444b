import io
import itertools
import json
import subprocess
import sys

import pandas as pd
import pytest

import padless
from padless import PadlessError, Tagger
from padless.tasks.tag import train

QUICKLY = {"steps": 120, "d_model": 32, "progress": False, "threads": 1, "learning_rate": 0.02}

# People, places, and sentences with a slot for each.
UNSPACED = {
    "Chinese": (
        ["林小雨", "周涛", "欧阳明"],
        ["杭州", "乌鲁木齐", "西安"],
        ["{}住在{}。", "{}在2024年去了{}。", "昨天{}离开{}了。"],
    ),
    "Japanese": (
        ["田中", "さくら", "ジョーンズ"],
        ["京都", "ニューヨーク", "札幌"],
        ["{}は{}に住む。", "昨日、{}が{}へ行った。", "{}も{}が好きだ。"],
    ),
    "Thai": (["สมชาย", "มาลี", "วิชัย"], ["เชียงใหม่", "ภูเก็ต", "ขอนแก่น"], ["{}อยู่ที่{}", "วันนี้{}ไป{}", "{}ชอบ{}มาก"]),
}


def examples_in(language, split):
    """Each text, its words and tags when `split` cuts its parts into words, and its entities."""
    for person, place, form in itertools.product(*UNSPACED[language]):
        before, between, after = form.split("{}")
        words, tags = [], []
        for part, kind in (before, ""), (person, "who"), (between, ""), (place, "where"), (after, ""):
            for number, word in enumerate(split(part) if part else []):
                words.append(word)
                tags.append(f"{'I' if number else 'B'}-{kind}" if kind else "O")
        yield form.format(person, place), (words, tags), [(person, "who"), (place, "where")]


def named(found):
    return [(entity.text, entity.label) for entity in found]


@pytest.fixture(scope="module")
def tagged(phrasebook):
    tags = {"dog": "B-animal", "cat": "B-animal", "the": "B-place", "park": "I-place"}
    sentences = [[*text[:-1].split(), "."] for text in phrasebook] + [["dog"], ["cat"], ["the", "park"]] * 10
    return [(words, [tags.get(word, "O") for word in words]) for words in sentences]


@pytest.fixture(scope="module")
def folder(tagged, tmp_path_factory):
    Tagger.train(tagged, out=(folder := tmp_path_factory.mktemp("tagger")), **QUICKLY)
    return folder


@pytest.fixture(scope="module")
def tagger(folder):
    return padless.load(folder)


def test_entities_have_their_character_offsets(tagger):
    assert tagger.tag(["A cat eats in the park.", "", " \n"]) == [
        [("cat", "animal", 2, 5), ("the park", "place", 14, 22)],
        [],
        [],
    ]


def test_a_text_longer_than_the_model_is_tagged_whole(tagger):
    text = "A dog sings in the park. " * 200
    assert len(tagger.tokenizer.encode([text])[0]) > 20 * tagger.longest
    assert [one.start for one in tagger.tag(text) if one.label == "animal"] == list(range(2, len(text), 25))


def test_entity_f1_counts_whole_entities(tagger, tagged):
    assert tagger.evaluate(tagged)["f1"] == tagger.card["valid_f1"] == 1
    scores = tagger.evaluate(
        [(["A", "dog", "eats", "in", "the", "park", "."], ["O", "B-animal", "O", "O", "O", "B-place", "O"])]
    )
    assert (scores["f1"], scores["f1_by_entity"]) == (0.5, {"animal": 1, "place": 0})


def test_validation_loss_has_no_floor_that_an_untrained_tagger_could_beat(tagger):
    assert tagger.card["valid_loss"] < 0.05  # label smoothing would hold it above 0.08


def test_an_unknown_kind_is_named(tagger):
    with pytest.raises(PadlessError, match=r"'Ann' as 'person', .* animal, place"):
        tagger.evaluate([(["Ann"], ["B-person"])])


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\t", "\n\n", "\u2028", "    "])
def test_no_entity_runs_across_the_items_of_a_list(tagger, gap):
    text = gap.join(["the park", "dog", "the park", "park"])
    found = tagger.tag(text)
    assert [one.text for one in found] == text.split(gap)
    assert all(text[one.start : one.end] == one.text for one in found)


@pytest.mark.parametrize("space", ["  ", "\xa0", "\u3000", " \u200b"])
def test_the_kind_of_space_makes_no_difference(tagger, space):
    found = tagger.tag(" A cat eats in the park. ".replace(" ", space))
    assert named(found) == [("cat", "animal"), (f"the{space}park", "place")]


def test_every_row_of_a_table_is_tagged(tagger, tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "note": ["A dog runs.", None, "A cat eats."]})
    expected = [[("dog", "animal")], [], [("cat", "animal")]]
    assert list(map(named, tagger.tag(frame, text="note"))) == expected
    assert list(map(named, tagger.tag(frame.fillna("").to_dict("records"), text="note"))) == expected
    (file := tmp_path / "t.jsonl").write_text('{"text": "A dog runs.", "entities": 7}\n')
    tagger.tag_file(file, out := io.StringIO())
    answer = json.loads(out.getvalue())
    assert (answer["entities"], answer["new_entities"][0]["text"]) == (7, "dog")
    with pytest.raises(PadlessError, match="single texts"):
        tagger.tag([("A dog runs.", "A cat eats.")])


@pytest.mark.parametrize(
    ("language", "split"),
    [("Chinese", list), ("Japanese", str.split), ("Thai", list), ("Thai", str.split)],
    ids=["Chinese by characters", "Japanese by words", "Thai by characters", "Thai by words"],
)
def test_text_without_spaces_is_tagged_as_it_was_scored(language, split, tmp_path):
    texts, sentences, entities = zip(*examples_in(language, split), strict=True)
    Tagger.train(sentences * 4, valid=sentences, out=tmp_path, **QUICKLY)
    tagger = padless.load(tmp_path)
    assert tagger.card["valid_f1"] == tagger.evaluate(sentences)["f1"] == 1
    assert tuple(map(named, tagger.tag(texts))) == entities


def test_a_tagger_that_records_no_splitting_reads_chinese_without_spaces(monkeypatch, tmp_path):
    texts, sentences, entities = zip(*examples_in("Chinese", list), strict=True)
    monkeypatch.setattr(train, "_choose_splitting", lambda *_: None)
    Tagger.train(sentences * 4, valid=sentences, out=tmp_path, **QUICKLY)
    tagger = padless.load(tmp_path)
    assert tagger.task_settings.splitting is None
    without_digits = [n for n, text in enumerate(texts) if "2024" not in text]
    assert [named(tagger.tag(texts[n])) for n in without_digits] == [entities[n] for n in without_digits]


@pytest.mark.slow
def test_the_commands(folder, tagged, tmp_path):
    def run(*arguments, typed=""):
        command = [sys.executable, "-m", "padless", *map(str, arguments)]
        return subprocess.run(command, input=typed, capture_output=True, encoding="utf-8")

    entities = [{"text": "dog", "label": "animal", "start": 2, "end": 5}]
    answer = json.loads(run("tag", folder, typed="A dog runs.").stdout)
    assert answer == {"text": "A dog runs.", "entities": entities}
    assert "model for `padless tag`" in run("classify", folder).stderr

    file = tmp_path / "t.conll"
    file.write_text("\n".join("".join(map("{} {}\n".format, *sentence)) for sentence in tagged))
    assert json.loads(run("evaluate", folder, file, "--json").stdout)["f1"] == 1
    done = run("train", "tag", file, "--out", tmp_path / "again", "--steps", 2, "--json")
    assert "--from google-bert/bert-base-cased" in done.stderr
    assert json.loads(done.stdout)["steps"] == 2

import pytest

from padless import PadlessError, PadlessWarning
from padless.data.tags.conll import Sentence, read_tagged
from padless.data.tags.tag_schemes import spans_of


@pytest.mark.parametrize(
    "content",
    [
        "#tag\tO\nNew\tB-place\nYork\tI-place\n\t\n#\tO\n",
        "-DOCSTART- -X- O\n\n# id = 1\n#tag NN O\nNew NNP I-place\nYork NNP I-place\n\n\n# SYM O",
        "#tag o\r\nNew b-place\r\nYork E-place\r\n \r\n# O\r\n",
    ],
)
def test_conll_in_its_dialects(write, content):
    expected = [Sentence(["#tag", "New", "York"], ["O", "B-place", "I-place"]), Sentence(["#"], ["O"])]
    assert read_tagged(write("t", content)) == expected


@pytest.mark.parametrize(
    ("content", "message"), [("a O\nb X-y\n", "line 2: 'X-y'"), ("a O\nb\n", "line 2: 'b' has no")]
)
def test_malformed_tags_are_named(write, content, message):
    with pytest.raises(PadlessError, match=message):
        read_tagged(write("t", content))


def test_spans_follow_conlls_scorer():
    tags = ["I-a", "I-a", "B-a", "I-b", "O", "S-a", "I-a", "B-b", "E-b"]
    assert spans_of(tags) == [("a", 0, 1), ("a", 2, 2), ("b", 3, 3), ("a", 5, 5), ("a", 6, 6), ("b", 7, 8)]


FORMS = {
    "numbered.tsv": "1\tNew\tB-LOC\n2\tYork\tI-LOC\n3\t,\tO\n\n1\tParis\tB-LOC\n",
    "universal.iob2": "# id = 0\n1\tNew\tB-LOC\t-\n2\tYork\tI-LOC\t-\n3\t,\tO\t-\n\n1\tParis\tB-LOC\t-\n",
    "sentence-numbers.tsv": "7\tNew\tB-LOC\n7\tYork\tI-LOC\n7\t,\tO\n8\tParis\tB-LOC\n",
    "header.csv": 'Word;Tag\nNew;B-LOC\nYork;I-LOC\n",";O\n;\nParis;B-LOC\n',
    "first-of-each.csv": 'Sentence #,Word,Tag\nS1,New,B-LOC\n,York,I-LOC\n,",",O\nS2,Paris,B-LOC\n',
    "tag-first.txt": "B-LOC New\nI-LOC York\nO ,\n\nB-LOC Paris\n",
    "letter-case.txt": "New B-LOC\nYork I-loc\n, O\n\nParis B-Loc\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_the_word_and_the_tag_are_found_in_any_column(write, name):
    expected = [(["New", "York", ","], ["B-LOC", "I-LOC", "O"]), (["Paris"], ["B-LOC"])]
    assert read_tagged(write(name, FORMS[name])) == expected


def test_a_no_break_space_is_part_of_its_word(write):
    assert read_tagged(write("t", "10\xa0000 O\n"))[0].words == ["10 000"]


@pytest.mark.parametrize(
    ("content", "notice"),
    [("EU B-NP B-ORG\n", "column 3, is used"), ("a O\nb O\nNew York B-LOC\n", "line 3: 3 columns.*'New'")],
)
def test_a_choice_among_columns_is_reported(write, content, notice):
    with pytest.warns(PadlessWarning, match=notice):
        read_tagged(write("t", content))


SCHEMES = {
    "BIO": "B-x I-x I-x B-x O B-y",
    "IOB1": "I-x I-x I-x B-x O I-y",
    "IOE": "I-x I-x E-x E-x O E-y",
    "BIOES": "B-x I-x E-x S-x O S-y",
    "BMES": "B-x M-x E-x S-x O S-y",
    "BMEWO": "B-x M-x E-x W-x O W-y",
    "BILOU": "B-x I-x L-x U-x O U-y",
    "underscores": "B_x M_x E_x S_x O S_y",
    "role last": "x-B x-I x-I x-B O y-B",
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_gives_the_same_entities(write, scheme):
    words, tags = list("黑龙江省的王"), SCHEMES[scheme].split()
    expected = [(words, SCHEMES["BIO"].split())]
    assert read_tagged(write("t", "".join(map("{} {}\n".format, words, tags)))) == expected
    assert read_tagged([(words, tags)]) == expected


def test_a_table_holds_a_list_of_words_and_of_tags_in_each_row(write):
    expected = [(["New", "York"], ["B-LOC", "I-LOC"])]
    line = '{"tokens": ["New", "York"], "ner_tags": ["B-LOC", "L-LOC"]}\n'
    assert read_tagged(write("t.jsonl", line * 2)) == expected * 2
    assert read_tagged([{"words": ["New", "York"], "tags": ["B-LOC", "I-LOC"]}]) == expected
    with pytest.raises(PadlessError, match="tags are numbers"):
        read_tagged([{"tokens": ["New", "York"], "ner_tags": [5, 6]}])


@pytest.mark.parametrize(("name", "form"), [("one.jsonl", "{}\n"), ("one.json", "[{}]")])
def test_json_with_a_single_sentence(write, name, form):
    content = form.format('{"tokens": ["in", "Oslo"], "tags": ["O", "B-LOC"]}')
    assert read_tagged(write(name, content)) == [Sentence(["in", "Oslo"], ["O", "B-LOC"])]

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import sacrebleu

import padless
import padless.torch as pt
from padless import PadlessError, PadlessWarning
from padless.data.texts.demo import demo_pairs
from padless.tasks.translate.sentences import choose_sentence_rules, halve


@pytest.fixture(scope="module")
def translator(trained):
    return padless.load(trained)


@pytest.mark.filterwarnings("ignore:this device has no native")
@pytest.mark.parametrize("precision", ["auto", "float32", "bfloat16", "int8"])
@pytest.mark.parametrize("beam", [1, 5])
def test_it_has_learned_the_grammar_held_out_pairs_included(trained, phrasebook, precision, beam):
    assert padless.load(trained, precision=precision).translate(phrasebook.keys(), beam=beam) == list(
        phrasebook.values()
    )


def test_each_sentence_of_a_line_is_translated(translator, phrasebook):
    assert translator.translate("A dog runs. A girl sings.") == "Ein Hund rennt. Ein Mädchen singt."
    assert translator.translate(" ".join(phrasebook)) == " ".join(phrasebook.values())


def test_blank_texts_stay_blank(translator):
    assert translator.translate(["", "A dog runs.", "  "]) == ["", "Ein Hund rennt.", ""]
    assert translator.translate([]) == []


def test_an_overlong_sentence_is_translated_in_parts_and_the_caller_told(translator):
    lines = ["A dog runs.", "A cat sleeps, " * 30]
    with pytest.warns(PadlessWarning, match="line 2, was longer .* in parts"):
        assert translator.translate(lines)[1].count("Katze") > 3
    with pytest.raises(PadlessError, match="line 2 would be longer"):
        translator.translate(lines, strict=True)


def test_output_that_never_ends_is_cut_and_the_caller_told(translator, tmp_path):
    model = pt.Transformer(600, d_model=8, num_heads=1, d_ff=8, max_length=20, tie_embeddings=False)
    model.output_tokens.weight.data[translator.tokenizer.end_id] = 0
    pt.save(model, tmp_path, translator.tokenizer)
    with pytest.warns(PadlessWarning, match="2 lines, from line 1 on, were cut off"):
        assert len(padless.load(tmp_path).translate(["A dog.", "A cat."])) == 2


def test_the_best_is_the_same_however_many_are_asked_for(translator):
    four = translator.alternatives("A dog runs.", 4)
    assert translator.alternatives("A dog runs.", 1) == four[:1] == ["Ein Hund rennt."]
    assert len(set(four)) == 4


def test_each_alternative_has_every_sentence(translator):
    best, *others = translator.alternatives("A dog runs. A girl sings.", 4)
    assert best == "Ein Hund rennt. Ein Mädchen singt."
    assert len(set(others) - {best}) == 3
    for other in others:
        first_is_kept, second_is_kept = (
            other.startswith("Ein Hund rennt. "),
            other.endswith(" Ein Mädchen singt."),
        )
        assert first_is_kept or second_is_kept


def test_an_endless_input_is_streamed(translator):
    assert next(translator.stream(itertools.repeat("A cat eats."))) == "Eine Katze isst."


def test_threads_may_share_a_translator(translator, phrasebook):
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(translator.translate, [list(phrasebook)[start:] for start in range(24)])
    assert list(found) == [list(phrasebook.values())[start:] for start in range(24)]


def test_scores_are_sacrebleus(translator, phrasebook):
    sources, references = list(phrasebook), [text.replace("Ein", "ein") for text in phrasebook.values()]
    scores, found = translator.evaluate(sources, references, tokenize="none"), translator.translate(sources)
    assert (
        0
        < scores["bleu"]
        == round(sacrebleu.corpus_bleu(found, [references], tokenize="none").score, 2)
        < 100
    )
    assert scores["chrf"] == round(sacrebleu.corpus_chrf(found, [references]).score, 2)
    assert "tok:none" in scores["bleu_signature"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", None], {}, r"texts\[1\] is None"),
        (["\ud800"], {}, "surrogate"),
        (["a"], {"beam": 0}, "beam .* not 0"),
        (["a"], {"beam": 10**6}, "at most 256"),
    ],
)
def test_mistakes_are_named(translator, texts, options, message):
    with pytest.raises(PadlessError, match=message):
        translator.translate(texts, **options)


def test_lines_are_split_only_for_single_sentences_of_prose(phrasebook):
    assert choose_sentence_rules(list(phrasebook)) == "en"
    assert choose_sentence_rules(["Am 3. Mai rennt ein Hund."] * 5) == "de"
    assert choose_sentence_rules([f"{text} {text}" for text in phrasebook]) is None
    assert choose_sentence_rules(list(demo_pairs(100))) is None


@pytest.mark.parametrize("text", ["ab", "a b", "one two, three four five", "狗跑，猫叫了吗", "x" * 9, "a, b"])
def test_halving_loses_nothing(text):
    halves = halve(text)
    assert len(halves) == 2
    assert "".join(halves).replace(" ", "") == text.replace(" ", "")

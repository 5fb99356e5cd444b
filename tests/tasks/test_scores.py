import pytest
import sacrebleu

from padless import PadlessError, Translator
from padless.tasks.translate.scores import Scorer

SCRIPTS = {
    "Chinese": ("zh", "我们明天去公园散步。"),
    "Chinese with Latin words": ("zh", "我用 iPhone 15 和 Google Maps 找到了路。"),
    "Japanese": ("char", "明日は東京の公園を散歩します。"),
    "Thai": ("char", "พรุ่งนี้เราจะไปเดินเล่นที่สวน"),
    "Lao": ("char", "ມື້ອື່ນພວກເຮົາຈະໄປສວນ"),
    "Khmer": ("char", "ថ្ងៃស្អែកយើងទៅសួនច្បារ"),
    "Burmese": ("char", "မနက်ဖြန်ပန်းခြံသွားမယ်"),
    "Tibetan": ("char", "སང་ཉིན་ང་ཚོ་གླིང་ཁར་འགྲོ།"),
    "Korean": ("13a", "우리는 내일 공원에 산책하러 갑니다."),
    "Hindi": ("13a", "हम कल पार्क में टहलने जाएंगे।"),
    "English that quotes Chinese": ("13a", "The sign over the door says 出口, which means exit."),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_bleu_follows_the_script_of_the_references(script):
    tokenize, line = SCRIPTS[script]
    exact = Scorer().score([line], [[line]])
    assert (exact["bleu"], exact["chrf"]) == (100, 100)
    assert f"|eff:no|tok:{tokenize}|" in exact["bleu_signature"]
    expected = sacrebleu.corpus_bleu([line[:-2]], [[line]], tokenize=tokenize).score
    assert 0 < Scorer().score([line[:-2]], [[line]])["bleu"] == round(expected, 2) < 100


def test_a_named_tokenizer_is_kept():
    line = SCRIPTS["Chinese"][1]
    assert "|tok:intl|" in Scorer("intl").score([line], [[line]])["bleu_signature"]
    with pytest.raises(PadlessError, match="tokenize"):
        Scorer("flores200")


def test_references_shorter_than_four_words_can_score_100():
    menu = ["Datei öffnen", "Speichern", "Alle Fenster schließen"]
    exact = Scorer().score(menu, [menu])
    assert exact["bleu"] == 100
    assert "|eff:yes|" in exact["bleu_signature"]
    assert 0 < Scorer().score(["Datei laden", *menu[1:]], [menu])["bleu"] < 100


def test_short_translations_of_long_references_get_sacrebleus_zero():
    assert Scorer().score(["Der Hund rennt"], [["Der Hund rennt sehr schnell"]])["bleu"] == 0


@pytest.mark.slow
def test_the_card_scores_chinese_by_its_script():
    who, does = {"A dog": "小狗", "A cat": "小猫", "A girl": "女孩"}, {"runs": "在跑步", "sings": "在唱歌"}
    pairs = {f"{a} {b}.": f"{who[a]}{does[b]}。" for a in who for b in does}
    sources, targets = list(pairs), list(pairs.values())
    # No translation will match these whole, so a score by words would be 0.
    references = [target.replace("。", "呢。") for target in targets]
    options = {"steps": 100, "d_model": 32, "dropout": 0.0, "progress": False, "threads": 1}
    translator = Translator.train(sources * 20, targets * 20, valid=(sources, references), **options)
    assert translator.card["valid_bleu"] > 10
    assert "|tok:zh|" in translator.evaluate(sources, references)["bleu_signature"]

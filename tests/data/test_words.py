import unicodedata

from padless import Tokenizer
from padless.data.tags.words import Words


def test_loose_accents_and_no_break_spaces_give_each_word_the_same_token(phrasebook):
    tokenizer, text = Tokenizer.train(list(phrasebook.values()), 400), "Ein Mädchen schläft im Park."
    clean, copied = Words.of([text, unicodedata.normalize("NFD", text).replace(" ", "\xa0")], tokenizer)
    assert copied.ids == clean.ids
    assert copied.tokens_at(copied.starts).tolist() == clean.tokens_at(clean.starts).tolist()
    assert copied.text[copied.starts[-2] : copied.ends[-2]] == "Park"

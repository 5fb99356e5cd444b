"""The scripts that are written without spaces between words."""

_NAMES = (
    "Han Hiragana Katakana Bopomofo Yi Thai Lao Khmer Myanmar Tibetan "
    "Tai_Le New_Tai_Lue Tai_Tham Tai_Viet Javanese Balinese"
)
_KANA_MARKS = "ーｰﾞﾟ"  # two scripts share them, so Unicode gives them to neither

# The inside of a character class, which both the `regex` and the `tokenizers` library read.
UNSPACED = "".join(rf"\p{{{name}}}" for name in _NAMES.split()) + _KANA_MARKS

"""The scripts that are written without spaces between words."""

# For a character class of the `regex` library. Line-break class SA is Thai, Lao, Khmer, Burmese and more.
KANA = r"\p{Hiragana}\p{Katakana}ーｰﾞﾟ"
UNSPACED = KANA + r"\p{Han}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}\p{Line_Break=SA}"

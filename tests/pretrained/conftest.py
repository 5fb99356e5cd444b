"""Tiny checkpoints of each family, which transformers builds and saves."""

import json

import pytest
import torch


@pytest.fixture(scope="session")
def texts(phrasebook):
    return [*list(phrasebook)[::23], "Ein Mädchen   singt, 3 Hunde!", "a"]


@pytest.fixture(scope="session")
def build(phrasebook, tmp_path_factory):
    import sentencepiece
    import tokenizers
    import transformers

    corpus = [*phrasebook, *phrasebook.values(), "3, !"]

    def word_pieces(folder):
        learned = tokenizers.BertWordPieceTokenizer()
        learned.train_from_iterator(corpus, 120, show_progress=False)
        learned.save_model(str(folder))
        return learned.get_vocab_size()

    def byte_pairs(folder):
        learned = tokenizers.ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        learned.train_from_iterator(corpus, 320, show_progress=False, special_tokens=special)
        learned.save_model(str(folder))
        return learned.get_vocab_size()

    def two_unigrams(folder):
        pieces = {"</s>": None, "<unk>": None, ">>de<<": None}
        for side, lines in ("source", phrasebook), ("target", phrasebook.values()):
            with (folder / f"{side}.spm").open("wb") as file:
                options = {"vocab_size": 50, "hard_vocab_limit": False, "minloglevel": 2}
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=iter(lines), model_writer=file, **options
                )
            learned = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
            pieces |= dict.fromkeys(learned.id_to_piece(list(range(3, len(learned)))))
        (folder / "vocab.json").write_text(
            json.dumps({piece: n for n, piece in enumerate([*pieces, "<pad>"])})
        )
        return len(pieces) + 1

    def build(family, head="", **options):
        folder = tmp_path_factory.mktemp(family)
        words = {"bert": word_pieces, "distilbert": word_pieces, "marian": two_unigrams}.get(
            family, byte_pairs
        )(folder)
        size = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
        if family in ("marian", "bart"):
            each = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
            size = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in each.items()} | {
                "d_model": 16
            }
        if family == "marian":
            size |= {"pad_token_id": words - 1, "decoder_start_token_id": words - 1, "scale_embedding": True}
            size |= {"activation_function": "swish"}
        config = transformers.AutoConfig.for_model(family, vocab_size=words, **size, **options)
        torch.manual_seed(0)
        model = getattr(transformers, f"AutoModel{head}").from_config(config).eval()
        for name, weight in model.state_dict().items():
            if not (family == "marian" and "positions" in name):
                weight += 0.3 * torch.randn_like(weight)
        model.save_pretrained(folder)
        return folder, model, transformers.AutoTokenizer.from_pretrained(folder)

    return build

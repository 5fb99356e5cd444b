"""A foreign model's tokenizer as a `tokenizer.json`, from whichever files it comes in."""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from padless.core.checkpoint import Checkpoint, damaged
from padless.core.errors import PadlessError
from padless.pretrained.files import Files

NOT_A_PIECE = -1e4  # the score of a token that only the other language is cut into


def read_tokenizer(files: Files, theirs: dict[str, Any], saved: Checkpoint) -> None:
    try:
        if theirs["model_type"] == "marian":
            backend, target = (_marian(files, files.need(f"{side}.spm")) for side in ("source", "target"))
            saved.target_tokenizer, saved.config.has_target_tokenizer = target.to_str(), True
        else:
            backend = _encoders(files)
        marked = backend.encode("").ids
    except PadlessError:
        raise
    except Exception as error:  # the libraries raise nothing narrower
        raise damaged(f"{files.name}'s tokenizer", error) from None
    saved.tokenizer = backend.to_str()
    saved.config.special_tokens = {
        "padding": saved.config.settings["padding_id"],
        "start": marked[0],
        "end": marked[-1],
    }


def make_lowercase(saved: Checkpoint) -> None:
    backend = Tokenizer.from_str(saved.tokenizer or "")
    backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    saved.tokenizer = backend.to_str()


def _encoders(files: Files) -> Any:
    path, options = (
        files.need("tokenizer.json", "vocab.txt", "vocab.json"),
        files.json("tokenizer_config.json"),
    )
    if "Japanese" in options.get("tokenizer_class", ""):
        raise PadlessError(f"{files.name} splits words with a program of its own, which padless does not run")
    if path.name == "tokenizer.json":
        backend = Tokenizer.from_file(str(path))
        backend.no_padding()
        return backend
    if path.name == "vocab.txt":
        return tokenizers.BertWordPieceTokenizer(
            str(path),
            lowercase=options.get("do_lower_case", True),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
    space = options.get("add_prefix_space", False)
    pairs = tokenizers.ByteLevelBPETokenizer(str(path), str(files.need("merges.txt")), add_prefix_space=space)
    pairs.add_special_tokens(["<s>", "</s>", "<pad>", "<unk>"])
    end, start = ((token, pairs.token_to_id(token)) for token in ("</s>", "<s>"))
    pairs.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=space)
    return pairs


def _marian(files: Files, pieces_file: Path) -> Any:
    """One vocabulary numbers the pieces of two SentencePiece models."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    pieces = ModelProto.FromString(pieces_file.read_bytes())
    files.need("vocab.json")
    ids, scores = (
        files.json("vocab.json"),
        {piece.piece: piece.score for piece in pieces.pieces if piece.type == 1},
    )
    if pieces.trainer_spec.model_type != 1 or sorted(ids.values()) != list(range(len(ids))):
        raise PadlessError(f"{files.name}'s vocabulary is not a numbered list of SentencePiece unigrams")
    tokens = sorted(ids, key=ids.get)
    backend = Tokenizer(
        models.Unigram([(token, scores.get(token, NOT_A_PIECE)) for token in tokens], ids["<unk>"])
    )
    table = pieces.normalizer_spec.precompiled_charsmap
    spaces = [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    backend.normalizer = normalizers.Sequence([normalizers.Precompiled(table), *spaces] if table else spaces)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", "$A $B </s>", [("</s>", ids["</s>"])])
    backend.add_special_tokens(["</s>", "<unk>", "<pad>", "<start>"])  # see generators._mend_marian
    languages = [token for token in tokens if token.startswith(">>") and token.endswith("<<")]
    backend.add_tokens([tokenizers.AddedToken(token, rstrip=True, normalized=False) for token in languages])
    return backend

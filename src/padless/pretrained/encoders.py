"""What an imported encoder is for: its head, or sentence-transformers' pooling."""

from typing import Any

from padless.core.checkpoint import Checkpoint
from padless.core.errors import PadlessError
from padless.pretrained.families import Family
from padless.pretrained.files import Files
from padless.pretrained.vocabularies import make_lowercase

POOLINGS = {
    "cls": "first",
    "cls_token": "first",
    "mean": "mean",
    "mean_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
}


def describe(files: Files, family: Family, theirs: dict[str, Any], saved: Checkpoint) -> dict[str, str]:
    """Fill in the settings and the task. Gives the names of the head's parts."""
    settings, task = saved.config.settings, saved.config.task
    architecture = "".join(theirs.get("architectures") or [])
    longest = files.json("tokenizer_config.json").get("model_max_length")
    if "Classification" not in architecture:
        longest = _follow_sentence_transformers(files, saved) or longest
    if longest and longest < settings["max_length"]:
        task["longest"] = int(longest)
    if "Classification" not in architecture:
        return {}

    names = theirs.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    settings["labels"] = [names[str(number)] for number in range(len(names))]
    if "Token" in architecture:
        settings["pooling"] = "none"
        return {"head": "classifier"}
    if theirs.get("problem_type") == "regression":
        raise PadlessError(f"{files.name} predicts a number, and padless opens only classifiers")
    settings |= {"pooling": "first", "pooler": family.pooler}
    task["labels_exclude"] = len(names) > 1 and theirs.get("problem_type") != "multi_label_classification"
    return family.classifier


def _follow_sentence_transformers(files: Files, saved: Checkpoint) -> int | None:
    """Gives the length that it cuts texts at, if it says."""
    modules, settings = files.json("modules.json", list), saved.config.settings
    for module in modules:
        kind = module["type"].rpartition(".")[2]
        if kind == "Normalize":
            settings["unit_length"] = True
        elif kind == "Pooling":
            files.need(name := f"{module['path']}/config.json")
            pooling = files.json(name)
            flags = [
                key.removeprefix("pooling_mode_") for key, on in pooling.items() if "_mode_" in key and on
            ]
            mode = pooling.get("pooling_mode") or flags
            mode = mode if isinstance(mode, str) else " and ".join(mode)
            if mode not in POOLINGS:
                raise PadlessError(f"{files.name} pools by {mode}; padless pools by first token, mean or max")
            settings["pooling"] = POOLINGS[mode]
        elif kind != "Transformer":
            raise PadlessError(
                f"{files.name} has a {kind} module; padless follows only Pooling and Normalize"
            )
    if not modules:
        return None
    if files.json("config_sentence_transformers.json").get("default_prompt_name"):
        raise PadlessError(f"{files.name} puts a default prompt before each text, which padless does not")
    options = files.json("sentence_bert_config.json")
    if options.get("do_lower_case"):
        make_lowercase(saved)
    return options.get("max_seq_length")

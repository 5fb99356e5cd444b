"""What an imported encoder is for: its head, or sentence-transformers' pooling."""

from typing import NamedTuple

from padless.checkpoint import damaged
from padless.errors import PadlessError, notify
from padless.pretrained import config as common
from padless.pretrained.config import FILE, CommonConfig
from padless.pretrained.files import Files
from padless.pretrained.keys import names, unsupported
from padless.pretrained.plan import Plan
from padless.pretrained.sentence_transformers import MODULES, read_modules

KEYS = common.KEYS.plus(
    names("tie_word_embeddings tie_weights_ summary_*"),  # of heads that are not opened
    only={"position_embedding_type": "absolute", "add_cross_attention": False, "is_encoder_decoder": False},
)
PRETRAINING_HEADS = "", "MaskedLM", "PreTraining"  # such a model is published for its encoder
PROBLEMS = None, "single_label_classification", "multi_label_classification"
FEWEST_TOKENS = 5


class Classifier(NamedTuple):
    """A family's head for whole texts: the names of its two linear layers, and what lies between them."""

    pooler: str
    activation: str
    head: str


def with_task(plan: Plan, files: Files, config: CommonConfig, classifier: Classifier) -> Plan:
    modules = read_modules(files)
    if modules.pooling:  # sentence-transformers leaves out any head
        plan.settings |= {"pooling": modules.pooling, "unit_length": modules.unit_length}
        plan.settings["output_width"] = modules.output_width
    elif config.head == "TokenClassification":
        plan.settings |= {"pooling": "none", "labels": _labels(config, files.name)}
        plan.parts = plan.parts | {"head": "classifier"}
    elif config.head == "SequenceClassification":
        _add_classifier(plan, config, classifier, files.name)
    elif config.head not in PRETRAINING_HEADS:
        raise PadlessError(
            f"{files.name} is a {config.architectures[0]}, and padless does not implement its head. To use "
            f'the encoder alone, delete "architectures" from {FILE} in a copy of the model\'s folder.'
        )
    elif files.may_lack(MODULES):
        notify(
            f"Hugging Face could not be asked whether {files.name} has a {MODULES}, and the cache holds "
            "none, so its vectors are plain means. Open it once with the network to be sure."
        )
    if modules.lowercase:
        plan.vocabulary.file.make_lowercase()
    limit = plan.settings["max_length"]
    plan.task["longest"] = longest = int(min(modules.longest or plan.vocabulary.longest or limit, limit))
    if longest < FEWEST_TOKENS:
        raise PadlessError(f"{files.name}'s settings leave room for {longest} tokens, which is too few.")
    return plan


def _add_classifier(plan: Plan, config: CommonConfig, classifier: Classifier, name: str) -> None:
    if config.problem_type == "regression":
        raise PadlessError(f"{name} predicts a number, and padless opens only classifiers")
    if config.problem_type not in PROBLEMS:
        raise unsupported(f"{name}/{FILE}", "problem_type", config.problem_type)
    labels = _labels(config, name)
    plan.settings |= {"pooling": "first", "pooler": classifier.activation, "labels": labels}
    plan.parts = plan.parts | {"pooler": classifier.pooler, "head": classifier.head}
    plan.task["labels_exclude"] = len(labels) > 1 and config.problem_type != "multi_label_classification"


def _labels(config: CommonConfig, name: str) -> list[str]:
    if not config.id2label:
        return [f"LABEL_{number}" for number in range(config.num_labels)]
    numbers = [str(number) for number in range(len(config.id2label))]
    if set(numbers) != config.id2label.keys():
        raise damaged(f"{name}/{FILE}", "id2label does not number its labels from 0")
    return [str(config.id2label[number]) for number in numbers]

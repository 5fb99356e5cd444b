"""XLM-R: RoBERTa with a SentencePiece vocabulary."""

from padless.pretrained.families import roberta
from padless.pretrained.files import Files
from padless.pretrained.keys import Json
from padless.pretrained.plan import Plan


def plan(files: Files, theirs: Json) -> Plan:
    return roberta.plan(files, theirs, "XLMRobertaTokenizer")

"""DistilBERT: BERT's layers under other names, with no token types."""

from padless.pretrained import encoders
from padless.pretrained.config import FILE, CommonConfig, Rate, Size, activation
from padless.pretrained.families import bert
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, names, with_aliases
from padless.pretrained.plan import Plan, attention, layers
from padless.pretrained.vocabularies import read_vocabulary


class Config(CommonConfig, kw_only=True):
    vocab_size: Size = 30522
    dim: Size = 768
    hidden_dim: Size = 3072
    n_heads: Size = 12
    n_layers: Size = 6
    max_position_embeddings: Size = 512
    activation: str = "gelu"
    dropout: Rate = 0.1


ALIASES = {"hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"}
KEYS = bert.KEYS.plus(
    [
        "sinusoidal_pos_embds",  # the table is among the weights either way
        *names("hidden_act intermediate_size layer_norm_eps type_vocab_size"),  # BERT's, and never read
    ]
)
LAYER = {
    **attention("attention", "attention", "q_lin", "k_lin", "v_lin", "out_lin"),
    "attention_norm": "sa_layer_norm",
    "feed_forward.expand": "ffn.lin1",
    "feed_forward.contract": "ffn.lin2",
    "feed_forward_norm": "output_layer_norm",
}
PARTS = bert.EMBEDDING | layers("encoder", "transformer.layer", LAYER)
CLASSIFIER = encoders.Classifier(pooler="pre_classifier", activation="relu", head="classifier")


def plan(files: Files, theirs: Json) -> Plan:
    config = KEYS.read(with_aliases(theirs, ALIASES), Config, f"{files.name}/{FILE}")
    vocabulary = read_vocabulary(files, config.tokenizer_class or "DistilBertTokenizer", config.vocab_size)
    settings = {
        "vocab_size": config.vocab_size,
        "padding_id": vocabulary.padding_id,
        "d_model": config.dim,
        "d_ff": config.hidden_dim,
        "num_heads": config.n_heads,
        "encoder_layers": config.n_layers,
        "activation": activation(config.activation, "activation", files.name),
        "dropout": config.dropout,
        "norm_epsilon": 1e-12,
        "positions": "learned",
        "max_length": config.max_position_embeddings,
        "scaled": False,
        "normed": True,
    }
    body = Plan(
        kind="TextEncoder", settings=settings, vocabulary=vocabulary, prefix="distilbert.", parts=PARTS
    )
    return encoders.with_task(body, files, config, CLASSIFIER)

"""What any family's `config.json` may hold."""

from typing import Annotated, get_args

from msgspec import Meta, Struct

from padless.model.settings import Activation
from padless.pretrained import generation
from padless.pretrained.keys import Keys, names, unsupported

FILE = "config.json"
Size = Annotated[int, Meta(gt=0)]
Rate = Annotated[float, Meta(ge=0, lt=1)]
ACTIVATIONS = {name: name for name in get_args(Activation)} | {"swish": "silu", "gelu_python": "gelu"}


class CommonConfig(Struct, kw_only=True):
    """A family adds the keys that it implements, with the defaults that `transformers` gives them."""

    architectures: list[str] = []
    tokenizer_class: str | None = None
    id2label: dict[str, str | int] = {}
    num_labels: Annotated[int, Meta(gt=0, le=10**6)] = 2
    problem_type: str | None = None

    @property
    def head(self) -> str:
        """As the name of its class says: "MaskedLM" for BertForMaskedLM, and nothing for BertModel."""
        name = self.architectures[0] if self.architectures else "Model"
        if "For" in name:
            return name.rpartition("For")[2]
        return "" if name.endswith("Model") and "Head" not in name else name


KEYS = Keys(
    harmless=(
        # Where the model came from, and how transformers runs it.
        *names("_* model_type name_or_path *_version transformers.js_config unsloth_* custom_pipelines"),
        *names("dtype torch_dtype use_bfloat16 torchscript attn_implementation experts_implementation"),
        *names("chunk_size_feed_forward return_dict return_tuple output_* xla_device use_cdn"),
        # Training.
        *names("*dropout* *layerdrop initializer_* init_std gradient_checkpointing tf_legacy_loss loss_type"),
        *names("finetuning_task total_flos learning_rate weight_decay batch_size num_train_epochs seed"),
        # The tokenizer has the special tokens, and id2label the labels.
        *names("*_token_id *_token_ids label2id"),
        # For the pipelines of transformers, and the scores of sentence-transformers.
        *names("prefix task_specific_params sbert_ce_default_activation_function sentence_transformers"),
        # Notes that authors leave, and that no library reads.
        *names("name model_name model_path base_model description license author version"),
        *names("language languages lang task task_name task_type labels label_list n_labels num_classes"),
        *names("max_len max_seq_len max_seq_length max_sequence_length model_max_length do_lower_case"),
        *names("adapters vocab_file vocab_path tokenizer_name id2tag tag2id use_return_dict"),
        *generation.ALL_NAMES,  # checked there, for a family that generates
    ),
    only=dict.fromkeys(
        names("auto_map quantization_config pruned_heads per_layer_config tie_encoder_decoder is_decoder")
    ),
)


def activation(theirs: str, key: str, model: str) -> str:
    if theirs not in ACTIVATIONS:
        raise unsupported(f"{model}/{FILE}", key, theirs)
    return ACTIVATIONS[theirs]

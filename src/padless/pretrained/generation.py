"""An encoder-decoder's generation settings, as a translator's."""

from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from padless.errors import PadlessError
from padless.pretrained.files import Files
from padless.pretrained.keys import Json, Keys, names, unsupported

FILE = "generation_config.json"
Natural = Annotated[int, Meta(ge=0, le=10**9)]


class Generation(Struct, kw_only=True):
    decoder_start_token_id: Natural | None = None
    eos_token_id: Natural | list[Natural] = []
    forced_bos_token_id: Natural | None = None
    forced_eos_token_id: Natural | list[Natural] = []
    max_length: Annotated[int, Meta(gt=2)] | None = None  # this and min_length count the start token
    min_length: Natural = 0
    max_new_tokens: Annotated[int, Meta(gt=1)] | None = None
    min_new_tokens: Natural | None = None
    num_beams: Annotated[int, Meta(gt=0, le=256)] = 1
    length_penalty: Annotated[float, Meta(ge=0, le=5)] = 1.0
    no_repeat_ngram_size: Natural = 0
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    bad_words_ids: list[Annotated[list[Natural], Meta(min_length=1)]] = []
    suppress_tokens: list[Natural] = []
    begin_suppress_tokens: list[Natural] = []
    renormalize_logits: bool = False


KEYS = Keys(
    harmless=(
        *names("_* transformers_version bos_token_id pad_token_id"),
        # Read only when sampling.
        *names("temperature top_k top_p top_h min_p typical_p epsilon_cutoff eta_cutoff"),
        # How the work is done, and what comes back beside the text.
        *names("use_cache cache_* max_cache_len compile_config disable_compile continuous_batching_config"),
        *names("low_memory prefill_chunk_size max_time remove_invalid_values output_* num_return_sequences"),
        *names("return_dict_in_generate *assistant* target_lookbehind prompt_lookup_num_tokens"),
        *names("max_matching_ngram_size speculation_type use_mtp"),
        "early_stopping",  # padless has its own rule for when a beam cannot win
    ),
    only={
        "encoder_repetition_penalty": 1.0,
        "guidance_scale": 1.0,
        "num_beam_groups": 1,
        **dict.fromkeys(names("do_sample encoder_no_repeat_ngram_size exponential_decay_length_penalty")),
        **dict.fromkeys(names("sequence_bias stop_strings token_healing watermarking_config penalty_alpha")),
        **dict.fromkeys(
            names("dola_layers diversity_penalty constraints force_words_ids forced_decoder_ids")
        ),
    },
)
# config.json may hold any of these too.
ALL_NAMES = (*Generation.__struct_fields__, *KEYS.harmless, *KEYS.only)


def read_generation(files: Files, config: Json) -> Generation:
    """From a file of their own, or else from config.json, where older checkpoints keep them."""
    if files.find(FILE):
        theirs, file = files.json(FILE), FILE
    else:
        theirs, file = dict(config), "config.json"
        if config.get("force_bos_token_to_be_generated") and config.get("forced_bos_token_id") is None:
            theirs["forced_bos_token_id"] = config.get("bos_token_id")
    # What was copied from config.json is checked there.
    return KEYS.plus(config).read(theirs, Generation, f"{files.name}/{file}")


def translator_task(wishes: Generation, settings: Json, end_id: int, name: str) -> Json:
    """The `task` of the checkpoint. `settings` are the model's, and `end_id` is the tokenizer's."""
    ends, forced_ends = _listed(wishes.eos_token_id), _listed(wishes.forced_eos_token_id)
    if ends and end_id not in ends:
        raise unsupported(name, "eos_token_id", wishes.eos_token_id)
    if forced_ends and min(forced_ends) != end_id:  # of several, transformers writes the lowest
        raise unsupported(name, "forced_eos_token_id", wishes.forced_eos_token_id)
    single = [wishes.decoder_start_token_id or 0, wishes.forced_bos_token_id or 0]
    lists = [ends, wishes.suppress_tokens, wishes.begin_suppress_tokens, *wishes.bad_words_ids]
    if (largest := max(chain(single, *lists))) >= settings["vocab_size"]:
        raise PadlessError(
            f"{name}'s generation settings name token {largest}, and the model has {settings['vocab_size']}."
        )

    longest = wishes.max_new_tokens or (wishes.max_length or settings["max_length"]) - 1
    if forced_ends:
        longest -= 1
    shortest = wishes.min_length - 1 if wishes.min_new_tokens is None else wishes.min_new_tokens
    bad_tokens = {phrase[0] for phrase in wishes.bad_words_ids if len(phrase) == 1} - {end_id, *ends}
    banned = (bad_tokens | set(wishes.suppress_tokens)) - {settings["padding_id"]}  # which always is
    penalties = {
        "banned_ids": sorted(banned),
        "banned_first_ids": wishes.begin_suppress_tokens,
        "banned_phrases": [phrase for phrase in wishes.bad_words_ids if len(phrase) > 1],
        "no_repeat_ngram": wishes.no_repeat_ngram_size,
    }
    # Most Marian models ask for this and ban only padding, which has next to no probability to share out.
    has_penalties = any(penalties.values()) or wishes.repetition_penalty != 1 or shortest > 1
    return penalties | {
        "renormalise": wishes.renormalize_logits and has_penalties,
        "repetition_penalty": wishes.repetition_penalty,
        "longest_source": settings["max_length"],
        "output_ratio": 0,
        "output_slack": min(longest, settings["max_length"]),
        "shortest_output": max(shortest, 1),
        "beam": wishes.num_beams,
        "length_penalty": wishes.length_penalty,
        "first_id": wishes.forced_bos_token_id,
        "other_end_ids": sorted(set(ends) - {end_id}),
        "marks_source": True,
    }


def _listed(ids: int | list[int]) -> list[int]:
    return [ids] if isinstance(ids, int) else ids

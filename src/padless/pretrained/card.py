"""What a Hugging Face model's own card says of its data and its scores."""

from padless.pretrained.files import Files
from padless.pretrained.keys import Json

KEYS = {"base_model": "started_from", "datasets": "trained_on", "language": "language", "license": "license"}
SCORES_SHOWN = 5  # some cards have hundreds


def read_card(files: Files) -> dict[str, object]:
    """Empty if the card is missing, out of reach or malformed: the model is none the worse."""
    from huggingface_hub import metadata_load

    try:
        theirs = metadata_load(files.need("README.md")) or {}
        card: dict[str, object] = {ours: _texts(theirs[key]) for key, ours in KEYS.items() if theirs.get(key)}
        results = [result for entry in theirs.get("model-index", []) for result in entry["results"]]
        scores = [_scores(result) for result in results if result.get("metrics")]
    except Exception:  # YAML's errors, the network's, and any shape that a stranger may write
        return {}
    return card | ({"reported_scores": scores[:SCORES_SHOWN]} if scores else {})


def _texts(value: object) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else [value])]


def _scores(result: Json) -> dict[str, object]:
    data = result.get("dataset", {})
    names = dict.fromkeys(str(data[key]) for key in ("name", "config", "split") if data.get(key))
    scores = {str(one.get("type") or one["name"]): one["value"] for one in result["metrics"]}
    rounded = {name: round(x, 4) if isinstance(x, int | float) else str(x) for name, x in scores.items()}
    return {"on": " ".join(names) or "unnamed data", **rounded}

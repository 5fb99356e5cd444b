"""A readable Transformer for PyTorch and Keras that trains and runs fast on a laptop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from padless.errors import PadlessError, PadlessWarning

if TYPE_CHECKING:
    from padless.data.tokens.tokenizer import Tokenizer
    from padless.tasks.classify.model import Classifier
    from padless.tasks.embed.model import Embedder
    from padless.tasks.forecast.command import forecast
    from padless.tasks.forecast.model import Forecaster
    from padless.tasks.loading import load
    from padless.tasks.tag.model import Tagger
    from padless.tasks.translate.model import Translator

__all__ = [
    "Classifier",
    "Embedder",
    "Forecaster",
    "PadlessError",
    "PadlessWarning",
    "Tagger",
    "Tokenizer",
    "Translator",
    "forecast",
    "load",
]

# Imported on first use, so that `import padless` loads no framework.
_HOMES = {
    "Classifier": "padless.tasks.classify.model",
    "Embedder": "padless.tasks.embed.model",
    "Forecaster": "padless.tasks.forecast.model",
    "Tagger": "padless.tasks.tag.model",
    "Tokenizer": "padless.data.tokens.tokenizer",
    "Translator": "padless.tasks.translate.model",
    "forecast": "padless.tasks.forecast.command",
    "load": "padless.tasks.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'padless' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

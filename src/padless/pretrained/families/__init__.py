"""A file for each family of checkpoints, named after its `model_type`.

Each has `plan(files, config)`, which gives a `Plan` from the model's files and the keys of its `config.json`.
"""

import pkgutil
from importlib import import_module

from padless.errors import PadlessError
from padless.pretrained.files import Files
from padless.pretrained.keys import Json
from padless.pretrained.plan import Plan


def make_plan(files: Files, config: Json) -> Plan:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    model_type = config.get("model_type")
    if (family := str(model_type).replace("-", "_")) not in known:
        what = f"is a {model_type!r:.60} model" if model_type else "has no model_type in its config.json"
        raise PadlessError(f"{files.name} {what}. padless opens {', '.join(known).replace('_', '-')}.")
    if files.folder and files.find("adapter_config.json"):  # on the Hub, an adapter lies apart from its base
        raise PadlessError(
            f"{files.name} holds a PEFT adapter, which padless does not apply. Merge it into the weights "
            "with merge_and_unload(), and save that model in another folder."
        )
    return import_module(f"{__name__}.{family}").plan(files, config)

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# A shell starts background jobs with Ctrl-C ignored, and padless would respect that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that the slow tests read."""
    if "PADLESS_DATA" not in os.environ:
        pytest.skip("set PADLESS_DATA to a folder that holds the data sets (see docs/benchmarks.md)")
    return Path(os.environ["PADLESS_DATA"])


@pytest.fixture(scope="session")
def phrasebook():
    """Sentences of a tiny made-up grammar, with their German."""
    who = {"A dog": "Ein Hund", "A cat": "Eine Katze", "A girl": "Ein Mädchen", "The man": "Der Mann"}
    who |= {"A bird": "Ein Vogel", "The child": "Das Kind", "A horse": "Ein Pferd"}
    does = {"runs": "rennt", "sings": "singt", "sleeps": "schläft", "eats": "isst", "waits": "wartet"}
    how = {"": "", " today": " heute", " here": " hier", " often": " oft", " in the park": " im Park"}
    return {f"{a} {b}{c}.": f"{who[a]} {does[b]}{how[c]}." for a in who for b in does for c in how}


@pytest.fixture(scope="session")
def trained(phrasebook, tmp_path_factory):
    """The folder of a translator that has learned the phrasebook."""
    import padless

    folder = tmp_path_factory.mktemp("trained")
    options = {"steps": 300, "batch_tokens": 256, "dropout": 0.0, "progress": False, "threads": 1}
    padless.Translator.train(list(phrasebook), list(phrasebook.values()), out=folder, **options)
    return folder

"""The lowest versions that pyproject.toml allows really work."""

import os
import site
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from typer.testing import CliRunner

from padless.cli import app

ROOT = Path(__file__).parent.parent
TESTS = ["tests/data", "tests/cli", "tests/plots", __file__]  # without the slow ones


def lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {
        requirement.name: [one.version for one in requirement.specifier if one.operator == ">="]
        for requirement in map(Requirement, project["dependencies"])
    }


def run(*command, **variables):
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]


def test_every_dependency_has_a_lower_bound():
    assert [name for name, bounds in lower_bounds().items() if len(bounds) != 1] == []


def test_a_required_option_cannot_go_missing():
    done = CliRunner().invoke(app, ["train", "tag", "names.conll"])
    assert done.exit_code == 2
    assert "Missing option" in done.output


@pytest.mark.slow
def test_the_readers_and_the_commands_work_with_the_lowest_versions(tmp_path):
    """All but torch, which stays as constraints.txt holds it: another version is a download of several GB.

    The new environment sees this one's packages behind its own, so torch and the test tools come from here.
    """
    venv.create(tmp_path / "lowest", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "lowest", "platbase": tmp_path / "lowest"})
    Path(paths["purelib"], "outer.pth").write_text("\n".join([str(ROOT / "src"), *site.getsitepackages()]))
    python = Path(paths["scripts"], "python")
    pins = [f"{name}=={bound}" for name, (bound,) in lower_bounds().items() if name != "torch"]
    run(python, "-m", "pip", "install", "--only-binary=:all:", "--no-compile", "-c", "constraints.txt", *pins)
    variables = {
        "NUMBA_CACHE_DIR": str(tmp_path / "kernels"),  # an older Numba must not replace other tests' kernels
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # newer packages declare plugins that the older ones lack
    }
    run(python, "-m", "pytest", "-q", *TESTS, **variables)

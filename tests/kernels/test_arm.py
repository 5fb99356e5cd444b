"""The kernels on ARM, emulated. `pytest -m arm tests/kernels/test_arm.py` runs it on Debian or Ubuntu.

It needs the package `qemu-user`. Python and the wheels for ARM are fetched once, into pytest's cache folder.
"""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import padless

pytestmark = pytest.mark.arm

PACKAGES = "numpy", "numba", "llvmlite", "msgspec", "safetensors", "psutil"
WHEELS = [f"{name}=={version(name)}" for name in PACKAGES]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fetch_python(folder, root):
    """With lists and downloads of its own, so that apt changes nothing on this system."""
    for name in "lists", "archives":
        (folder / name / "partial").mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::Cache": folder,
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in options.items())]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in (folder / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)


def fetch_wheels(root):
    python = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [f"--platform=manylinux{libc}_aarch64" for libc in ("_2_28", "2014")]
    options = "--only-binary=:all:", "--no-compile", "--upgrade", f"--python-version={python}"
    run(sys.executable, "-m", "pip", "install", *platforms, *options, "--target", root / "wheels", *WHEELS)


@pytest.fixture(scope="module")
def root(pytestconfig):
    """An ARM system's files."""
    if not (shutil.which("qemu-aarch64") and shutil.which("apt-get")):
        pytest.skip("it needs apt and qemu-user")
    folder = pytestconfig.cache.mkdir("arm")
    root = folder / "root"
    if pytestconfig.cache.get("arm/wheels", None) != WHEELS:
        shutil.rmtree(root, ignore_errors=True)
        fetch_python(folder, root)
        fetch_wheels(root)
        pytestconfig.cache.set("arm/wheels", WHEELS)
    return root


@pytest.mark.parametrize(
    ("name", "instructions", "checks"),
    [
        ("neoverse-n1", "NEON dot product", []),
        ("cortex-a72", "portable", ["int8", "int8-overflow"]),  # only int8 differs without dot products
    ],
    ids=["neoverse-n1", "cortex-a72"],
)
def test_the_kernels_agree_with_numpy(root, name, instructions, checks):
    settings = {
        "PYTHONPATH": f"{Path(padless.__file__).parents[1]}:{root / 'wheels'}",
        "NUMBA_CPU_NAME": name,  # LLVM would read the real processor's from /proc/cpuinfo
        "NUMBA_CACHE_DIR": str(root / "kernels"),
        "OMP_NUM_THREADS": "1",
    }
    python = shutil.which("qemu-aarch64"), "-cpu", name, "-L", root, root / "usr/bin/python3"
    script = Path(__file__).with_name("against_numpy.py")
    assert run(*python, script, *checks, env=settings).strip() == instructions

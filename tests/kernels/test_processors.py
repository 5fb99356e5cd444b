"""The kernels on lesser processors, by capping what the compiler may use."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import padless
from padless.kernels import processor

AVX2 = "+sse4.1,+avx,+avx2,+fma"
CAPS = {"AVX2": AVX2, "AVX-VNNI": AVX2 + ",+avxvnni", "portable": "+sse2"}

TOP_OF_RANGE = """
import numpy as np
from padless.kernels import processor
from padless.kernels.linear import linear, pack, quantised
flat = np.tile(np.kron([1, 1, 1, -1], [1, 1, 1, -1]), 16)  # at the top even after its columns are turned
x = np.array([flat, -flat], np.float32)
y = linear(quantised(x, "int8"), pack(x[:1], None, "int8"), np.empty((2, 1), np.float32))
print(processor.integer_instructions(), (y / 256).round(1).tolist())
"""


def python(*arguments, **settings):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def capped(name):
    if platform.machine() != "x86_64" or not all(processor.has(cap[1:]) for cap in CAPS[name].split(",")):
        pytest.skip(f"this processor cannot run {name} code")
    return {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": CAPS[name]}


@pytest.mark.parametrize("name", CAPS)
def test_int8_does_not_saturate_at_the_top_of_its_range(name):
    assert python("-c", TOP_OF_RANGE, **capped(name)) == f"{name} [[1.0], [-1.0]]\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPS)
def test_every_kernel(name):
    tests = Path(__file__).parents[1]
    files = tests / "kernels" / "test_running_parts.py", tests / "torch" / "test_fused.py"
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, **capped(name))


@pytest.mark.parametrize("cache_is_writable", [True, False])
def test_a_read_only_install(tmp_path, cache_is_writable):
    # Files where the folders would go stop even the superuser from writing.
    shutil.copytree(
        Path(padless.__file__).parent, tmp_path / "padless", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "padless" / "kernels" / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if cache_is_writable else home.touch()
    assert "-1.0" in python(
        "-c", TOP_OF_RANGE, PYTHONPATH=str(tmp_path), HOME=str(home), XDG_CACHE_HOME=str(home)
    )
    assert any(tmp_path.rglob("*.nbc")) == cache_is_writable


def test_a_cached_kernel_is_reused_until_any_file_of_kernels_changes(tmp_path):
    home = shutil.copytree(
        Path(padless.__file__).parent, tmp_path / "padless", ignore=lambda *_: ["__pycache__"]
    )
    (home / "kernels" / "outer.py").write_text(
        "from padless.kernels.compiler import kernel\nfrom padless.kernels.inner import N\n"
        "@kernel\ndef outer(): return N"
    )
    script = "from padless.kernels.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    for number, expected in ("1", "1 0"), ("1", "1 1"), ("22", "22 0"):
        (home / "kernels" / "inner.py").write_text(f"N = {number}")
        assert python("-c", script, PYTHONPATH=str(tmp_path)).strip() == expected

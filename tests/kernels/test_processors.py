"""The kernels on other processors: run with a cap on what the compiler may use, or only compiled."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import padless
from padless.kernels import processor
from tests.kernels.against_numpy import CHECKS

HERE = Path(__file__).parent
AVX2 = "+sse4.1,+avx,+avx2,+fma"
CAPS = {"AVX2": AVX2, "AVX-VNNI": AVX2 + ",+avxvnni", "portable": "+sse2"}
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"

TOP_OF_RANGE = """
import numpy as np
from padless.kernels import processor
from padless.kernels.linear import linear, pack, quantised
flat = np.tile(np.kron([1, 1, 1, -1], [1, 1, 1, -1]), 16)  # at the top even after its columns are turned
x = np.array([flat, -flat], np.float32)
y = linear(quantised(x, "int8"), pack(x[:1], None, "int8"), np.empty((2, 1), np.float32))
print(processor.integer_instructions(), (y / 256).round(1).tolist())
"""

WIDE_TILES = """
import runpy, sys
from padless.kernels import processor
instructions, script = sys.argv.pop(1), sys.argv.pop(1)
processor.integer_instructions = lambda: instructions
from padless.kernels import steps
steps.MANY_REGISTERS = True
from padless.kernels import tiles
assert tiles.PANEL > tiles.LANES
runpy.run_path(script, run_name="__main__")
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


@pytest.mark.parametrize("name", CHECKS)
def test_this_processor_agrees_with_numpy(name):
    CHECKS[name]()


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPS)
def test_int8_does_not_saturate_at_the_top_of_its_range(name):
    assert python("-c", TOP_OF_RANGE, **capped(name)) == f"{name} [[1.0], [-1.0]]\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPS)
def test_every_kernel(name):
    tests = Path(__file__).parents[1]
    files = tests / "kernels" / "test_running_parts.py", tests / "torch" / "test_fused.py"
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, **capped(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("portable", ["int8", "int8-overflow", "float32", "attention"]),  # with VNNI's offset and start word
        ("AVX2", ["int8", "int8-overflow", "int16"]),
    ],
    ids=["portable", "AVX2"],
)
def test_the_wide_tiles_of_avx_512_agree_with_numpy(tmp_path, name, checks):
    if name == "AVX2" and not processor.has("avx2"):
        pytest.skip("this processor cannot run AVX2 code")
    script = HERE / "against_numpy.py"
    assert python("-c", WIDE_TILES, name, script, *checks, NUMBA_CACHE_DIR=str(tmp_path)).strip() == name


def innermost_loops(assembly):
    """Those with no branch inside."""
    return [
        found[2] for found in re.finditer(r"^(\.?LBB\w+):\n((?:\t.*\n)+?)\tj\w+\t\1$", assembly, re.MULTILINE)
    ]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="Numba compiles only for its own architecture")
@pytest.mark.parametrize(
    ("name", "features", "register", "instructions", "spills"),
    [
        (
            "znver5",
            AVX512 + ",+avx512vnni,+avx512bf16,+avxvnni",
            "zmm",
            {
                "int8": "vpdpbusd",
                "int16": "vpdpwssd",
                "bfloat16": "vdpbf16ps",
                "float32": "vfmadd",
                "attention": "vfmadd231",
            },
            0,
        ),
        ("icelake-server", AVX512 + ",+avx512vnni", "zmm", {"int16": "vpdpwssd"}, 0),
        ("skylake-avx512", AVX512, "zmm", {"int8": "vpmaddubsw", "int16": "vpmaddwd"}, 0.3),
        ("alderlake", CAPS["AVX-VNNI"], "ymm", {"int8": "vpdpbusd", "int16": "vpdpwssd"}, 0),
    ],
    ids=["Zen 5", "Ice Lake", "Skylake", "Alder Lake"],
)
def test_tiles_compile_to_the_intended_instructions(tmp_path, name, features, register, instructions, spills):
    """`spills` is how many vectors may go to or from the stack for each product."""
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    for kernel, assembly in json.loads(python(HERE / "assembly.py", *instructions, **settings)).items():
        loops = [loop for loop in innermost_loops(assembly) if instructions[kernel] in loop]
        assert loops, kernel
        for loop in loops:
            products = re.findall(rf"{instructions[kernel]}.*%{register}", loop)
            assert products, kernel
            assert "vpdp" not in loop or "vpmaddwd" not in loop, "LLVM has split the instruction in two"
            assert len(re.findall(r"%rsp.*mm|mm.*%rsp", loop)) <= spills * len(products), kernel


@pytest.mark.slow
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


@pytest.mark.slow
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

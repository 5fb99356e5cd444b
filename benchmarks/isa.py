"""Holding padless and each peer to AVX2, and checking that they obey."""

import os
import platform
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "CT2_FORCE_CPU_ISA": "AVX2",
}
BEYOND_AVX2 = re.compile(r"avx.?512|avx.?10|vnni|amx|boost", re.IGNORECASE)
TALKATIVE = {"ONEDNN_VERBOSE": "1", "MKL_VERBOSE": "1", "CT2_VERBOSE": "1"}

# For each library, a program that makes it work, and the lines in which it then says what it used.
PROBES = {
    "padless": (
        "from padless.kernels import processor as p\n"
        "print('uses', p.integer_instructions(), p.has('avx512f'))",
        r"uses AVX2 False",
    ),
    "PyTorch": ("import torch; print('uses', torch.backends.cpu.get_cpu_capability())", r"uses .*"),
    "PyTorch's MKL": (
        "import torch; x = torch.ones(99, 99); x @ x",
        r"MKL_VERBOSE.*(?:processors|architecture).*",
    ),
    "PyTorch's oneDNN": (
        "import torch; x = torch.ones(99, 99).to_mkldnn(); torch.nn.functional.linear(x, x)",
        r"isa:.*",
    ),
    "CTranslate2": (
        "import ctranslate2\ntry: ctranslate2.Translator('.')\nexcept RuntimeError: pass",
        r"Selected ISA.*",
    ),
    "OpenVINO": (
        "import numpy as np, openvino as ov, openvino.opset13 as op\n"
        "x = op.parameter([64, 64], np.float32)\n"
        "model = ov.Model([op.softmax(op.matmul(x, np.eye(64, dtype=np.float32), False, False), 1)], [x])\n"
        "for node in ov.Core().compile_model(model, 'CPU').get_runtime_model().get_ops():\n"
        "    print('uses', node.get_rt_info()['primitiveType'].astype(str))",
        r"uses .*",
    ),
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    fields = dict(
        re.findall(r"^(model name|cpu family|model|flags)\s*: (.*)", info.read_text(), re.MULTILINE)
    )
    widest = "AVX-512" if "avx512f" in fields.get("flags", "") else "no AVX-512"
    return "{model name}, family {cpu family}, model {model}, ".format_map(defaultdict(str, fields)) + widest


def is_capped() -> bool:
    """Whether the processor has instructions that the libraries have been told not to use."""
    from llvmlite import binding

    own = [feature for feature, present in binding.get_host_cpu_features().items() if present]
    return "ONEDNN_MAX_CPU_ISA" in os.environ and any(map(BEYOND_AVX2.search, own))


def hold_to_avx2() -> None:
    """For this process, which must not have imported them yet, and for those that it starts."""
    os.environ.update(AVX2)
    for library, (program, pattern) in PROBES.items():
        done = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | TALKATIVE, capture_output=True, text=True
        )
        said = re.findall(pattern, done.stdout + done.stderr)
        if not said or any(map(BEYOND_AVX2.search, said)):
            sys.exit(f"{library} does not show that it keeps to AVX2: {said or done.stderr[-300:]}")

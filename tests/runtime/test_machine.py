import pytest
import torch

from padless import PadlessError, PadlessWarning
from padless.kernels import processor
from padless.runtime import accelerators, machine
from padless.runtime.machine import Machine


@pytest.fixture
def pretend(monkeypatch):
    machine.int8_is_right()  # the kernels are built for the real processor first
    return lambda *features: monkeypatch.setattr(processor, "has", features.__contains__)


@pytest.mark.parametrize(
    ("features", "checked", "expected"),
    [
        (["avx2"], False, "int16"),
        (["dotprod"], False, "float32"),
        (["avx2"], True, "int8"),
        (["dotprod"], True, "int8"),
        ([], True, "float32"),
        (["avx512vnni", "avx512bf16"], False, "bfloat16"),
    ],
)
def test_automatic_precision(pretend, features, checked, expected):
    pretend(*features)
    assert Machine.choose("cpu", "auto", None, int8_keeps_score=checked).precision == expected


def test_emulated_bfloat16_comes_with_a_warning(pretend):
    pretend("avx2")
    with pytest.warns(PadlessWarning, match="slower"):
        assert Machine.choose("cpu", "bfloat16", None).precision == "bfloat16"


def test_int8_that_fails_its_self_check_is_not_used(monkeypatch):
    monkeypatch.setattr(machine, "int8_is_right", lambda: False)
    assert Machine.choose("cpu", "auto", None, int8_keeps_score=True).precision != "int8"
    with pytest.warns(PadlessWarning, match="float32 is used"):
        assert Machine.choose("cpu", "int8", None).precision == "float32"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gpu", "auto", 1), "'gpu'"),
        (("cuda:99", "auto", 1), "cuda:99"),
        (("cpu", "fp8", 1), "int8, not 'fp8'"),
    ],
)
def test_what_is_not_there_is_refused(arguments, message):
    with pytest.raises(PadlessError, match=message):
        Machine.choose(*arguments)


def test_a_gpu_that_pytorch_has_no_kernels_for_is_passed_over(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", no_kernel)
    monkeypatch.setattr(accelerators, "default_device", accelerators.default_device.__wrapped__)
    with pytest.warns(PadlessWarning, match="no kernel image.*The CPU is used"):
        assert machine.describe()["device"] == "cpu"

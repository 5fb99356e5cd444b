"""The kernel cache, and the choice of instructions on ARM."""

import numba
import pytest
from llvmlite import binding, ir

from padless.kernels import processor, steps
from padless.kernels.compiler import kernel


def triple(x):
    return 3 * x


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:500] + bytes(500) + whole[1000:],
    ],
)
def test_a_damaged_cache_file_is_compiled_again(tmp_path, monkeypatch, damage):
    def cache_hits():
        compiled = kernel(triple)
        assert compiled(2) == 6
        return len(compiled.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert cache_hits() == 0
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    file.with_name("triple.nbi").touch()
    assert [cache_hits(), cache_hits()] == [0, 1]


@pytest.mark.parametrize(
    ("system", "name", "expected"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", True),  # AWS's Graviton 2
        ("aarch64-unknown-linux-gnu", "cortex-a76", True),  # Raspberry Pi 5
        ("aarch64-unknown-linux-gnu", "cortex-a72", False),  # Raspberry Pi 4
        ("aarch64-unknown-linux-gnu", "generic", False),
        ("arm64-apple-darwin", "apple-m1", True),
    ],
)
def test_dot_products_are_used_on_the_arm_processors_that_have_them(monkeypatch, system, name, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    monkeypatch.setattr(binding, "get_process_triple", lambda: system)
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: name)
    monkeypatch.setattr(processor, "get_host_cpu_features", lambda: "+neon,+crc")
    monkeypatch.setattr(processor, "has", processor.has.__wrapped__)
    assert processor.integer_instructions() == ("NEON dot product" if expected else "portable")
    if expected:  # and the kernels' own instruction compiles there
        for constant, value in {
            "INSTRUCTIONS": "NEON dot product",
            "NARROW_SUMS": False,
            "REGISTER": 4,
        }.items():
            monkeypatch.setattr(steps, constant, value)
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(steps.WORDS, [steps.WORDS] * 3), "step")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(steps.STEPS[numba.int8](builder, *function.args))
        module.triple = system
        machine = binding.Target.from_triple(system).create_target_machine(name, "+neon,+crc")
        assert machine.emit_assembly(binding.parse_assembly(str(module))).count("sdot") == 4

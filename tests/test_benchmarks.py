import pytest


@pytest.mark.slow
def test_the_gpu_benchmark_runs_through_at_a_tiny_size_on_a_cpu(phrasebook, tmp_path):
    from benchmarks import gpu

    english, german = list(phrasebook), list(phrasebook.values())
    files = {
        "multi30k/train.en": english,
        "multi30k/train.de": german,
        "wmt14/newstest2014.en": english[::40],
    }
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    shape = {"d_model": 16, "d_ff": 16, "num_heads": 2, "encoder_layers": 1, "decoder_layers": 1}
    rows = gpu.run(tmp_path, gpu.Trial("cpu", tuple(shape.items()), 400, 200, (4,), 0, 0))["rows"]
    assert [row["peer"].split(",")[0] for row in rows] == [
        "nn.Transformer",
        "transformers",
        "sentence-transformers",
    ]
    assert all(row["ours"] > 0 < row["theirs"] for row in rows)

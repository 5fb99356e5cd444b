"""python -m benchmarks.onnxruntime_model FILE.onnx PRECISION saves MiniLM with fused operators."""

import sys

from huggingface_hub import hf_hub_download
from onnx import TensorProto
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model


def main(path: str, precision: str) -> None:
    exported = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    fused = optimize_model(exported, "bert", num_heads=12, hidden_size=384)
    assert fused.get_fused_operator_statistics()["Attention"] == 6
    fused.save_model_to_file(path)
    if precision == "int8":
        options = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(path, path, weight_type=QuantType.QInt8, extra_options=options)


if __name__ == "__main__":
    main(*sys.argv[1:])

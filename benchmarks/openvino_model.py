"""python -m benchmarks.openvino_model MODEL TASK FILE.xml DATA saves a model for OpenVINO, and its tokenizer.

With DATA it is NNCF's static int8, calibrated on STS-B's training sentences.
"""

import csv
import sys
from pathlib import Path

import nncf
import numpy as np
import openvino as ov
import torch
import transformers

from benchmarks.encoders import sorted_batches

HEADS = {"embed": "", "classify": "ForSequenceClassification", "tag": "ForTokenClassification"}


class Plain(torch.nn.Module):
    def __init__(self, model: str, task: str) -> None:
        super().__init__()
        self.network = getattr(transformers, f"AutoModel{HEADS[task]}").from_pretrained(model)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids=ids, attention_mask=mask)[0]


def main(model: str, task: str, path: str, data: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    ids = torch.tensor([[101, 1037, 3899, 102], [101, 1037, 102, 0]])
    converted = ov.convert_model(Plain(model, task).eval(), example_input=(ids, (ids > 0).long()))
    if data:
        with Path(data, "stsb", "stsb-en-train.csv").open(encoding="utf-8", newline="") as file:
            grids = [
                grid for _, grid in sorted_batches(tokenizer, [row[0] for row in csv.reader(file)][::40], 64)
            ]
        examples = nncf.Dataset([[grid, (grid > 0).astype(np.int64)] for grid in grids])
        converted = nncf.quantize(
            converted, examples, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(grids)
        )
    ov.save_model(converted, path, compress_to_fp16=False)
    tokenizer.save(str(Path(path).with_suffix(".json")))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A text classifier from padless's PyTorch layers.

    python examples/classify_torch.py train.csv test.csv

Each file has a header, then rows of a text and its label, as Banking77 does.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from torch import nn

from padless import Tokenizer
from padless.torch import Encoder, TokenEmbedding

BATCH = 64


class Classifier(nn.Module):
    def __init__(self, vocab_size, d_model, classes):
        super().__init__()
        self.embedding = TokenEmbedding(vocab_size, d_model, dropout=0.3)
        self.encoder = Encoder(num_layers=2, d_model=d_model, num_heads=4, d_ff=2 * d_model, norm_first=True)
        self.head = nn.Linear(d_model, classes)

    def forward(self, ids):
        real = self.embedding.compute_mask(ids)
        x = self.encoder(self.embedding(ids), mask=real)
        return self.head((x * real[..., None]).sum(1) / real.sum(1, keepdim=True))


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        _header, *rows = csv.reader(file)
    return [text.lower() for text, _ in rows], [label for _, label in rows]


def main(train, test, epochs=12, d_model=128):
    (texts, labels), (test_texts, test_labels) = read(train), read(test)
    classes, numbers = np.unique(labels, return_inverse=True)
    tokenizer = Tokenizer.train(texts, vocab_size=2000)
    model = Classifier(tokenizer.vocab_size, d_model, len(classes))

    def logits(texts):
        return model(torch.from_numpy(tokenizer.batch(texts)))

    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * -(-len(texts) // BATCH))
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(texts)).split(BATCH):
            scores = logits([texts[row] for row in rows])
            loss = nn.functional.cross_entropy(scores, torch.from_numpy(numbers)[rows], label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    model.eval()
    with torch.no_grad():
        scores = torch.cat([logits(test_texts[i : i + BATCH]) for i in range(0, len(test_texts), BATCH)])
    return np.mean(classes[scores.argmax(-1).numpy()] == test_labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    torch.manual_seed(0)
    print(f"accuracy {main(**vars(parser.parse_args())):.4f}")

#!/usr/bin/env python3
"""Exports a transformer with a prior-fitted network's signature to TorchScript.

Its weights are random unless --weights names a state dict. Use it as a template for your own model.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import Tensor, nn


class Transformer(nn.Module):
    """Every row attends to itself and to the labelled rows, which are those before the position."""

    def __init__(self, features: int, ways: int, width: int = 64) -> None:
        super().__init__()
        self.drawing = nn.Linear(features, width)
        self.label = nn.Embedding(ways, width)
        layer = nn.TransformerEncoderLayer(width, nhead=4, dim_feedforward=2 * width)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2, enable_nested_tensor=False)
        self.head = nn.Linear(width, ways)

    def forward(
        self,
        src: tuple[Tensor, Tensor],
        src_mask: Tensor | None = None,
        single_eval_pos: int | None = None,
    ) -> Tensor:
        assert single_eval_pos is not None
        x, y = src
        rows = torch.arange(len(x), device=x.device)
        labelled = rows < single_eval_pos % len(x)
        if src_mask is None:
            src_mask = ~(labelled[None, :] | (rows[:, None] == rows[None, :]))
        tokens = self.drawing(x) + self.label(y) * labelled[:, None, None]
        logits: Tensor = self.head(self.encoder(tokens, src_mask))
        return logits[single_eval_pos:]


class WithoutMask(nn.Module):
    def __init__(self, inner: Transformer) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, src: tuple[Tensor, Tensor], single_eval_pos: int) -> Tensor:
        logits: Tensor = self.inner(src, None, single_eval_pos)
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--size", type=int, default=28, help="the side of a drawing")
    parser.add_argument("--ways", type=int, default=5)
    parser.add_argument("--weights", type=Path, help="a state dict to load")
    parser.add_argument("--no-mask", action="store_true", help="leave src_mask out of the signature")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = Transformer(args.size**2, args.ways)
    if args.weights:
        model.load_state_dict(torch.load(args.weights))
    partial = args.out.with_name(f".{args.out.name}.partial")
    torch.jit.save(torch.jit.script(WithoutMask(model) if args.no_mask else model), partial)
    os.replace(partial, args.out)


if __name__ == "__main__":
    main()

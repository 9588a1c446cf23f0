#!/usr/bin/env python3
"""Exports a pretrained timm model to TorchScript, and prints the flags that match its training."""

import argparse
import os
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import resolve_model_data_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as resnet18.a1_in1k or timm/resnet18.a1_in1k")
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--encoder", action="store_true", help="drop the classifier, for extract")
    args = parser.parse_args()

    name = f"hf-hub:{args.name}" if "/" in args.name else args.name
    head: dict[str, Any] = {"num_classes": 0} if args.encoder else {}
    model = timm.create_model(name, pretrained=True, scriptable=True, **head).eval()
    partial = args.out.with_name(f".{args.out.name}.partial")
    # Scripting, unlike tracing, bakes in neither the device nor the batch size.
    torch.jit.save(torch.jit.script(model), partial)
    os.replace(partial, args.out)

    config = resolve_model_data_config(model)
    size = config["input_size"][-1]
    mean, std = (",".join(map(str, config[key])) for key in ("mean", "std"))
    resize = int(size / config["crop_pct"])
    print(f"--size {size} --resize {resize} --filter {config['interpolation']} --mean {mean} --std {std}")


if __name__ == "__main__":
    main()

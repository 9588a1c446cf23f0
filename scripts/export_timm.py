#!/usr/bin/env python3
"""Exports a pretrained timm model, and prints the flags that match its training."""

import argparse
import os
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import resolve_model_data_config


def flags(config: dict[str, Any]) -> str:
    def spelled(width: int, height: int) -> str:
        return str(width) if width == height else f"{width}x{height}"

    _, height, width = config["input_size"]
    resize = spelled(int(width / config["crop_pct"]), int(height / config["crop_pct"]))
    mode = "" if config["crop_mode"] == "center" else f" --crop-mode {config['crop_mode']}"
    mean, std = (",".join(map(str, config[key])) for key in ("mean", "std"))
    geometry = f"--size {spelled(width, height)} --resize {resize}{mode}"
    return f"{geometry} --filter {config['interpolation']} --mean {mean} --std {std}"


def save_package(
    model: torch.nn.Module, shape: tuple[int, ...], args: argparse.Namespace, path: Path
) -> None:
    example = torch.zeros(args.batch_size or 8, *shape, device=args.device)
    any_batch = None if args.batch_size else ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model.to(args.device), (example,), dynamic_shapes=any_batch)
    torch._inductor.aoti_compile_and_package(program, package_path=str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as resnet18.a1_in1k or timm/resnet18.a1_in1k")
    parser.add_argument(
        "out", type=Path, help="an AOTInductor package if it ends in .pt2, and else TorchScript"
    )
    parser.add_argument("--encoder", action="store_true", help="drop the classifier, for extract")
    parser.add_argument("--device", default="cpu", help="what a package is compiled for: cpu or cuda")
    parser.add_argument("--batch-size", type=int, help="compile a package for this one only")
    args = parser.parse_args()

    name = f"hf-hub:{args.name}" if "/" in args.name else args.name
    is_package = args.out.suffix == ".pt2"
    head: dict[str, Any] = {"num_classes": 0} if args.encoder else {}
    model = timm.create_model(name, pretrained=True, scriptable=not is_package, **head).eval()
    config = resolve_model_data_config(model)
    partial = args.out.with_name(f".{args.out.stem}.partial{args.out.suffix}")
    if is_package:
        save_package(model, config["input_size"], args, partial)
    else:
        # Scripting, unlike tracing, bakes in neither the device nor the batch size.
        torch.jit.save(torch.jit.script(model), partial)
    os.replace(partial, args.out)
    print(flags(config))


if __name__ == "__main__":
    main()

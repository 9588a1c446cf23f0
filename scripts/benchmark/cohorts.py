"""The work around slides' patches: labelling them, and finding that a cohort is finished."""

import os
import subprocess
import tempfile
import time
from pathlib import Path


def seconds(program: Path, arguments: str, folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run(
        [program, *arguments.split(), "--device", "cpu"], cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - started


def labelling(program: Path, slides: Path) -> None:
    bare = "dump slides aperio.svs --size 50 --min-tissue 0 --batches 1 --out first.npz"
    without = min(seconds(program, bare, slides) for _ in range(3))
    whole = min(seconds(program, f"{bare} --annotations outlines.json", slides) for _ in range(3))
    print(f"\nReading 30,000 outlines and labelling 102,720 patches by them takes {whole - without:.2f} s.")


def rerun(program: Path, slide: Path) -> None:
    import torch

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "slides").mkdir()
        for number in range(1000):
            os.symlink(slide, folder / f"slides/{number}.svs")
        torch.jit.script(torch.nn.AdaptiveAvgPool2d(1)).save(str(folder / "m.pt"))
        extract = "extract slides slides --size 64 --stride 2000 --min-tissue 0 --model m.pt --out features"
        seconds(program, extract, folder)
        print(f"A finished cohort of 1,000 slides reruns in {seconds(program, extract, folder):.2f} s.")

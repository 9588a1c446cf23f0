"""Builds the benchmark's inputs from public data, once."""

import random
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

import tifffile
from PIL import Image


def photos(data: Path) -> list[Path]:
    return sorted((data / "imagenet").iterdir())


def link_photos(data: Path, out: Path, count: int) -> None:
    """20 class folders of links to the same photos."""
    files = photos(data)
    for i in range(count):
        (out / f"{i % 20:02}").mkdir(exist_ok=True)
        (out / f"{i % 20:02}" / f"{i:06}.jpg").symlink_to(files[i % len(files)])


def large(data: Path, out: Path) -> None:
    """4000 x 3000 mosaics of photos at twice their size, which compress as a phone's pictures do."""
    files = photos(data)
    (out / "all").mkdir()
    for i in range(12):
        mosaic = Image.new("RGB", (4000, 3000))
        for cell in range(16):
            with Image.open(files[(16 * i + cell) % len(files)]) as photo:
                mosaic.paste(photo.convert("RGB").resize((1000, 750)), (cell % 4 * 1000, cell // 4 * 750))
        mosaic.save(out / "all" / f"{i:02}-0.jpg", quality=95)
        for copy in range(1, 4):
            (out / "all" / f"{i:02}-{copy}.jpg").symlink_to(f"{i:02}-0.jpg")


def mini(data: Path, out: Path) -> None:
    """20 classes of 100 JPEGs of 84 x 84, the form in which miniImageNet is passed around."""
    small = [Image.open(file).convert("RGB").resize((84, 84)) for file in photos(data)]
    for i in range(2000):
        (out / f"{i % 20:02}").mkdir(exist_ok=True)
        small[i % len(small)].save(out / f"{i % 20:02}" / f"{i:04}.jpg")


def omniglot(data: Path, out: Path) -> None:
    with tarfile.open(data / "omniglot.tar.xz") as archive:
        archive.extractall(out, filter="data")


def slide(data: Path, out: Path) -> None:
    """A pyramid of 16048 x 16088 pixels of real tissue, its patch tables, and its tiles as files."""
    steps = [
        ["crop", str(data / "slides/CMU-1-Small-Region.svs"), "a.v", "700", "700", "1003", "2011"],
        ["extract_band", "a.v", "b.v", "0", "--n", "3"],
        [
            "replicate",
            "b.v",
            "slide.tif[tile,pyramid,compression=jpeg,Q=75,tile-width=256,tile-height=256]",
            "16",
            "8",
        ],
    ]
    for step in steps:
        subprocess.run(["vips", *step], cwd=out, check=True)
    rng = random.Random(0)
    tables = {
        "random": [(rng.randrange(15_700), rng.randrange(15_700)) for _ in range(3000)],
        "grid": [(100 + 256 * x, 100 + 256 * y) for y in range(61) for x in range(61)],
        "aligned": [(256 * x, 256 * y) for y in range(62) for x in range(62)],
    }
    for name, corners in tables.items():
        (out / f"{name}.csv").write_text("slide,x,y\n" + "".join(f"slide.tif,{x},{y}\n" for x, y in corners))
    (out / "tiles").mkdir()
    raw = (out / "slide.tif").read_bytes()
    with tifffile.TiffFile(out / "slide.tif") as tiff:
        page = tiff.pages.first
        tables_only = (page.jpegtables or b"")[:-2]
        for i, (start, length) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
            (out / "tiles" / f"{i}.jpg").write_bytes(tables_only + raw[start + 2 : start + length])


def libsvm(_: Path, out: Path) -> None:
    """200,000 rows of 22 features, and ten times that."""
    rng = random.Random(0)
    features = (" ".join(f"{c}:{rng.uniform(-1, 1):.6f}" for c in range(1, 23)) for _ in range(200_000))
    text = "".join(f"{rng.choice(['+1', '-1'])} {row}\n" for row in features)
    (out / "rows").write_text(text)
    (out / "tenfold").write_text(text * 10)


MAKERS: dict[str, Callable[[Path, Path], None]] = {
    "photos": lambda data, out: link_photos(data, out, 668),
    "tenfold": lambda data, out: link_photos(data, out, 6680),
    "large": large,
    "mini": mini,
    "omniglot": omniglot,
    "slide": slide,
    "libsvm": libsvm,
}


def prepare(name: str, data: Path, work: Path) -> None:
    if not (work / name).exists():
        partial = work / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        MAKERS[name](data, partial)
        partial.rename(work / name)

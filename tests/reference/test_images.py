import csv
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import datasets, transforms

FILTERS = ["bilinear", "bicubic", "lanczos", "nearest"]


def chw(image):
    return np.asarray(image.convert("RGB")).transpose(2, 0, 1).astype(int)


def test_resnet18_predicts_what_it_does_under_torchvision(feed, data):
    rows = list(csv.DictReader((data / "imagenet-resnet18.csv").open()))
    listing = feed.write("list.txt", (f"{data / 'imagenet' / row['file']} {row['label']}" for row in rows))
    feed.script("export_timm.py", "timm/resnet18.a1_in1k", "model.pt")
    report = feed.json("eval", "images", listing, "--model", "model.pt", "--predictions", "ours.csv")
    ours = list(csv.DictReader((feed.folder / "ours.csv").open()))
    assert report["samples"] == 167
    assert sum(a["prediction"] == b["top1"] for a, b in zip(ours, rows, strict=True)) >= 166


@pytest.mark.parametrize("name", FILTERS)
def test_evaluation_and_stretch_pixels_are_pillows(feed, data, name):
    files = sorted((data / "imagenet").iterdir())
    arguments = ["images", feed.write("list.txt", files), "--dtype", "u8", "--filter", name]
    cropped, stretched = (
        feed.dump(*arguments)["images"],
        feed.dump(*arguments, "--stretch", "--size", 99)["images"],
    )
    method = Image.Resampling[name.upper()]
    recipe = transforms.Compose([transforms.Resize(256, method), transforms.CenterCrop(224)])
    for file, crop, stretch in zip(files, cropped, stretched, strict=True):
        image = Image.open(file).convert("RGB")
        for ours, expected in [(crop, recipe(image)), (stretch, image.resize((99, 99), method))]:
            gaps = abs(ours - chw(expected))
            assert gaps.max() <= (0 if name == "nearest" else 2) and gaps.mean() < 0.1, file


def test_dct_downscaling_stays_close_to_the_plain_path(feed, data):
    listed = feed.write("list.txt", (f"{file} 0" for file in sorted((data / "imagenet").iterdir())))
    arguments = ["images", listed, "--dtype", "u8"]
    for recipe in (["--size", 28, "--resize", 32], ["--size", 32, "--train"]):
        plain, fast = (
            feed.dump(*arguments, *recipe, *flag)["images"].astype(int) for flag in ([], ["--dct-downscale"])
        )
        assert 0 < abs(plain - fast).mean() < 2.5


def test_real_files_of_every_format_decode_as_in_pillow(feed, data):
    for file in sorted((data / "formats").iterdir()):
        for flags in ([], ["--no-exif-orientation"]):
            image = Image.open(file)
            if image.mode == "I;16":
                image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
            image = (image if flags else ImageOps.exif_transpose(image)).convert("RGB")
            arguments = ["--stretch", "--size", image.width, "--filter", "nearest", "--dtype", "u8", *flags]
            ours = feed.dump("images", feed.write("list.txt", [file]), *arguments)["images"][0]
            expected = chw(image.resize((image.width, image.width), Image.Resampling.NEAREST))
            # Pillow cuts 16-bit colour to 8 bits, where we round.
            assert abs(ours - expected).max() <= (1 if "c16" in file.name else 0), file


@pytest.mark.parametrize(("size", "resize"), [(28, 32), (112, 128), (224, 256), (448, 512)])
def test_the_resize_before_a_centre_crop_scales_with_the_size(feed, photos, size, resize):
    files = sorted(photos.glob("*/*"))[:3]
    ours = feed.dump("images", feed.write("list.txt", files), "--size", size, "--dtype", "u8")["images"]
    recipe = transforms.Compose([transforms.Resize(resize), transforms.CenterCrop(size)])
    assert abs(ours - np.array([chw(recipe(Image.open(file))) for file in files])).max() <= 2


def test_ids_and_floats_are_image_folders(feed):
    for i, name in enumerate(
        ["b/2.png", "b/10.png", "B/a.png", "a-1/x/y/1.png", "a-1/x-1/1.png", "a-1/z.png", "é/1.PNG"]
    ):
        (feed.folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (30 * i, 7, 200)).save(feed.folder / "set" / name)
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = datasets.ImageFolder(
        feed.folder / "set", transforms.Compose([transforms.ToTensor(), normalize])
    )
    ours = feed.dump("images", "set", "--stretch", "--size", 4)
    assert list(ours["labels"]) == expected.targets
    np.testing.assert_allclose(ours["images"], torch.stack([image for image, _ in expected]), atol=1e-6)


def test_random_crops_have_torchvisions_distribution(feed):
    x, y = np.meshgrid(np.arange(120), np.arange(50))
    image = Image.fromarray(np.dstack([x, y, x]).astype(np.uint8))
    image.save(feed.folder / "ramp.png")
    arguments = ["--train", "--size", 120, "--filter", "nearest", "--dtype", "u8"]
    crops = feed.dump("images", feed.write("list.txt", ["ramp.png 0"] * 3000), *arguments)["images"].astype(
        int
    )
    low, high = crops.min((2, 3))[:, 1::-1], crops.max((2, 3))[:, 1::-1]
    torch.manual_seed(0)
    expected = [
        transforms.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)
    ]
    for ours, theirs in zip(np.hstack([low, high - low + 1]).T, np.transpose(expected), strict=True):
        assert max(abs((ours <= edge).mean() - (theirs <= edge).mean()) for edge in range(121)) < 0.05


def test_cuda_is_linked_without_any_flag(feed):
    environment = os.environ | {"LD_LIBRARY_PATH": str(Path(torch.__file__).parent / "lib")}
    report = subprocess.run(
        [feed.command()[0], "doctor"], env=environment, capture_output=True, text=True
    ).stdout
    if torch.__version__.split("+")[0] not in report:
        pytest.skip("the program was built against another torch")
    # With the full libraries, only the CUDA backend itself can miss the driver.
    assert "CUDA is usable" in report or "Found no NVIDIA driver" in report, report


def test_a_list_of_14_million_files_takes_under_100_bytes_a_sample(feed):
    Image.new("RGB", (1, 1)).save(feed.folder / "a.png")

    def peak(count):
        (feed.folder / "list.txt").write_text("a.png 1\n" * count)
        command = feed.command("dump", "images", "list.txt", "--train", "--batches", 1, "--out", "d.npz")
        timed = subprocess.run(
            [shutil.which("time"), "-f", "%M", *command], capture_output=True, cwd=feed.folder, check=True
        )
        return 1024 * int(timed.stderr)

    assert (peak(14_000_000) - peak(1000)) / 14_000_000 - len("a.png") < 100

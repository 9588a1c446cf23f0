"""Masks, boxes and label vectors, beside Pillow, torchvision, `datasets`, `webdataset` and scikit-learn."""

import json

import datasets
import numpy as np
import pytest
import tifffile
import torch
import webdataset
from PIL import Image
from sklearn import metrics
from torchvision import tv_tensors
from torchvision.transforms import v2

RNG = np.random.default_rng(0)


def noise(*shape, below=256, kind="u1"):
    return RNG.integers(below, size=shape, dtype=kind)


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(noise(768).tobytes())
    return image


def save_images(feed, count, height=45, width=61):
    for name in "images", "masks":
        (feed.folder / name).mkdir()
    for number in range(count):
        Image.fromarray(noise(height, width, 3)).save(feed.folder / f"images/{number}.png")


def test_masks_keep_their_ids_in_every_format(feed):
    narrow, wide = noise(45, 61), noise(45, 61, below=65536, kind="u2")
    cases = [
        ("png", narrow, lambda path: with_palette(narrow).save(path, transparency=3)),
        ("png", narrow % 16, lambda path: with_palette(narrow % 16).save(path, bits=4)),
        ("png", narrow % 2, lambda path: Image.fromarray(narrow % 2 == 1).save(path)),
        ("png", narrow, lambda path: Image.fromarray(narrow).convert("LA").save(path)),
        ("png", wide, lambda path: Image.fromarray(wide).save(path)),
        ("gif", narrow, lambda path: with_palette(narrow).save(path, optimize=False)),
        ("bmp", narrow, lambda path: with_palette(narrow).save(path)),
        ("tif", narrow, lambda path: with_palette(narrow).save(path, compression="tiff_lzw")),
        ("tif", wide, lambda path: tifffile.imwrite(path, wide.astype(">i4"), tile=(16, 16))),
        ("tif", narrow % 2, lambda path: Image.fromarray(narrow % 2 == 1).save(path)),
    ]
    save_images(feed, len(cases))
    for number, (extension, _, save) in enumerate(cases):
        save(feed.folder / f"masks/{number}.{extension}")
    for resize in 37, 100:
        found = feed.dump("images", "images", "--masks", "masks", "--size", 32, "--resize", resize)["masks"]
        steps = v2.Compose([v2.Resize(resize, v2.InterpolationMode.NEAREST), v2.CenterCrop(32)])
        for number, (_, ids, _) in enumerate(cases):
            assert np.array_equal(found[number], steps(Image.fromarray(ids.astype("i4")))), number


def test_boxes_are_torchvisions_across_batches(feed):
    save_images(feed, 7)
    boxes = [noise(number % 4, 4, below=40) + 0.5 for number in range(7)]
    coco = {
        "images": [{"id": number, "file_name": f"{number}.png"} for number in range(7)],
        "annotations": [
            {"image_id": number, "category_id": number + 1, "bbox": box}
            for number in range(7)
            for box in boxes[number].tolist()
        ],
    }
    feed.write("coco.json", [json.dumps(coco)])
    flags = "--clip-boxes", "--size", 20, "--resize", 31, "--batch-size", 2
    found = feed.dump("images", "images", "--boxes", "coco.json", *flags)
    steps = v2.Compose([v2.ConvertBoundingBoxFormat("XYXY"), v2.Resize(31), v2.CenterCrop(20)])
    for number, own in enumerate(boxes):
        moved = steps(
            tv_tensors.BoundingBoxes(own, format="XYWH", canvas_size=(45, 61), clamping_mode="hard")
        )
        kept = slice(*found["boxes.offsets"][number : number + 2])
        assert np.allclose(
            found["boxes.values"][kept], moved[(moved[:, 2:] > moved[:, :2]).all(1)], atol=1e-4
        )
        assert (found["boxes.labels"][kept] == number + 1).all()
    assert found["boxes.offsets"][-1] == len(found["boxes.values"]) > 0


LISTS = [[0, 2], [], [1]]
FLAGS = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
VALUES = [[0.5, -1], [2, 1000], [0, 0.125]]


def test_vectors_in_every_container(feed):
    save_images(feed, 3)
    images = [(feed.folder / f"images/{number}.png").read_bytes() for number in range(3)]
    columns = {"labels": LISTS, "point": VALUES, "x": [x for x, _ in VALUES], "y": [y for _, y in VALUES]}
    data = datasets.Dataset.from_dict({"image": images, **columns})
    data = data.cast_column("labels", datasets.Sequence(datasets.ClassLabel(names=["a", "b", "c"])))
    data.to_parquet(feed.folder / "d.parquet", batch_size=2)
    rows = [{name: column[number] for name, column in columns.items()} for number in range(3)]
    with webdataset.TarWriter(str(feed.folder / "d.tar")) as out:
        for number, row in enumerate(rows):
            out.write({"__key__": str(number), "png": images[number], "json": row})
    feed.write("d.jsonl", (json.dumps({"file_name": f"{i}.png", **row}) for i, row in enumerate(rows)))
    np.savez(
        feed.folder / "d.npz",
        images=noise(3, 8, 8),
        labels=np.array(FLAGS, bool),
        point=np.asfortranarray(VALUES),
    )

    def labels(path, targets, column):
        return feed.dump("images", path, "--targets", targets, "--label-column", column)["labels"].tolist()

    for path in "d.parquet", "d.tar", "d.jsonl", "d.npz":
        assert labels(path, "multi-label", "labels") == FLAGS, path
        assert labels(path, "values", "point") == VALUES, path
        assert "--targets" in feed.attempt("bench", "images", path, "--label-column", "labels").stderr, path
    for path in "d.parquet", "d.jsonl":
        assert labels(path, "values", "x,y") == VALUES, path


def test_the_command_scores_each_kind_of_target(feed):
    save_images(feed, 9, 8, 8)
    flags, masks = noise(9, 3, below=2), noise(9, 8, 8, below=4)
    feed.write("t.csv", ["path,a,b,c", *(f"{i}.png,{a},{b},{c}" for i, (a, b, c) in enumerate(flags))])
    for number, ids in enumerate(masks):
        Image.fromarray(ids).save(feed.folder / f"masks/{number}.png")
    torch.jit.script(torch.nn.Identity()).save(feed.folder / "same.pt")
    torch.jit.script(torch.nn.Sequential(torch.nn.AvgPool2d(8), torch.nn.Flatten())).save(
        feed.folder / "mean.pt"
    )
    whole = "--size", 8, "--stretch"
    images = feed.dump("images", "images", "--split", "predict", *whole)["images"]
    means = images.mean((2, 3))

    report = feed.json("eval", "images", "t.csv", "--targets", "multi-label", "--model", "mean.pt", *whole)
    assert report["map"] == pytest.approx(metrics.average_precision_score(flags, means))
    report = feed.json(
        "eval",
        "images",
        "t.csv",
        "--targets",
        "values",
        "--model",
        "mean.pt",
        "--predictions",
        "p.csv",
        *whole,
    )
    assert report["rmse"] == pytest.approx(metrics.root_mean_squared_error(flags, means))
    saved = np.loadtxt(feed.folder / "p.csv", delimiter=",", skiprows=1)
    assert np.allclose(saved, np.c_[range(9), flags, means], atol=1e-6)

    segment = "eval", "images", "images", "--masks", "masks", "--model", "same.pt", *whole
    assert "--mask-ignore" in feed.attempt(*segment).stderr
    expected = metrics.jaccard_score(masks[masks < 3], images.argmax(1)[masks < 3], average="macro")
    assert feed.json(*segment, "--mask-ignore", 3)["miou"] == pytest.approx(expected)
    assert feed.json(*segment, "--mask-remap", "3=255")["miou"] == pytest.approx(expected)


@pytest.mark.parametrize("policy", ["rand", "trivial", "simclr", "dino", "rand-m9-mstd0.5-inc1"])
def test_views_are_dumped_by_group(feed, policy):
    save_images(feed, 3)
    arrays = feed.dump(
        "images", "images", "--split", "predict", "--train", "--augment", policy, "--views", "2x24,6x9"
    )
    shapes = {"views.0": (3, 2, 3, 24, 24), "views.1": (3, 6, 3, 9, 9), "labels": (3,), "ids": (3,)}
    assert {name: array.shape for name, array in arrays.items()} == shapes

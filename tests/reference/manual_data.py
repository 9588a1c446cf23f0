"""Small stand-ins for the data and the models that the manual names."""

import json

import numpy as np
import pandas as pd
import tifffile
import torch
from PIL import Image

PETS = ["bird", "cat", "dog"]
RNG = np.random.default_rng(0)


def noise(height, width):
    return RNG.integers(256, size=(height, width, 3), dtype="u1")


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def class_folders(root, names, count):
    for name in names:
        for number in range(count):
            save(root / name / f"{number}.jpg", noise(60, 80))


def photos(folder):
    for root in "photos", "data/train", "data/val", "web", "curated":
        class_folders(folder / root, PETS, 22)
    images = [f"photos/cat/{number}.jpg" for number in range(22)]
    captions = {"image": images, "caption": [f"cat number {n}" for n in range(22)], "weight": RNG.random(22)}
    pd.DataFrame(captions).to_csv(folder / "captions.csv", index=False)
    pd.DataFrame({"image": images, "labels": ["cat", "cat dog"] * 11}).to_csv(
        folder / "tags.csv", index=False
    )


def images_with_targets(folder):
    for number in range(32):
        save(folder / f"pets/images/{number}.jpg", noise(60, 80))
        save(folder / f"pets/masks/{number}.png", noise(60, 80)[..., 0] % 3)
        save(folder / f"rooms/images/{number}.jpg", noise(60, 80))
        save(folder / f"rooms/depth/{number}.png", RNG.integers(9000, size=(60, 80), dtype="u2"))
        path = folder / f"eurosat/{['Forest', 'River'][number % 2]}/{number}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        bands = RNG.integers(4000, size=(64, 64, 13), dtype="u2")
        tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")


def coco(folder):
    (folder / "coco/annotations").mkdir(parents=True)
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 80, "height": 60} for n in range(9)]
    triangle = {"category_id": 1, "bbox": [10, 10, 40, 30], "segmentation": [[10, 10, 50, 10, 50, 40]]}
    annotations = [triangle | {"id": n, "image_id": n, "area": 600, "iscrowd": 0} for n in range(9)]
    sections = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    for split in "train2017", "val2017":
        class_folders(folder / "coco", [split], 9)
        (folder / f"coco/annotations/instances_{split}.json").write_text(json.dumps(sections))


def slides(folder):
    (folder / "slides").mkdir()
    names = [f"slides/{number}.tif" for number in range(10)]
    for name in names:
        tissue = RNG.integers([150, 40, 120], [230, 120, 200], (8, 8, 3), dtype="u1")
        pixels = np.asarray(Image.fromarray(tissue).resize((1024, 1024)))
        half_a_micron = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(folder / name, pixels, tile=(256, 256), compression="jpeg", **half_a_micron)
    cohort = {
        "slide": names,
        "patient": [f"p{number}" for number in range(10)],
        "label": ["normal", "tumour"] * 5,
        "os_days": range(100, 1100, 100),
        "event": [1, 0] * 5,
    }
    pd.DataFrame(cohort).to_csv(folder / "cohort.csv", index=False)


def few_shot_sets(folder):
    for split in "train", "test":
        class_folders(folder / "mini-imagenet" / split, [f"{split}-{letter}" for letter in "abcde"], 20)
    stroke = np.full((105, 105), 255, "u1")
    stroke[30:70, 50:54] = 0
    for half in "background", "evaluation":
        for character in range(12):
            for drawing in range(20):
                save(folder / f"omniglot/images_{half}/{half}/character{character:02}/{drawing}.png", stroke)


def text(folder):
    (folder / "corpus").mkdir()
    tokens = [RNG.integers(30_000, size=length).tolist() for length in RNG.integers(8, 400, 200)]
    rows = pd.DataFrame({"input_ids": tokens, "labels": tokens})
    rows.to_json(folder / "corpus/part-0.jsonl", orient="records", lines=True)
    pd.DataFrame({"words": tokens, "label": [0, 1] * 100}).to_csv(folder / "reviews.csv", index=False)
    (folder / "reviews.txt").write_text("1 a fine film\n0 dull\n" * 50)
    (folder / "rows.txt").write_text("+1 1:0.5 22:2\n-1 3:1\n")


class Colours(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.classes = classes

    def forward(self, images):
        return images.mean([2, 3])[:, : self.classes] - 9


class Pixels(torch.nn.Module):
    def forward(self, images):
        return images * 2


class OneBox(torch.nn.Module):
    def forward(self, images):
        return torch.tensor([80.0, 160.0, 400.0, 400.0, 0.9, 1.0]).repeat(len(images), 1, 1)


class MeanOfBag(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, features):
        return features.mean(0, keepdim=True)[:, : self.outputs]


class Prototypes(torch.nn.Module):
    def forward(self, support, labels, query):
        return -torch.cdist(query.mean([4, 5]).flatten(1, 2), support.mean([2, 4, 5]))


class Length(torch.nn.Module):
    def forward(self, words, mask):
        return mask.sum(1, keepdim=True) - 200.0


MODELS = {
    "model": Colours(3),
    "encoder": Colours(3),
    "tumour": Colours(2),
    "unet": Pixels(),
    "detector": OneBox(),
    "mil": MeanOfBag(2),
    "cox": MeanOfBag(1),
    "protonet": Prototypes(),
    "reviews": Length(),
}


def make(folder):
    for part in photos, images_with_targets, coco, slides, few_shot_sets, text:
        part(folder)
    for name, model in MODELS.items():
        torch.jit.script(model.eval()).save(folder / f"{name}.pt")

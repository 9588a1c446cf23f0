"""RandAugment, SimCLR's pair, and an image with its mask, in torchvision v2 and in Albumentations."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

# Takes the files of an image and of its mask, and gives the sample's tensors.
Recipe = Callable[[str, str], list[Any]]


def torchvision(job: str) -> Recipe:
    from torchvision import io, tv_tensors
    from torchvision.transforms import v2

    changes = {
        "rand": [v2.RandAugment()],
        "simclr": [
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(23)], 0.5),
        ],
        "masks": [],
    }[job]
    kinds = {tv_tensors.Mask: torch.int64, "others": torch.float32}
    normalise = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True)
    crop = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    steps = v2.Compose([*crop, *changes, v2.ToDtype(kinds, scale=True), normalise])

    def recipe(file: str, mask: str) -> list[Any]:
        image = io.decode_image(file, "RGB")
        if job == "masks":
            return list(steps(image, tv_tensors.Mask(Image.open(mask))))
        return [steps(image) for _ in range(2 if job == "simclr" else 1)]

    return recipe


def albumentations(job: str) -> Recipe:
    """Its resizing is not antialiased, and RandAugment is put together from its operations."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as a
    import cv2

    cv2.setNumThreads(0)
    moves = [{"shear": {axis: (-5, 5), other: 0}} for axis, other in ("xy", "yx")]
    shifts = [{"translate_px": {axis: (-30, 30), other: 0}} for axis, other in ("xy", "yx")]
    operations = [
        a.NoOp(),
        *(a.Affine(**move, interpolation=cv2.INTER_NEAREST, p=1) for move in [*moves, *shifts]),
        a.Rotate(9, interpolation=cv2.INTER_NEAREST, p=1),
        *(a.ColorJitter(*amounts, 0, p=1) for amounts in 0.27 * np.eye(3)),
        a.Sharpen(p=1),
        a.Posterize(7, p=1),
        a.Solarize((0.7, 0.7), p=1),
        a.AutoContrast(p=1),
        a.Equalize(p=1),
    ]
    changes = {
        "rand": [a.SomeOf(operations, 2, replace=True)],
        "simclr": [
            a.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
            a.ToGray(p=0.2),
            a.GaussianBlur((23, 23), (0.1, 2)),
        ],
        "masks": [],
    }[job]
    steps = a.Compose(
        [a.RandomResizedCrop((224, 224)), a.HorizontalFlip(), *changes, a.Normalize(), a.ToTensorV2()]
    )

    def recipe(file: str, mask: str) -> list[Any]:
        image = cv2.imread(file, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        if job == "masks":
            sample = steps(image=image, mask=np.asarray(Image.open(mask)))
            return [sample["image"], sample["mask"].long()]
        return [steps(image=image)["image"] for _ in range(2 if job == "simclr" else 1)]

    return recipe


class Samples:
    def __init__(self, library: str, job: str, path: Path) -> None:
        self.recipe = torchvision(job) if library == "torchvision" else albumentations(job)
        self.files = sorted(path.glob("**/*.jpg"))
        self.masks = path / "masks"

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> list[Any]:
        file = self.files[index]
        return self.recipe(str(file), str(self.masks / f"{file.stem}.png"))

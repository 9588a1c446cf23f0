"""Sets for detection and segmentation, as they are unpacked, and masks scored at their own size."""

import numpy as np
import pytest
import torch
from sklearn.metrics import jaccard_score
from torchvision.datasets import Cityscapes

BLACK = np.zeros((40, 80, 3), "u1")
SIZE = "--size", "80x40"


def write(feed, name, *lines):
    (feed.folder / name).parent.mkdir(parents=True, exist_ok=True)
    feed.write(name, lines)


@pytest.mark.parametrize("path", ["set", "set/pets.yaml"])
def test_yolos_boxes_and_polygons(feed, path):
    write(
        feed,
        "set/pets.yaml",
        "path: /elsewhere",
        "train: images/train",
        "val: images/val",
        "names: [cat, dog]",
    )
    for name in "train/a", "val/a", "val/b", "val/c":
        feed.save(f"set/images/{name}.png", BLACK)
    write(feed, "set/labels/train/a.txt", "0 0.5 0.5 1 1")
    write(feed, "set/labels/val/a.txt", "1 0.5 0.5 0.25 0.5", "", "0 0.25 0.25 0.75 0.25 0.5 1")
    write(feed, "set/labels/val/c.txt")
    found = feed.dump("images", path, *SIZE, told=["no label file"])
    assert found["boxes.values"].tolist() == [[30, 10, 50, 30], [20, 10, 60, 40]]
    assert found["boxes.labels"].tolist() == [1, 0] and found["boxes.offsets"].tolist() == [0, 2, 2, 2]
    write(feed, "set/labels/val/b.txt", "2 0.5 0.5 0.1 0.1")
    feed.refuses("dump", "images", path, naming=["b.txt", "class 2"])


def test_vocs_boxes_and_masks(feed):
    def thing(name, difficult):
        corners = "<xmin>11</xmin><ymin>6</ymin><xmax>30</xmax><ymax>40</ymax>"
        part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
        facts = f"<name>{name}</name>{part}<difficult>{difficult}</difficult>"
        return f"<object>{facts}<bndbox>{corners}</bndbox></object>"

    for number, name in enumerate("abc"):
        feed.save(f"VOC/JPEGImages/{name}.jpg", BLACK)
        feed.save(f"VOC/SegmentationClass/{name}.png", BLACK[..., 0] + number)
        write(
            feed,
            f"VOC/Annotations/{name}.xml",
            "<annotation>",
            thing("dog", 0),
            thing("person", 1),
            "</annotation>",
        )
    for task, names in (
        ("Main/train", "c"),
        ("Main/val", "ab"),
        ("Main/dog_val", "a"),
        ("Segmentation/val", "b"),
    ):
        write(feed, f"VOC/ImageSets/{task}.txt", *names)
    found = feed.dump("images", "VOC", *SIZE)
    assert found["boxes.values"].tolist() == [[10, 5, 30, 40]] * 4
    assert found["boxes.labels"].tolist() == [1, 2] * 2 and found["boxes.difficult"].tolist() == [0, 1] * 2
    masks = feed.dump("images", "VOC", *SIZE, "--masks", "VOC/SegmentationClass")["masks"]
    assert masks.shape == (1, 40, 80) and (masks == 1).all()


def test_cityscapes_has_torchvisions_ids_for_training(feed):
    ids = np.resize(np.arange(34, dtype="u1"), (40, 80))
    for split in "train", "val":
        feed.save(f"set/leftImg8bit/{split}/ulm/ulm_1_leftImg8bit.png", BLACK)
        feed.save(f"set/gtFine/{split}/ulm/ulm_1_gtFine_labelIds.png", ids)
        feed.save(f"set/gtFine/{split}/ulm/ulm_1_gtFine_color.png", BLACK)
    for_training = np.array([each.train_id for each in Cityscapes.classes[:34]])
    assert (feed.dump("images", "set", *SIZE)["masks"] == for_training[ids]).all()


def test_ade20k_counts_from_one(feed):
    ids = np.resize(np.arange(151, dtype="u1"), (40, 80))
    for split in "training", "validation":
        feed.save(f"set/images/{split}/ADE_{split}_1.jpg", BLACK)
        feed.save(f"set/annotations/{split}/ADE_{split}_1.png", ids)
    assert (feed.dump("images", "set", *SIZE)["masks"] == ids - 1).all()


def test_masks_are_scored_at_their_own_size(feed):
    rng = np.random.default_rng(0)
    masks = [rng.integers(3, size=size, dtype="u1") for size in [(128, 128), (48, 96), (160, 80)]]
    for number, mask in enumerate(masks):
        feed.save(f"masks/{number}.png", mask)
        feed.save(f"images/{number}.png", (np.eye(3)[mask] * 255).astype("u1"))
    model = torch.nn.AvgPool2d(2)
    torch.jit.script(model).save(feed.folder / "m.pt")
    flags = "images", "images", "--masks", "masks", "--size", 64
    batch = feed.dump(*flags)
    answers = []
    for logits, frame, mask in zip(
        model(torch.tensor(batch["images"])), batch["images.frames"], masks, strict=True
    ):
        left, top, right, bottom = frame.astype(int)
        logits = torch.nn.functional.interpolate(logits[None], 64, mode="bilinear")[
            ..., top:bottom, left:right
        ]
        answers += (
            torch.nn.functional.interpolate(logits, mask.shape, mode="bilinear").argmax(1).ravel().tolist()
        )
    expected = jaccard_score(np.concatenate([mask.ravel() for mask in masks]), answers, average=None)
    report = feed.json("eval", *flags, "--model", "m.pt")
    assert report["miou"] == pytest.approx(expected.mean(), abs=1e-4)
    assert report["iou_by_class"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "folders", [["DIV2K_train_HR", "DIV2K_valid_HR"], ["trainA", "trainB", "testA", "testB"]]
)
def test_folders_that_are_parts_of_splits_are_no_classes(feed, folders):
    for folder in folders:
        feed.save(f"set/{folder}/0001.png", np.zeros((8, 8, 3), "u1"))
    feed.refuses("dump", "images", "set", "--train", naming=[folders[0], "parts of splits"])


def test_a_class_may_have_the_word_train_or_test(feed):
    for folder in "freight_train", "test_tube", "cat":
        feed.save(f"set/{folder}/0001.png", np.zeros((8, 8, 3), "u1"))
    assert feed.dump("images", "set")["labels"].tolist() == [0, 1, 2]

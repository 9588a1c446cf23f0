"""Which pixels a mean IoU counts, and masks whose ids are in doubt, beside scikit-learn."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from sklearn import metrics

RNG = np.random.default_rng(0)
EVALUATE = "eval", "images", "images", "--masks", "masks", "--model", "same.pt"


def save_scenes(feed, predicted, masks):
    """The model gives its input back, so a red, green or blue pixel predicts class 0, 1 or 2."""
    torch.jit.script(torch.nn.Identity()).save(feed.folder / "same.pt")
    for number, (classes, ids) in enumerate(zip(predicted, masks, strict=True)):
        feed.save(f"images/{number}.png", 255 * np.eye(3, dtype="u1")[classes])
        feed.save(f"masks/{number}.png", ids.astype("u1"))


def mean_iou(truth, predicted):
    return pytest.approx(metrics.jaccard_score(truth.ravel(), predicted.ravel(), average="macro"))


def test_the_whole_image_is_scored_unless_a_crop_is_asked_for(feed):
    masks, predicted = RNG.integers(3, size=(2, 4, 16, 48))
    predicted[..., 16:32] = masks[..., 16:32]
    save_scenes(feed, predicted, masks)
    assert feed.json(*EVALUATE, "--size", 48)["miou"] == mean_iou(masks, predicted)
    assert feed.json(*EVALUATE, "--size", "48x16")["miou"] == mean_iou(masks, predicted)
    assert feed.json(*EVALUATE, "--size", 16, "--resize", 16)["miou"] == 1


def test_black_and_white_masks_are_refused_until_white_has_a_meaning(feed):
    masks, predicted = RNG.integers(2, size=(2, 4, 16, 16))
    save_scenes(feed, predicted, 255 * masks)
    evaluate, train = (*EVALUATE, "--size", 16), ("images", "images", "--masks", "masks", "--train")
    feed.refuses(*evaluate, naming=["masks", "--mask-remap", "255=1"])
    feed.refuses("dump", *train, naming=["masks", "--mask-remap", "255=1"])
    assert feed.json(*evaluate, "--mask-remap", "255=1")["miou"] == mean_iou(masks, predicted)
    assert set(np.unique(feed.dump(*train, "--size", 16, "--mask-remap", "255=1")["masks"])) == {0, 1}
    accuracy = feed.json(*evaluate, "--mask-ignore", 255)["pixel_accuracy"]
    assert accuracy == pytest.approx((predicted[masks == 0] == 0).mean())


def test_some_masks_may_hold_only_background_and_the_ignored_id(feed):
    masks, predicted = RNG.integers(2, size=(2, 4, 16, 16))
    masks[:3] *= 255
    save_scenes(feed, predicted, masks)
    counted = masks != 255
    assert feed.json(*EVALUATE, "--size", 16)["miou"] == mean_iou(masks[counted], predicted[counted])


def test_a_class_is_not_shifted_onto_the_ignored_id(feed):
    masks, predicted = RNG.integers(4, size=(4, 16, 16)), RNG.integers(3, size=(4, 16, 16))
    save_scenes(feed, predicted, masks)
    shifted = "--size", 16, "--mask-ignore", 0, "--mask-remap", "1=0,2=1,3=2"
    feed.refuses(*EVALUATE, *shifted, naming=["--mask-ignore", "--mask-remap", "0=255"])
    feed.refuses("dump", "images", "images", "--masks", "masks", "--train", *shifted, naming=["0=255"])
    report = feed.json(*EVALUATE, "--size", 16, "--mask-remap", "0=255,1=0,2=1,3=2")
    assert report["miou"] == mean_iou(masks[masks > 0] - 1, predicted[masks > 0])


def png_cell(pixels):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return {"bytes": encoded.getvalue(), "path": None}


@pytest.mark.parametrize(
    ("path", "column"), [("a.parquet", "annotation"), ("a.parquet", "label"), ("a.npz", "ids")]
)
def test_an_image_in_a_container_is_not_its_own_mask(feed, path, column):
    images, masks = (RNG.integers(below, size=(3, 16, 16), dtype="u1") for below in (200, 3))
    table = pa.table({"image": list(map(png_cell, images)), column: list(map(png_cell, masks))})
    pq.write_table(table, feed.folder / "a.parquet")
    np.savez(feed.folder / "a.npz", images=images, ids=masks)
    arguments = "images", path, "--masks", path, "--size", 16, "--dtype", "u8"
    feed.refuses("dump", *arguments, naming=[path, "--mask-column"])
    found = feed.dump(*arguments, "--mask-column", column)
    assert np.array_equal(found["masks"], masks) and np.array_equal(found["images"][:, 0], images)


def test_an_image_in_a_folder_is_not_its_own_mask(feed):
    images, masks = (RNG.integers(below, size=(3, 16, 16), dtype="u1") for below in (200, 3))
    for number in range(3):
        feed.save(f"scans/{number}.png", images[number])
        feed.save(f"scans/{number}_mask.png", masks[number])
    arguments = "images", "scans", "--masks", "scans", "--size", 16
    feed.refuses("dump", *arguments, naming=["scans", "--mask-suffix"])
    assert np.array_equal(feed.dump(*arguments, "--mask-suffix", "_mask")["masks"], masks)


def test_the_advice_for_pascal_voc_gives_one_split(feed):
    masks = RNG.integers(21, size=(4, 16, 16), dtype="u1")
    for number in range(6):
        feed.save(f"voc/JPEGImages/2011_{number}.jpg", np.zeros((16, 16, 3), "u1"))
    for number, ids in enumerate(masks):
        feed.save(f"voc/SegmentationClass/2011_{number}.png", ids)
    (feed.folder / "voc/ImageSets/Segmentation").mkdir(parents=True)
    feed.write("voc/ImageSets/Segmentation/train.txt", ["2011_0", "2011_2"])
    feed.write("voc/ImageSets/Segmentation/val.txt", ["2011_1", "2011_3"])
    flags = "--masks", "voc/SegmentationClass", "--size", 16
    advice = ["voc/ImageSets/Segmentation/val.txt", "--root voc/JPEGImages", "--extension jpg"]
    for skips in [], ["--skip-errors"]:
        feed.refuses("dump", "images", "voc/JPEGImages", *flags, *skips, naming=advice)
    assert np.array_equal(feed.dump("images", *" ".join(advice).split(), *flags)["masks"], masks[[1, 3]])

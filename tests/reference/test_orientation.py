"""Photos that an EXIF tag turns, and their masks and boxes, beside Pillow's `exif_transpose`."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import datasets, ops, transforms

TAGS = range(1, 9)
WIDTH, HEIGHT = 75, 42
# The nearest pixel of a side that is a multiple of both of these does not depend on rounding.
SIDE = 1050
WHOLE = "--stretch", "--size", SIDE, "--filter", "nearest", "--dtype", "u8"
NOISE = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype="u1")


def tagged(tag):
    exif = Image.Exif()
    exif[274] = tag
    return exif


def save_each_way(feed, extension):
    return [feed.save(f"images/a/{tag}.{extension}", NOISE, exif=tagged(tag), lossless=True) for tag in TAGS]


def upright(pixels, tag):
    image = Image.fromarray(pixels)
    image.getexif()[274] = tag
    return np.asarray(ImageOps.exif_transpose(image))


def stretched(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.NEAREST))


def pictures(feed, *flags):
    return feed.dump("images", "images", *flags)["images"].transpose(0, 2, 3, 1)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
def test_every_orientation_is_applied_by_default(feed, extension):
    files = save_each_way(feed, extension)
    for file, ours in zip(files, pictures(feed, *WHOLE), strict=True):
        assert np.array_equal(ours, stretched(ImageOps.exif_transpose(Image.open(file)))), file.name


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
def test_turning_it_off_gives_torchvisions_pixels(feed, extension):
    save_each_way(feed, extension)
    expected = datasets.ImageFolder(feed.folder / "images", stretched)
    ours = pictures(feed, *WHOLE, "--no-exif-orientation")
    assert [tag for tag in TAGS if not np.array_equal(ours[tag - 1], expected[tag - 1][0])] == []


@pytest.mark.parametrize("decoder", [[], ["--no-own-jpeg"]])
def test_crops_of_a_turned_jpeg_are_those_of_the_upright_picture(feed, decoder):
    files = save_each_way(feed, "jpg")
    recipe = transforms.Compose([ImageOps.exif_transpose, transforms.Resize(42), transforms.CenterCrop(17)])
    ours = pictures(feed, "--resize", 42, "--size", 17, "--dtype", "u8", *decoder)
    assert np.array_equal(ours, [recipe(Image.open(file)) for file in files])

    for file in files:
        feed.save(f"upright/a/{file.stem}.png", np.asarray(ImageOps.exif_transpose(Image.open(file))))
    for seed in range(3):
        assert feed.trained("images", "--seed", seed, *decoder) == feed.trained("upright", "--seed", seed)


def masks(feed, *flags):
    return feed.dump("images", "images", "--masks", "masks", *WHOLE, *flags)["masks"]


IDS = NOISE[..., 0] % 5
UPRIGHT_IDS = [stretched(Image.fromarray(upright(IDS, tag))) for tag in TAGS]


def test_masks_count_as_drawn_on_the_upright_picture(feed):
    save_each_way(feed, "jpg")
    for tag in TAGS:
        feed.save(f"masks/{tag}.png", upright(IDS, tag))
    assert np.array_equal(masks(feed), UPRIGHT_IDS)


def test_masks_of_the_stored_picture_are_refused_until_that_is_said(feed):
    save_each_way(feed, "jpg")
    for tag in TAGS:
        feed.save(f"masks/{tag}.png", IDS)
    feed.refuses("dump", "images", "images", "--masks", "masks", naming=["5.png", "--drawn-on stored"])
    assert np.array_equal(masks(feed, "--drawn-on", "stored"), UPRIGHT_IDS)
    assert (masks(feed, "--no-exif-orientation") == UPRIGHT_IDS[0]).all()


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_a_mask_with_a_tag_of_its_own_is_turned_by_it(feed, extension):
    save_each_way(feed, extension)
    for tag in TAGS:
        feed.save(f"masks/{tag}.{extension}", IDS, exif=tagged(tag))
    assert np.array_equal(masks(feed), UPRIGHT_IDS)


THING = np.zeros((HEIGHT, WIDTH), "u1")
THING[4:15, 9:33] = 1


def box_around(mask):
    """Left, top, right and bottom, where torchvision gives the last pixel."""
    return ops.masks_to_boxes(torch.tensor(mask)[None])[0] + torch.tensor([0, 0, 1, 1])


def write_boxes(feed, drawn_on, stated):
    views = {"stored": lambda tag: THING, "upright": lambda tag: upright(THING, tag)}
    coco = {"images": [], "annotations": []}
    for tag in TAGS:
        height, width = views[stated](tag).shape
        box = ops.box_convert(box_around(views[drawn_on](tag)), "xyxy", "xywh").tolist()
        coco["images"].append({"id": tag, "file_name": f"{tag}.jpg", "width": width, "height": height})
        coco["annotations"].append({"image_id": tag, "category_id": 1, "bbox": box})
    return feed.write("boxes.json", [json.dumps(coco)])


@pytest.mark.parametrize(
    ("drawn_on", "stated"), [("upright", "upright"), ("upright", "stored"), ("stored", "stored")]
)
def test_boxes_lie_on_their_object_and_a_stored_size_needs_the_setting(feed, drawn_on, stated):
    save_each_way(feed, "jpg")
    arguments = ["images", "images", "--boxes", write_boxes(feed, drawn_on, stated), *WHOLE]
    if stated == "stored":
        feed.refuses("dump", *arguments, naming=["5.jpg", "--drawn-on", "upright", "stored"])
        arguments += ["--drawn-on", drawn_on]
    expected = [box_around(stretched(Image.fromarray(upright(THING, tag)))).tolist() for tag in TAGS]
    assert np.allclose(feed.dump(*arguments)["boxes.values"], expected, atol=1e-2)

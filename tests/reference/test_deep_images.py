"""The range of values of images with more than 8 bits, beside NumPy's arithmetic."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import PngImagePlugin

TWELVE_BITS = np.linspace(0, 4095, 32 * 32).round().astype("u2").reshape(32, 32)
WHOLE = "--size", 32, "--stretch", "--dtype", "u8"


def levels(values, white):
    return (values.astype(float) * 255 / white).round()


def greys(feed, *flags):
    return feed.dump("images", "set", *WHOLE, *flags)["images"][:, 0]


@pytest.mark.parametrize("name", ["scan.png", "scan.tif"])
@pytest.mark.parametrize("flags", [[], ["--train"], ["--skip-errors"]])
def test_twelve_bits_in_sixteen_need_a_range(feed, name, flags):
    feed.save(f"set/a/{name}", TWELVE_BITS)
    feed.refuses("dump", "images", "set", *flags, naming=[name, "--value-range"])
    assert (greys(feed, "--value-range", "0,4095") == levels(TWELVE_BITS, 4095)).all()


def test_floats_far_beyond_1_need_a_range(feed):
    feed.save("set/a/scan.tif", TWELVE_BITS.astype("f4"))
    feed.refuses("dump", "images", "set", naming=["scan.tif", "--value-range"])
    assert (greys(feed, "--value-range", "0,4095") == levels(TWELVE_BITS, 4095)).all()


def test_a_range_that_the_file_states_is_used(feed):
    significant_bits = PngImagePlugin.PngInfo()
    significant_bits.add(b"sBIT", struct.pack("B", 12))
    feed.save("set/a/0.png", TWELVE_BITS, pnginfo=significant_bits)
    tifffile.imwrite(feed.folder / "set/a/1.tif", TWELVE_BITS, extratags=[(281, "H", 1, 4095, False)])
    assert (greys(feed) == levels(TWELVE_BITS, 4095)).all()


def test_the_largest_value_of_a_pgm_is_white(feed):
    (feed.folder / "set/a").mkdir(parents=True)
    (feed.folder / "set/a/0.pgm").write_bytes(b"P5 32 32 4095\n" + TWELVE_BITS.astype(">u2").tobytes())
    assert abs(greys(feed) - levels(TWELVE_BITS, 4095)).max() <= 1


@pytest.mark.parametrize("bright", [(0, 1), (4, 5)])
@pytest.mark.parametrize("threads", [1, 4])
def test_dark_images_among_bright_ones_stay_dark_in_any_order(feed, bright, threads):
    images = np.array([TWELVE_BITS * (16 if number in bright else 1) for number in range(6)])
    for number, values in enumerate(images):
        feed.save(f"set/a/{number}.png", values)
    assert (greys(feed, "--threads", threads, "--batch-size", 1) == levels(images, 65535)).all()


def test_one_bright_image_among_many_dark_ones_decides_nothing(feed):
    for number in range(6):
        feed.save(f"set/a/{number}.png", TWELVE_BITS * (16 if number == 0 else 1))
    feed.refuses("dump", "images", "set", naming=["1.png", "--value-range"])


def test_packing_keeps_the_bits_that_a_range_needs(feed):
    feed.save("loose/a/scan.png", TWELVE_BITS)
    feed.run("pack", "images", "loose", "--max-side", 16, "--out", "set", told=["more than 8 bits"])
    feed.refuses("dump", "images", "set", naming=["shard-000000.tar", "--value-range"])
    assert (greys(feed, "--value-range", "0,4095") == levels(TWELVE_BITS, 4095)).all()

"""JPEGs that have lost bytes in their middle, beside the verdict of a whole decode."""

import io
import re

import numpy as np
import pytest
from PIL import Image

COUNT = 12


@pytest.fixture
def damaged(feed):
    """The names of the files that lack a part. The centre crop of these tall pictures ends above the gap."""
    rng = np.random.default_rng(0)
    (feed.folder / "set/a").mkdir(parents=True)
    for number in range(COUNT):
        encoded = io.BytesIO()
        Image.fromarray(rng.integers(256, size=(320, 48, 3), dtype="u1")).save(encoded, "JPEG")
        data = bytearray(encoded.getvalue())
        if number % 2:
            start = len(data) * 3 // 4
            del data[start : start + 1000]
        (feed.folder / f"set/a/{number:02}.jpg").write_bytes(data)
    return {f"{number:02}.jpg" for number in range(1, COUNT, 2)}


@pytest.mark.parametrize("decoder", [[], ["--no-own-jpeg"]])
@pytest.mark.parametrize("crop", [["--stretch"], [], ["--train"], ["--dct-downscale"], ["--cache-mb", 9]])
def test_the_same_files_are_bad_under_every_crop(feed, damaged, crop, decoder):
    arguments = "dump", "images", "set", "--size", 8, *crop, *decoder
    feed.refuses(*arguments, naming=[".jpg", "--skip-errors"])
    done = feed.attempt(*arguments, "--skip-errors", "--out", "kept.npz")
    assert done.returncode == 0 and set(re.findall(r"\d+\.jpg", done.stderr)) == damaged
    assert set(np.load(feed.folder / "kept.npz")["ids"]) == set(range(0, COUNT, 2))

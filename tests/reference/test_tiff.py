"""Every ordinary kind of TIFF, as Pillow and tifffile write and read it."""

import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image

SIDE = 70


def picture():
    y, x = np.mgrid[:SIDE, :SIDE]
    return np.dstack([x * 3, y * 3, x + y + 40, 255 - x]).astype("u1")


def decoded(feed, names, *flags):
    listed = feed.write("list.txt", [f"{name} 0" for name in names])
    images = feed.dump("images", listed, "--size", SIDE, "--stretch", "--dtype", "u8", *flags)["images"]
    return images.transpose(0, 2, 3, 1).astype(int)


def test_pillows_modes_and_compressions(feed):
    modes = ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"]
    kinds = list(itertools.product(modes, ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]))
    kinds += [(mode, "jpeg") for mode in ["L", "RGB", "YCbCr"]] + [("1", "group4")]
    names = [f"{mode}-{compression}.tif" for mode, compression in kinds]
    for name, (mode, compression) in zip(names, kinds, strict=True):
        Image.fromarray(picture()[..., :3]).convert(mode).save(feed.folder / name, compression=compression)
    for name, ours in zip(names, decoded(feed, names), strict=True):
        expected = np.asarray(Image.open(feed.folder / name).convert("RGB"))
        assert np.abs(ours - expected).max() <= (3 if "jpeg" in name else 0), name


def test_planar_and_tiled_layouts_of_each_depth(feed):
    names = []
    layouts = itertools.product([3, 4], ["contig", "separate"], [None, (32, 32), (16, 80)], "<>")
    for (channels, planar, tile, order), kind in itertools.product(layouts, ["u1", "u2", "f4", "f8"]):
        values = picture()[..., :channels].astype(kind)
        values = values * {"u1": 1, "u2": 257}[kind] if kind[0] == "u" else values / 255
        names.append(f"{len(names)}-{channels}-{planar}-{kind}.tif")
        tifffile.imwrite(
            feed.folder / names[-1],
            np.moveaxis(values, 2, 0) if planar == "separate" else values,
            photometric="rgb",
            planarconfig=planar,
            tile=tile,
            rowsperstrip=16,
            byteorder=order,
        )
    for name, ours in zip(names, decoded(feed, names), strict=True):
        assert (ours == picture()[..., :3]).all(), name


@pytest.mark.parametrize("kind", ["u2", "i2", "i4", "u4", "f4", "f8"])
def test_a_value_range_scales_and_clips(feed, kind):
    low = 0 if kind[0] == "u" else -1000
    values = (np.arange(SIDE * SIDE).reshape(SIDE, SIDE) + low).astype(kind)
    tifffile.imwrite(feed.folder / "a.tif", values)
    expected = np.clip((values.astype(float) - (low + 100)) * 255 / 4001, 0, 255).round()
    assert (
        decoded(feed, ["a.tif"], "--value-range", f"{low + 100},{low + 4101}")[0, ..., 1] == expected
    ).all()

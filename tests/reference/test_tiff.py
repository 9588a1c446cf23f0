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


def test_bigtiff(feed):
    feed.save("big.tif", picture()[..., :3], big_tiff=True)
    assert (decoded(feed, ["big.tif"])[0] == picture()[..., :3]).all()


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


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_premultiplied_alpha_is_divided_out(feed, kind):
    colours, alpha = picture()[..., :3] / 255, picture()[..., 3:] / 255
    values = np.dstack([colours * alpha, alpha])
    values = values if kind == "f4" else (values * np.iinfo(kind).max).round()
    layouts = {"strips.tif": {}, "tiles.tif": {"tile": (32, 32), "byteorder": ">", "compression": "zlib"}}
    for name, layout in layouts.items():
        tifffile.imwrite(
            feed.folder / name, values.astype(kind), photometric="rgb", extrasamples=["assocalpha"], **layout
        )
    # Eight bits have lost too much to give the colours back, so there Pillow's rounding is the reference.
    expected = Image.open(feed.folder / "strips.tif").convert("RGB") if kind == "u1" else picture()[..., :3]
    assert (decoded(feed, layouts) == np.asarray(expected)).all()


RARE_KINDS = {
    "CIELAB": ("LAB", {}),
    "run lengths": ("1", {"compression": "tiff_ccitt"}),
    "FillOrder": ("1", {"compression": "group4", "tiffinfo": {266: 2}}),
}


@pytest.mark.parametrize("kind", RARE_KINDS)
def test_a_kind_that_cannot_be_read_is_named(feed, kind):
    mode, options = RARE_KINDS[kind]
    Image.fromarray(picture()[..., :3]).convert(mode).save(feed.folder / "rare.tif", **options)
    feed.refuses("dump", "images", feed.write("list.txt", ["rare.tif 0"]), naming=["rare.tif", kind])


# The bands in the file, how they are stored, and those that stand for red, green and blue.
FURTHER_BANDS = {
    "near infrared": (4, {"photometric": "rgb", "extrasamples": ["unspecified"]}, [0, 1, 2]),
    "multispectral": (
        6,
        {"photometric": "rgb", "planarconfig": "contig", "extrasamples": [0] * 3},
        [0, 1, 2],
    ),
    "two of grey": (2, {"photometric": "minisblack", "planarconfig": "contig"}, [0, 0, 0]),
    "pages": (5, {"photometric": "minisblack"}, [0, 0, 0]),
}


@pytest.mark.parametrize("kind", FURTHER_BANDS)
def test_bands_are_left_out_only_on_request(feed, kind):
    count, options, kept = FURTHER_BANDS[kind]
    bands = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, count), dtype="u1")
    tifffile.imwrite(
        feed.folder / "scene.tif", np.moveaxis(bands, 2, 0) if kind == "pages" else bands, **options
    )
    listed = feed.write("list.txt", ["scene.tif 0"])
    feed.refuses("dump", "images", listed, naming=["scene.tif", str(count), "--drop-bands"])
    assert (decoded(feed, ["scene.tif"], "--drop-bands")[0] == bands[..., kept]).all()


def test_a_thumbnail_is_no_band(feed):
    with tifffile.TiffWriter(feed.folder / "a.tif") as tiff:
        tiff.write(picture()[..., :3])
        tiff.write(picture()[::2, ::2, :3], subfiletype=1)
    assert (decoded(feed, ["a.tif"])[0] == picture()[..., :3]).all()

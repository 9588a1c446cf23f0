"""Slides' codecs, colours and patch files, beside OpenSlide, Pillow's LittleCMS, torchstain and h5py."""

import io
import struct
import subprocess

import h5py
import numpy as np
import openslide
import pytest
import tifffile
import torch
from PIL import Image, ImageCms
from torchstain.numpy.normalizers import NumpyMacenkoNormalizer, NumpyReinhardNormalizer

APERIO = "Aperio Image Library\ntest|MPP = 0.25"
RNG = np.random.default_rng(0)


def noise(height, width):
    return np.asarray(
        Image.fromarray(RNG.integers(256, size=(40, 40, 3), dtype="u1")).resize((width, height))
    )


def write_slide(path, levels, encode=None, **options):
    with tifffile.TiffWriter(path) as tiff:
        for number, pixels in enumerate(levels):
            padded = np.pad(pixels, [(0, 64), (0, 64), (0, 0)])
            corners = [(y, x) for y in range(0, pixels.shape[0], 64) for x in range(0, pixels.shape[1], 64)]
            tiles = (padded[y : y + 64, x : x + 64] for y, x in corners)
            is_reduced = number > 0 and "description" not in options
            tiff.write(
                map(encode, tiles) if encode else tiles,
                shape=pixels.shape,
                dtype="u1",
                tile=(64, 64),
                photometric="rgb",
                subfiletype=int(is_reduced),
                metadata=None,
                **options,
            )


def jpeg2000(folder, step_x, step_y):
    def encode(tile):
        planes = tile[..., 0], tile[::step_y, ::step_x, 1], tile[::step_y, ::step_x, 2]
        (folder / "t.raw").write_bytes(b"".join(plane.tobytes() for plane in planes))
        layout = f"64,64,3,8,u@1x1:{step_x}x{step_y}:{step_x}x{step_y}"
        command = [
            "opj_compress",
            "-i",
            "t.raw",
            "-o",
            "t.j2k",
            "-F",
            layout,
            "-n",
            "3",
            "-mct",
            "0",
            "-I",
            "-r",
            "4",
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return (folder / "t.j2k").read_bytes()

    return encode


def assert_direct_equals_openslide(feed):
    rows = [f"a.tif,{RNG.integers(310)},{RNG.integers(210)},{number % 2}" for number in range(120)]
    table = feed.write("t.csv", ["slide,x,y,level", *rows])
    arguments = "slides", table, "--size", 50, "--dtype", "u8", "--allow-outside"
    plain = feed.dump(*arguments, "--no-direct")["images"]
    for cache in 0, 256:
        assert np.array_equal(feed.dump(*arguments, "--cache-mb", cache)["images"], plain)
    assert feed.json("bench", *arguments, "--epochs", 1)["slides"][0]["openslide"] == 0


LEVELS = [noise(203, 301), noise(67, 100)]


@pytest.mark.parametrize("steps", [(2, 1), (2, 2), (1, 1)])
def test_aperios_ycbcr_jpeg_2000_is_openslides(feed, steps):
    write_slide(
        feed.folder / "a.tif", LEVELS, jpeg2000(feed.folder, *steps), compression=33003, description=APERIO
    )
    assert_direct_equals_openslide(feed)


@pytest.mark.parametrize(("compression", "predictor"), [(None, None), ("zlib", 2), ("lzw", None), ("lzw", 2)])
def test_lossless_tiles_are_openslides(feed, compression, predictor):
    write_slide(feed.folder / "a.tif", LEVELS, compression=compression, predictor=predictor)
    assert_direct_equals_openslide(feed)


@pytest.mark.parametrize("tile", [0, 6])
@pytest.mark.parametrize("flags", [[], ["--no-direct"]])
def test_a_damaged_jpeg_2000_header_crashes_nothing(feed, tile, flags):
    path = feed.folder / "a.tif"
    write_slide(path, LEVELS, jpeg2000(feed.folder, 1, 1), compression=33005, description=APERIO)
    with tifffile.TiffFile(path) as tiff:
        y_offset = tiff.pages.first.dataoffsets[tile] + 23
    with path.open("r+b") as file:
        file.seek(y_offset)
        file.write(b"\x35")
    table = feed.write("t.csv", ["slide,x,y", "a.tif,64,64", "a.tif,200,0"])
    done = feed.attempt("bench", "slides", table, "--size", 32, "--epochs", 1, "--skip-errors", *flags)
    assert done.returncode == (1 if tile == 0 else 0)
    assert ("its first tile is damaged" if tile == 0 else "tile 6 is damaged") in done.stderr


def test_libtiff_prints_nothing(feed):
    write_slide(feed.folder / "a.tif", LEVELS, compression="zlib", extratags=[(65000, "H", 1, 7, False)])
    assert feed.attempt("bench", "slides", "a.tif", "--size", 32, "--no-direct", "--epochs", 1).stderr == ""


def with_other_primaries():
    """sRGB's profile, with some of its green moved into its red."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    places = [struct.unpack_from(">I", profile, profile.index(tag) + 4)[0] + 8 for tag in (b"rXYZ", b"gXYZ")]
    red, green = (np.array(struct.unpack_from(">3i", profile, place)) for place in places)
    for place, primary in zip(places, (red + green // 4, green - green // 4), strict=True):
        struct.pack_into(">3i", profile, place, *primary)
    return bytes(profile)


def test_icc_profiles_give_littlecms_colours(feed):
    profile, pixels = with_other_primaries(), noise(128, 128)
    write_slide(feed.folder / "a.tif", [pixels], iccprofile=profile)
    write_slide(feed.folder / "b.tif", [pixels])
    arguments = "slides", ".", "--size", 128, "--min-tissue", 0, "--dtype", "u8", "--icc"
    converted, bare = (
        feed.dump(*arguments, told=["b.tif: it has no ICC"])["images"].transpose(0, 2, 3, 1).astype(int)
    )
    expected = ImageCms.profileToProfile(
        Image.fromarray(pixels), io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    assert abs(converted - expected).max() <= 1 and abs(converted - pixels).max() > 30
    assert (
        np.array_equal(bare, pixels)
        and "b.tif: it has no ICC profile" in feed.attempt("bench", *arguments).stderr
    )


@pytest.mark.parametrize("method", ["macenko", "macenko without a target", "reinhard"])
def test_stains_are_normalised_as_by_torchstain_and_glass_stays(feed, data, method):
    target = np.asarray(Image.open(data / "pathology/green-pen.jpg"))[:256, 490:746]
    Image.fromarray(target).save(feed.folder / "target.png")
    reference = NumpyReinhardNormalizer() if method == "reinhard" else NumpyMacenkoNormalizer()
    flags = ["--stain-norm", method.split()[0]]
    if "without" not in method:
        reference.fit(target)
        flags += ["--stain-target", "target.png"]
    arguments = "slides", data / "slides/CMU-1-Small-Region.svs", "--min-tissue", 0, "--dtype", "u8"
    before, after = (feed.dump(*arguments, *more)["images"].transpose(0, 2, 3, 1) for more in ([], flags))
    stained = (before < 205).all(3).mean((1, 2))
    assert (stained > 0.03).sum() > 30 and (stained < 0.01).sum() > 20
    assert np.array_equal(before[stained < 0.01], after[stained < 0.01])
    for patch, ours in zip(before[stained > 0.03], after[stained > 0.03], strict=True):
        expected = reference.normalize(patch)
        assert abs(ours.astype(int) - (expected if method == "reinhard" else expected[0])).max() <= 2


def test_real_pen_goes_and_real_fat_stays(feed, data):
    write_slide(feed.folder / "a.tif", [np.asarray(Image.open(data / "pathology/green-pen.jpg"))])

    def kept(*flags):
        arrays = feed.dump("slides", "a.tif", "--size", 32, "--min-tissue", 0.6, *flags)
        return set(map(tuple, arrays["coords"].tolist()))

    pen, fat, tumour = (
        {(352, 96), (288, 224), (192, 544)},
        {(32, 320), (64, 352)},
        {(96, 96), (544, 352), (416, 416)},
    )
    assert (pen | fat | tumour) & kept() == pen | tumour
    assert (pen | fat | tumour) & kept("--remove-pen", "--fill-holes") == fat | tumour


def test_clams_stored_patches_are_found_again_and_bare_files_need_a_size(feed):
    write_slide(feed.folder / "a.tif", [noise(512, 512), noise(128, 128)])
    slide, corners = openslide.OpenSlide(feed.folder / "a.tif"), np.array([[0, 0], [128, 256]])
    stored = np.array([slide.read_region(tuple(corner), 1, (32, 32)).convert("RGB") for corner in corners])
    with h5py.File(feed.folder / "stored.h5", "w") as file:
        file["imgs"], file["coords"] = stored, corners // 4
        file["imgs"].attrs.update(patch_level=1, level_dim=(128, 128), downsampled_level_dim=(128, 128))
    ours = feed.dump("slides", "stored.h5", "--slide", "a.tif", "--dtype", "u8")
    assert np.array_equal(ours["coords"], corners) and np.array_equal(
        ours["images"], stored.transpose(0, 3, 1, 2)
    )
    with h5py.File(feed.folder / "bare.h5", "w") as file:
        file["coords"] = corners
    bare = "slides", "bare.h5", "--slide", "a.tif", "--dtype", "u8"
    feed.refuses("dump", *bare, naming=["bare.h5", "--size", "--level"])
    assert np.array_equal(feed.dump(*bare, "--size", 32, "--level", 1)["images"], ours["images"])


def test_feature_files_have_what_trident_and_clam_read(feed):
    write_slide(feed.folder / "ü.1.tif", [noise(512, 512)], description=APERIO)
    torch.jit.script(torch.nn.AdaptiveAvgPool2d(1)).save(feed.folder / "m.pt")
    feed.run("extract", "slides", "ü.1.tif", "--mpp", 0.5, "--size", 100, "--model", "m.pt", "--out", "out")
    with h5py.File(feed.folder / "out/ü.1.h5") as file:
        expected = {"name": "ü.1", "patch_size_level0": 200, "patch_size": 200, "patch_level": 0, "mpp": 0.5}
        assert {name: file["coords"].attrs[name] for name in expected} == expected
        assert file["features"].shape == (4, 3) and file["features"].attrs["encoder"].startswith("sha256:")
    patches = feed.dump("slides", "out/ü.1.h5", "--slide", "ü.1.tif")["images"]
    assert np.allclose(patches.mean((2, 3), dtype="f8"), feed.dump("bags", "out")["features"], atol=1e-4)


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
def test_bags_of_clam_and_trident_are_read(feed, kind):
    bags = [RNG.normal(size=(rows, 48)).astype(kind) for rows in (70, 333)]
    for name, features, chunk in zip(("a", "b"), bags, (32, 1), strict=True):
        with h5py.File(feed.folder / f"{name}.h5", "w") as file:
            stored = file.create_dataset("features", data=features, chunks=(chunk, 48), maxshape=(None, 48))
            stored.attrs.update({"encoder": "uni_v1", "name": name} if chunk == 1 else {})
            file.create_dataset(
                "coords", data=np.c_[range(len(features)), range(len(features))], chunks=(chunk, 2)
            )
    feed.write("t.csv", ["case_id,slide_id,label", "p1,b,tumor_tissue", "p2,a,normal_tissue"])
    ours = feed.dump("bags", ".", "--labels", "t.csv", told=["only 1 of 2 feature files name their encoder"])
    assert np.array_equal(ours["features"], np.concatenate(bags).astype("f4")) and ours[
        "labels"
    ].tolist() == [0, 1]
    sampled = feed.dump("bags", "b.h5", "--sample", 9)
    assert np.array_equal(sampled["features"], bags[1][sampled["coords"][:, 0]].astype("f4"))

import csv
import subprocess
import time
import zlib

import h5py
import numpy as np
import openslide
import pytest
import tifffile
import torch

READABLE = {
    "CMU-1-Small-Region.svs": True,
    "TCGA-CR-7395-01A-01-TS1.svs": True,
    "small.svs": True,
    "boxes.tiff": True,
    "small_la.tiff": False,
}


def over_white(slide, x, y, level, size):
    rgba = np.asarray(slide.read_region((x, y), level, (size, size)).convert("RGBa")).astype(int)
    return (rgba[..., :3] + 255 - rgba[..., 3:]).transpose(2, 0, 1)


def levels_that_openslide_reads(slide, data):
    """With some builds of libtiff, it misreads a level that is smaller than one tile."""
    probe = data / "slides/boxes.tiff"
    read = np.asarray(openslide.OpenSlide(probe).read_region((0, 0), 2, (75, 62)))[..., :3]
    is_aperio = slide.properties["openslide.vendor"] == "aperio"
    if is_aperio or np.array_equal(read, tifffile.imread(probe, key=2)[..., :3]):
        return range(slide.level_count)
    tile = int(slide.properties["openslide.level[0].tile-height"])
    return [level for level, size in enumerate(slide.level_dimensions) if min(size) >= tile]


@pytest.mark.parametrize(("name", "direct"), READABLE.items())
def test_real_slides_give_openslides_bytes(feed, data, name, direct):
    path = data / "slides" / name
    slide, rng = openslide.OpenSlide(path), np.random.default_rng(0)
    width, height = slide.dimensions
    corners = [
        (0, 0),
        (240, 480),
        (width - 1, height - 1),
        (max(width - 100, 0), 0),
        (0, max(height - 100, 0)),
    ]
    corners += [(rng.integers(width), rng.integers(height)) for _ in range(50)]
    # Twice, because a tile is cropped only on its second use.
    rows = [(x, y, level) for level in levels_that_openslide_reads(slide, data) for x, y in corners] * 2
    if not rows:
        pytest.skip("this libtiff cannot be trusted with so small a slide")
    table = feed.write("t.csv", ["x,y,level", *(",".join(map(str, row)) for row in rows)])
    arguments = ["slides", table, "--slide", path, "--size", 250, "--dtype", "u8", "--allow-outside"]
    plain = feed.dump(*arguments, "--no-direct")["images"]
    for ours, (x, y, level) in zip(plain, rows[: len(rows) // 2], strict=False):
        expected = over_white(slide, x, y, level, 250)
        # openslide-python undoes the premultiplication, which rounds where pixels are translucent.
        assert abs(ours - expected).max() <= (0 if level == 0 and direct else 1)
    for cache in (0, 256):
        assert np.array_equal(feed.dump(*arguments, "--cache-mb", cache)["images"], plain)
    assert (feed.json("bench", *arguments, "--epochs", 1)["slides"][0]["direct"] >= 110) == direct


@pytest.mark.parametrize("name", ["unreadable.svs", "unopenable.tiff"])
def test_broken_slides_are_named(feed, data, name):
    command = feed.command(
        "bench", "slides", feed.write("t.csv", ["slide,x,y", f"{data / 'slides' / name},0,0"]), "--size", 256
    )
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and name in done.stderr.splitlines()[-1]


def test_clam_and_trident_files_are_read(feed, data):
    path = data / "slides/boxes.tiff"
    slide, corners = openslide.OpenSlide(path), np.array([[0, 0], [64, 32], [128, 96]])
    (feed.folder / "patches").mkdir()
    layouts = [
        ("boxes.h5", {"patch_size": 32, "patch_level": 1, "name": "boxes", "downsample": [2.0, 2.0]}),
        ("boxes_patches.h5", {"patch_size": 32, "patch_size_level0": 64.0, "name": "boxes", "overlap": 0}),
    ]
    for name, attributes in layouts:
        with h5py.File(feed.folder / "patches" / name, "w") as file:
            file.create_dataset("coords", data=corners, chunks=(1, 2), maxshape=(None, 2)).attrs.update(
                attributes
            )
    with h5py.File(feed.folder / "patches/small_patches.h5", "w") as file:
        file.create_dataset("coords", data=np.array([])).attrs.update(layouts[1][1])
    ours = feed.dump("slides", "patches", "--slide", data / "slides", "--dtype", "u8")
    assert ours["coords"].tolist() == corners.tolist() * 2
    assert np.array_equal(ours["images"], [over_white(slide, x, y, 1, 32) for x, y in corners] * 2)


def test_real_annotation_files_are_read(feed, data):
    files = [*sorted((data / "annotations").iterdir()), data / "pathology/imagescope.xml"]
    side, tile = 1 << 17, 2048
    blank = (b"" for _ in range((side // tile) ** 2))
    first = zlib.compress(bytes(3 * tile * tile))
    tifffile.imwrite(
        feed.folder / "wide.tif",
        (first if number == 0 else nothing for number, nothing in enumerate(blank)),
        shape=(side, side, 3),
        dtype="u1",
        tile=(tile, tile),
        compression="zlib",
    )
    found = {}
    feed.told = ["enclose no area", "no annotated region", "miss the slide, and", "only detections"]
    for file in files:
        patches = "wide.tif", "--size", 128, "--min-tissue", 0, "--annotations", file, "--save-table", "t.csv"
        feed.attempt("dump", "slides", *patches, "--batches", 1, "--out", "d.npz")
        found[file.name] = {
            row["label"] for row in csv.DictReader((feed.folder / "t.csv").open()) if row["x"]
        }
        (feed.folder / "t.csv").unlink()
    assert found["qupath-rectangle.json"] == {"rectangle"} and found["qupath-point.json"] == set()
    assert "CaP" in found["imagescope.xml"] and found["qupath05.geojson"]
    missed = feed.attempt("bench", "slides", data / "slides/boxes.tiff", "--annotations", files[-1])
    assert missed.returncode == 1 and "miss the slide" in missed.stderr


class Encoder(torch.nn.Module):
    def forward(self, images):
        return images.mean((2, 3))


def test_a_killed_extraction_leaves_whole_files_that_h5py_reads(feed, data):
    (feed.folder / "slides").mkdir()
    for i in range(12):
        (feed.folder / f"slides/{i:02}.svs").symlink_to(data / "slides/CMU-1-Small-Region.svs")
    torch.jit.script(Encoder()).save(feed.folder / "model.pt")
    arguments = ["slides", "slides", "--min-tissue", 0, "--stride", 128, "--threads", 1]
    extract = ["extract", *arguments, "--model", "model.pt", "--out", "features"]
    with subprocess.Popen(feed.command(*extract), cwd=feed.folder) as process:
        while process.poll() is None and not (feed.folder / "features/01.h5").exists():
            time.sleep(0.002)
        process.kill()
    finished = len(list((feed.folder / "features").glob("*.h5")))
    assert f"{12 - finished} files written, {finished} already finished" in feed.run(*extract)

    expected = feed.dump("slides", "slides/00.svs", *arguments[2:])
    assert sorted(file.name for file in (feed.folder / "features").iterdir()) == [
        f"{i:02}.h5" for i in range(12)
    ]
    for path in (feed.folder / "features").iterdir():
        with h5py.File(path) as file:
            assert np.array_equal(file["coords"], expected["coords"]) and file["coords"].dtype == np.int64
            assert (file["coords"].attrs["patch_size"], file["coords"].attrs["patch_level"]) == (256, 0)
            np.testing.assert_allclose(
                file["features"], expected["images"].mean((2, 3), dtype="f8"), atol=1e-4
            )

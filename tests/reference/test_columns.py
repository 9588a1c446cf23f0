"""Text, numbers, masks and mixtures as `datasets`, `webdataset`, PyArrow and pandas write and read them.

Picture n is grey of level n all over, so under any crop a row's pixels say which sample it is.
"""

import io
import json
from decimal import Decimal
from itertools import pairwise

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import webdataset
from PIL import Image
from sklearn import metrics

ODD = [
    "",
    "a long story, " * 6000 + "told",
    "Füße, 犬 and 🐈",
    'a "b",\nc',
    " spaced ",
    "N/A",
    "007",
    "A dog.",
    "a dog",
]
CAPTIONS = [ODD[n // 4] if n % 4 == 1 and n < 36 else f"a photo of thing {n} on a table" for n in range(48)]
ALL = range(len(CAPTIONS))
MASKS, PREDICTED = np.random.default_rng(0).integers(3, size=(2, 12, 16, 16), dtype="u1")
# A model that gives its input back predicts class 0, 1 or 2 for a red, green or blue pixel.
SCENES = 255 * np.eye(3, dtype="u1")[PREDICTED]


def encoded(pixels, form="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, quality=100)
    return file.getvalue()


def grey(level):
    return encoded(np.full((16, 24, 3), level, "u1"), "JPEG")


def dump(feed, *arguments):
    arrays = feed.dump("images", *arguments, "--size", 16, "--dtype", "u8", "--batch-size", 6)
    return arrays | {"levels": arrays["images"][:, 0, 0, 0].tolist()}


def texts(arrays, name):
    return [arrays[f"{name}.bytes"][a:b].tobytes().decode() for a, b in pairwise(arrays[f"{name}.offsets"])]


def assert_texts(feed, path, **expected):
    for flags in [], ["--train"], ["--train", "--shuffle", "window"]:
        arrays = dump(feed, path, "--text", ",".join(expected), *flags)
        assert sorted(arrays["levels"]) == list(ALL) and (arrays["levels"] == list(ALL)) == (not flags)
        for name, column in expected.items():
            assert texts(arrays, name) == [column[n] or "" for n in arrays["levels"]], flags


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=5)


def write_shard(path, samples):
    path.parent.mkdir(exist_ok=True)
    with webdataset.TarWriter(str(path)) as out:
        for number, sample in enumerate(samples):
            out.write({"__key__": f"{path.stem}{number:04}"} | sample)


def test_captions_of_a_hugging_face_set(feed):
    captions = [None if n in (0, 20, 47) else CAPTIONS[n] for n in ALL]
    about = [None if n == 7 else {"year": n, "title": captions[-n]} for n in ALL]
    columns = {"image": [grey(n) for n in ALL], "caption": captions, "about": about}
    data = datasets.Dataset.from_dict(columns | {"sentences": [["a cat", "a pet"]] * 48})
    data = data.cast_column("image", datasets.Image())
    for part in range(3):
        data.shard(3, part).to_parquet(
            feed.folder / f"d/data/train-0000{part}-of-00003.parquet", batch_size=5
        )
    assert_texts(feed, "d", **{name: list(data.flatten()[name]) for name in ("caption", "about.title")})
    feed.refuses("dump", "images", "d", "--text", "sentences", naming=["sentences", "several"])


@pytest.mark.parametrize("layout", ["webdataset", "files", "parquet"])
def test_the_output_of_img2dataset(feed, layout):
    for part in 0, 1:
        stem, own = feed.folder / f"out/0000{part}", ALL[24 * part :][:24]
        rows = [{"caption": CAPTIONS[n], "key": f"{n:09}", "status": "success", "width": n} for n in own]
        images = {"jpg": [grey(n) for n in own]} if layout == "parquet" else {}
        write_parquet(stem.with_suffix(".parquet"), **pa.Table.from_pylist(rows).to_pydict(), **images)
        feed.write(f"{stem}_stats.json", [json.dumps({"count": 24, "successes": 24})])
        samples = [
            {"jpg": grey(n), "txt": row["caption"].encode(), "json": json.dumps(row, indent=4).encode()}
            for n, row in zip(own, rows, strict=True)
        ]
        if layout == "webdataset":
            write_shard(stem.with_suffix(".tar"), samples)
        if layout == "files":
            stem.mkdir()
            for row, sample in zip(rows, samples, strict=True):
                for ending, content in sample.items():
                    (stem / f"{row['key']}.{ending}").write_bytes(content)
    assert_texts(feed, "out", caption=CAPTIONS, **({} if layout == "parquet" else {"txt": CAPTIONS}))
    assert dump(feed, "out", "--text", "caption", "--columns", "width")["width"].tolist() == list(ALL)


def test_text_in_webdatasets_shards(feed):
    about = [{"title": CAPTIONS[-n] or None, "sentences": ["a cat", "a pet"]} for n in ALL]
    samples = [{"jpg": grey(n), "cls": n % 3, "txt": CAPTIONS[n], "json": about[n]} for n in ALL]
    shards = [feed.folder / f"w/{part}.tar" for part in range(3)]
    for part, shard in enumerate(shards):
        write_shard(shard, samples[16 * part :][:16])
    read = list(webdataset.WebDataset(list(map(str, shards)), shardshuffle=False).decode())
    assert_texts(feed, "w", txt=[one["txt"] for one in read], title=[one["json"]["title"] for one in read])
    assert dump(feed, "w", "--text", "txt")["labels"].tolist() == [one["cls"] for one in read]
    feed.refuses("dump", "images", "w", "--text", "sentences", naming=["sentences", "several"])


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_imagefolder_with_metadata(feed, form):
    for n in ALL:
        feed.save(f"f/train/{47 - n}.png", np.full((16, 16, 3), n, "u1"))
    table = pd.DataFrame({"file_name": [f"{47 - n}.png" for n in ALL], "text": CAPTIONS})
    if form == "csv":
        table.to_csv(feed.folder / "f/train/metadata.csv", index=False)
    else:
        table["sentences"] = [["a cat", "a pet"]] * 48
        table.to_json(feed.folder / "f/train/metadata.jsonl", orient="records", lines=True)
        feed.refuses("dump", "images", "f/train", "--text", "sentences", naming=["sentences", "several"])
    assert_texts(feed, "f/train", text=CAPTIONS)
    assert texts(dump(feed, "f", "--split", "train", "--text", "text"), "text") == CAPTIONS


def test_numbers_of_parquet_keep_their_kind_and_value(feed):
    columns = {
        "big": np.array([(-1) ** n * (2**53 + 2 * n + 1) for n in ALL]),
        "whole": np.arange(48, dtype="f8"),
        "weight": np.geomspace(1e-30, 1e30, 48, dtype="f4"),
        "flag": np.arange(48) % 3 == 0,
    }
    lists = [[n / 7, 2.0, -1e-9][: n % 4] for n in ALL]
    write_parquet(feed.folder / "a.parquet", image=[grey(n) for n in ALL], label=ALL, scores=lists, **columns)
    for flags in [], ["--train", "--shuffle", "window"]:
        arrays = dump(feed, "a.parquet", "--columns", ",".join([*columns, "scores"]), *flags)
        for name, values in columns.items():
            assert arrays[name].dtype == ("f4" if values.dtype.kind == "f" else "i8"), name
            assert arrays[name].ravel().tolist() == values[arrays["levels"]].tolist(), name
        found = [arrays["scores"][a:b].tolist() for a, b in pairwise(arrays["scores.offsets"])]
        assert found == [np.float32(lists[n]).tolist() for n in arrays["levels"]]


def test_unsigned_numbers_of_parquet_do_not_turn_negative(feed):
    write_parquet(feed.folder / "a.parquet", image=[grey(0)], crc=np.uint32([2**32 - 1]))
    assert dump(feed, "a.parquet", "--columns", "crc")["crc"].tolist() == [2**32 - 1]
    write_parquet(feed.folder / "a.parquet", image=[grey(0)], phash=np.uint64([2**63 + 1]))
    feed.refuses("dump", "images", "a.parquet", "--columns", "phash", naming=["a.parquet", "phash"])


def test_strings_and_decimals_of_parquet_are_not_taken_for_numbers(feed):
    write_parquet(feed.folder / "a.parquet", image=[grey(0)] * 2, site=["007", "7"], fee=[Decimal("1.5")] * 2)
    feed.refuses("dump", "images", "a.parquet", "--columns", "site", naming=["a.parquet", "site", "--text"])
    feed.refuses("dump", "images", "a.parquet", "--columns", "fee", naming=["a.parquet", "fee"])


def test_a_class_label_column_is_joined_by_its_names(feed):
    for name, places in {"a": ["land", "water"], "b": ["water", "land"]}.items():
        features = {"image": datasets.Value("binary"), "place": datasets.ClassLabel(names=places)}
        rows = {"image": [grey(0)] * 2, "place": ["land", "water"]}
        datasets.Dataset.from_dict(rows, datasets.Features(features)).to_parquet(
            feed.folder / f"{name}.parquet"
        )
    assert dump(feed, "a.parquet", "b.parquet", "--columns", "place")["place"].tolist() == [0, 1, 0, 1]
    assert bytes(dump(feed, "b.parquet", "--text", "place")["place.bytes"]) == b"landwater"


@pytest.mark.parametrize("value", [3, 0.5, True, [0.5]], ids=str)
def test_a_null_among_numbers_is_named_by_its_row(feed, value):
    write_parquet(feed.folder / "d/0.parquet", image=[grey(0)] * 9, weight=[value] * 9)
    write_parquet(feed.folder / "d/1.parquet", image=[grey(0)] * 9, weight=[value] * 7 + [None, value])
    feed.refuses("dump", "images", "d", "--columns", "weight", naming=["1.parquet[7]", "weight"])


@pytest.mark.parametrize("form", ["parquet", "photo and mask", "splits", "shard", "npz"])
def test_masks_inside_a_container(feed, form):
    images, masks = [encoded(scene) for scene in SCENES], [encoded(mask) for mask in MASKS]
    if form == "parquet":
        source = "a.parquet", "--mask-column", "annotation"
        write_parquet(feed.folder / "a.parquet", annotation=masks, image=images)
    elif form == "photo and mask":
        source = "a.parquet", "--mask-column", "mask"
        write_parquet(feed.folder / "a.parquet", mask=masks, photo=images)
    elif form == "splits":
        source = "d", "--mask-column", "label"
        features = datasets.Features(pixel_values=datasets.Image(), label=datasets.Image())
        data = datasets.Dataset.from_dict({"pixel_values": images, "label": masks}, features)
        data.select(range(11, -1, -1)).to_parquet(feed.folder / "d/data/train-00000-of-00001.parquet")
        data.to_parquet(feed.folder / "d/data/validation-00000-of-00001.parquet", batch_size=5)
    elif form == "shard":
        source = "a.tar", "--mask-column", "mask.png"
        write_shard(feed.folder / "a.tar", [{"png": images[n], "mask.png": masks[n]} for n in range(12)])
    else:
        source = "a.npz", "--mask-column", "masks"
        np.savez(feed.folder / "a.npz", images=SCENES, masks=MASKS)
    arrays = dump(feed, *source)
    assert np.array_equal(arrays["masks"], MASKS)
    assert np.array_equal(arrays["images"], SCENES.transpose(0, 3, 1, 2))

    for number, n in enumerate(range(12)[:: -1 if form == "splits" else 1]):
        feed.save(f"images/{number:02}.png", SCENES[n])
        feed.save(f"masks/{number:02}.png", MASKS[n])
    assert feed.trained(*source) == feed.trained("images", "--masks", "masks")

    torch.jit.script(torch.nn.Identity()).save(feed.folder / "same.pt")
    report = feed.json("eval", "images", *source, "--size", 16, "--model", "same.pt")
    expected = metrics.jaccard_score(MASKS.ravel(), PREDICTED.ravel(), average="macro")
    assert report["miou"] == pytest.approx(expected)


def write_parts(feed):
    """Gives each sample's class and part. The parts have 12, 24 and 12 samples, and other classes."""
    kinds = ["dog", "owl"] * 6 + ["owl", "cat"] * 12 + ["bee", "dog"] * 6
    for n in ALL[:12]:
        feed.save(f"f/{n}.png", np.full((16, 16, 3), n, "u1"))
    table = {"path": [f"f/{n}.png" for n in ALL[:12]], "label": kinds[:12], "caption": CAPTIONS[:12]}
    pd.DataFrame(table).to_csv(feed.folder / "a.csv", index=False)
    columns = {"image": [grey(n) for n in ALL[12:36]], "label": kinds[12:36], "caption": CAPTIONS[12:36]}
    data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    data = data.cast_column("label", datasets.ClassLabel(names=["owl", "cat"]))
    data.to_parquet(feed.folder / "b.parquet", batch_size=5)
    samples = [{"jpg": grey(n), "json": {"label": kinds[n], "caption": CAPTIONS[n]}} for n in ALL[36:]]
    write_shard(feed.folder / "c.tar", samples)
    # Parquet's names are not sorted, so the classes are numbered as they first come.
    return pd.factorize(np.array(kinds))[0], np.repeat([0, 1, 2], [12, 24, 12])


PARTS = "a.csv", "b.parquet", "c.tar", "--label-column", "label", "--text", "caption"


def test_sets_of_three_formats_are_joined_by_the_names_of_their_classes(feed):
    labels, parts = write_parts(feed)
    arrays = dump(feed, *PARTS)
    assert arrays["levels"] == list(ALL) and texts(arrays, "caption") == CAPTIONS
    assert arrays["labels"].tolist() == labels.tolist() and arrays["parts"].tolist() == parts.tolist()


@pytest.mark.parametrize(("shuffle", "world"), [("global", 1), ("global", 2), ("window", 1), ("window", 4)])
def test_ranks_together_keep_the_shares_and_use_up_each_part(feed, shuffle, world):
    labels, parts = write_parts(feed)
    flags, seen = ("--train", "--shares", "4,3,1", "--shuffle", shuffle), []
    for epoch in 0, 1:
        for rank in range(world):
            arrays = dump(feed, *PARTS, *flags, "--epoch", epoch, "--shard", f"{rank}/{world}")
            levels = arrays["levels"]
            assert len(levels) == 48 // world and texts(arrays, "caption") == [CAPTIONS[n] for n in levels]
            assert np.array_equal([arrays["labels"], arrays["parts"]], [labels[levels], parts[levels]])
            if world == 1:
                ahead = np.eye(3)[parts[levels]].cumsum(0) - np.outer(range(1, 49), [4, 3, 1]) / 8
                assert np.abs(ahead).max() <= 1
            seen += levels
        assert np.bincount(parts[seen]).tolist() == [share * (epoch + 1) for share in (24, 18, 6)]
    counts = np.bincount(seen, minlength=48).tolist()
    assert (
        counts[:12] == [4] * 12 and sorted(counts[12:36]) == [1] * 12 + [2] * 12 and counts[36:] == [1] * 12
    )

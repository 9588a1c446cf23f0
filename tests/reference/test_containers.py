"""Containers as `webdataset`, `datasets`, PyArrow, NumPy and Python's archivers write and read them."""

import io
import os
import shutil
import signal
import subprocess
import time

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

NAMES = ["class 0", "class 1", "class 2"]


def samples(photos):
    return [(file, NAMES.index(file.parent.name)) for file in sorted(photos.glob("*/*"))]


@pytest.mark.parametrize("form", ["USTAR", "GNU", "PAX"])
def test_webdatasets_shards(feed, photos, form):
    (feed.folder / "w").mkdir()
    long = "" if form == "USTAR" else "é" * 200
    with webdataset.ShardWriter(f"{feed.folder}/w/%03d.tar", maxcount=250, format=form, verbose=0) as out:
        for file, label in samples(photos):
            about = {"kind": NAMES[label]}
            out.write({"__key__": long + file.stem, "jpg": file.read_bytes(), "cls": label, "json": about})
    expected = feed.trained(photos)
    assert feed.trained("w") == expected
    assert feed.trained("w/{000..002}.tar", "--label-column", "kind") == expected


@pytest.mark.parametrize("form", ["tar", "zip"])
def test_archived_class_folders(feed, photos, form):
    shutil.make_archive(feed.folder / "a", form, photos.parent, photos.name)
    assert feed.trained(f"a.{form}") == feed.trained(photos)


def test_parquet_of_datasets(feed, photos):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=NAMES))
    rows = [
        {"image": {"bytes": file.read_bytes(), "path": None}, "label": label}
        for file, label in samples(photos)
    ]
    data = datasets.Dataset.from_list(rows, features=features)
    (feed.folder / "d/data").mkdir(parents=True)
    for part in 0, 1:
        data.shard(2, part).to_parquet(
            feed.folder / f"d/data/train-0000{part}-of-00002.parquet", batch_size=7
        )
    data.select([599]).to_parquet(feed.folder / "d/data/validation-00000-of-00001.parquet")
    hidden = datasets.Dataset.from_list([rows[0] | {"label": -1}], features=features)
    hidden.to_parquet(feed.folder / "d/data/test-00000-of-00001.parquet")

    assert feed.trained("d") == feed.trained(photos)
    assert sorted(np.frombuffer(feed.trained("d", "--shuffle", "window")["ids"], "i8")) == list(range(600))
    assert feed.dump("images", "d")["labels"].tolist() == [2]
    assert feed.dump("images", "d", "--split", "test")["labels"].tolist() == [-1]
    assert feed.dump("images", "d", "--classes", feed.write("names", NAMES[::-1]))["labels"].tolist() == [0]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_parquet_with_a_binary_column(feed, photos, codec, version):
    files, labels = zip(*samples(photos), strict=True)
    table = pa.table({"jpg": [file.read_bytes() for file in files], "Class": [NAMES[n] for n in labels]})
    options = {"compression": codec, "data_page_version": version, "use_dictionary": version == "1.0"}
    pq.write_table(table, feed.folder / "a.parquet", row_group_size=170, write_batch_size=20, **options)
    assert feed.trained("a.parquet") == feed.trained(photos)


def test_what_is_wrong_with_parquet_is_named(feed, photos):
    image = samples(photos)[0][0].read_bytes()
    for columns, words in [
        ({"image": [image, None], "label": [0, 1]}, "a.parquet[1]: the row has no image"),
        ({"image": [image, image], "label": [0, None]}, "a.parquet[1]: the row has no label"),
        ({"image": [image], "label": [[0, 1]]}, "several labels"),
        ({"left": [image], "right": [image]}, "--path-column"),
        ({"path": ["a.jpg"]}, "holds the bytes of images"),
    ]:
        pq.write_table(pa.table(columns), feed.folder / "a.parquet")
        assert words in feed.attempt("dump", "images", "a.parquet", "--out", "o.npz").stderr

    pq.write_table(pa.table({"image": [image] * 3, "label": [0, 1, 2]}), feed.folder / "a.parquet")
    whole, rng = (feed.folder / "a.parquet").read_bytes(), np.random.default_rng(0)
    for at in [*rng.integers(0, 40, 5), *-rng.integers(1, 900, 25)]:
        damaged = bytearray(whole)
        damaged[at] ^= 0xFF
        (feed.folder / "a.parquet").write_bytes(damaged)
        done = feed.attempt("dump", "images", "a.parquet", "--out", "o.npz")
        assert done.returncode == 0 or (done.returncode == 1 and "a.parquet" in done.stderr), done.stderr


@pytest.mark.parametrize("column", [0, 1])
def test_a_parquet_page_is_held_against_its_checksum(feed, photos, column):
    path = feed.folder / "a.parquet"
    table = pa.table({"image": [samples(photos)[0][0].read_bytes()] * 4, "label": [0, 1, 2, 3]})
    pq.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    assert feed.dump("images", path)["labels"].tolist() == [0, 1, 2, 3]
    chunk, damaged = pq.ParquetFile(path).metadata.row_group(0).column(column), bytearray(path.read_bytes())
    damaged[chunk.data_page_offset + chunk.total_compressed_size - 8] ^= 1
    path.write_bytes(damaged)
    done = feed.attempt("bench", "images", path)
    assert done.returncode == 1 and "a.parquet" in done.stderr and "checksum" in done.stderr


@pytest.mark.parametrize("has_index", [False, True])
def test_parquet_files_that_were_joined_with_cat_are_refused(feed, photos, has_index):
    path, parts = feed.folder / "a.parquet", []
    for label in 0, 1:
        table = pa.table({"image": [samples(photos)[0][0].read_bytes()], "label": [label]})
        pq.write_table(table, path, write_page_index=has_index)
        parts.append(path.read_bytes())
    assert feed.dump("images", path)["labels"].tolist() == [1]
    path.write_bytes(b"".join(parts))
    assert "joined with cat" in feed.attempt("bench", "images", path).stderr


def test_packing_keeps_a_caption_and_names_the_columns_that_it_leaves_behind(feed, photos):
    image = samples(photos)[0][0].read_bytes()
    table = pa.table({"image": [image], "label": [0], "caption": ["a cat"], "blob": [b"\xff\x00"]})
    pq.write_table(table, feed.folder / "a.parquet")
    refused = feed.attempt("pack", "images", "a.parquet", "--out", "shards")
    assert refused.returncode != 0 and 'cannot hold the columns ["blob"]' in refused.stderr, refused.stderr
    done = feed.attempt("pack", "images", "a.parquet", "--out", "shards", "--text", "caption")
    assert done.returncode == 0 and 'but not its columns ["blob"]' in done.stderr, done.stderr
    assert feed.dump("images", "shards", "--text", "caption")["caption.bytes"].tobytes() == b"a cat"


def test_packing_keeps_the_other_fields_of_the_labels_struct(feed, photos):
    image = samples(photos)[0][0].read_bytes()
    meta = [{"kind": 1, "year": 1999}, {"kind": 0, "year": 2004}]
    pq.write_table(pa.table({"image": [image] * 2, "meta": meta}), feed.folder / "a.parquet")
    feed.run("pack", "images", "a.parquet", "--label-column", "meta.kind", "--out", "shards")
    batch = feed.dump("images", "shards", "--columns", "meta.year")
    assert sorted(zip(batch["labels"], batch["meta.year"], strict=True)) == [(0, 2004), (1, 1999)]


def test_numpys_arrays(feed):
    images, labels = np.random.default_rng(0).integers(256, size=(5, 9, 9, 3), dtype="u1"), np.arange(5)
    np.savez_compressed(feed.folder / "a.npz", val_images=images, val_labels=labels[:, None].astype("u1"))
    np.savez(feed.folder / "b.npz", images, labels.astype(">i4"))
    np.save(feed.folder / "X.npy", images.transpose(0, 3, 1, 2).copy())
    np.save(feed.folder / "y.npy", labels.astype("f4"))
    for name in "a.npz", "b.npz", "X.npy":
        found = feed.dump("images", name, "--size", 9, "--stretch", "--dtype", "u8")
        assert (found["images"] == images.transpose(0, 3, 1, 2)).all() and (found["labels"] == labels).all()
    np.save(feed.folder / "y.npy", np.array([{}] * 5))
    assert "pickled" in feed.attempt("dump", "images", "X.npy", "--out", "o.npz").stderr


def test_webdataset_reads_a_packing_that_was_killed_and_run_again(feed, photos):
    arguments = ["pack", "images", photos, "--out", "p", "--max-side", 50, "--shard-size", 4, "--keep-order"]
    with subprocess.Popen(feed.command(*arguments), cwd=feed.folder) as process:
        while not (feed.folder / "p/shard-000002.tar").exists() and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    assert " 0 already" not in feed.run(*arguments)
    assert not [name for name in os.listdir(feed.folder / "p") if name.startswith(".")]
    read = list(webdataset.WebDataset(f"{feed.folder}/p/shard-{{000000..000149}}.tar", shardshuffle=False))
    assert [int(sample["cls"]) for sample in read] == [label for _, label in samples(photos)]
    assert {max(Image.open(io.BytesIO(sample["jpg"])).size) for sample in read} == {50}


def test_packing_keeps_every_digit_of_a_column_that_is_read_as_f32(feed, photos):
    image = samples(photos)[0][0].read_bytes()
    table = pa.table({"image": [image] * 2, "label": [0, 1], "similarity": [3 / 7, 0.5]})
    pq.write_table(table, feed.folder / "a.parquet")
    feed.run("pack", "images", "a.parquet", "--columns", "similarity", "--keep-order", "--out", "shards")
    shard = webdataset.WebDataset(str(feed.folder / "shards/shard-000000.tar"), shardshuffle=False)
    assert [sample["json"]["similarity"] for sample in shard.decode()] == [3 / 7, 0.5]
    assert feed.dump("images", "shards")["similarity"].tolist() == [np.float32(3 / 7), 0.5]


@pytest.mark.parametrize("flags", [[], ["--columns", "style"], ["--text", "style"]])
def test_packing_keeps_the_names_of_a_further_column_of_classes(feed, photos, flags):
    image = samples(photos)[0][0].read_bytes()
    data = datasets.Dataset.from_dict({"image": [image] * 2, "label": [0, 1], "style": [1, 0]})
    data.cast_column("style", datasets.ClassLabel(names=["old", "new"])).to_parquet(feed.folder / "a.parquet")
    feed.run("pack", "images", "a.parquet", *flags, "--keep-order", "--out", "shards")
    assert feed.dump("images", "shards", "--text", "style")["style.bytes"].tobytes() == b"newold"

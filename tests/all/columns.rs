//! Text, numbers and masks in further columns. `tests/reference` has Parquet, and what other tools write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use image::{Rgb, RgbImage};
use serde_json::json;
use tch_feed::images::{Column, ImageBatch, ImageReader, ImageSet, Masks, Mix, Source, SourceImage};
use tch_feed::pixels::{Geometry, Picture};
use tch_feed::tch::Kind;
use tch_feed::{Device, OnError, Phase, Rng, Shuffle};

use crate::fixtures::archives::{Members, tar};
use crate::fixtures::cuda::*;
use crate::fixtures::*;

/// An image whose every pixel is its number, so that a batch shows which sample each row is.
fn flat(number: usize) -> Vec<u8> {
    encode(&RgbImage::from_pixel(4, 4, Rgb([number as u8; 3])), "png")
}

fn flats(len: usize) -> ImageSet {
    ImageSet::from_bytes(vec![0; len], |index| Ok(flat(index))).unwrap()
}

fn reader(set: ImageSet, phase: Phase) -> ImageReader {
    ImageReader::new(set, phase, Geometry::stretch(4, 4)).format(raw())
}

fn whole(set: ImageSet) -> ImageBatch {
    first(reader(set, Phase::Eval).loader().batch_size(1000))
}

fn numbers_of(batch: &ImageBatch) -> Vec<usize> {
    ints(&batch.images.flatten(1, -1).select(1, 0).to_kind(Kind::Int64))
        .into_iter()
        .map(|number| number as usize)
        .collect()
}

/// Captions that a reader of labels would refuse or change.
fn captions() -> Vec<String> {
    let odd =
        ["", "A dog.", "a dog", "2019", "N/A", " two\nlines ", "\"quoted\", =1+1", "犬 🐕"].map(String::from);
    let usual = (0..20).map(|number| format!("a photo of thing {number}"));
    odd.into_iter().chain(["a long story ".repeat(4000)]).chain(usual).collect()
}

/// Samples as img2dataset writes them.
fn captioned() -> Members {
    let sample = |(number, caption): (usize, String)| {
        let metadata = json!({"caption": caption, "similarity": number as f64 / 4.0, "group": (1i64 << 40) + number as i64});
        let members = [("png", flat(number)), ("json", metadata.to_string().into()), ("txt", caption.into())];
        members.map(|(ending, contents)| (format!("{number:09}.{ending}"), contents))
    };
    captions().into_iter().enumerate().flat_map(sample).collect()
}

/// Asserts that each row has the caption of its own image, in any order and by any way of reading.
#[track_caller]
fn assert_captions(set: &ImageSet, name: &str) {
    let captions = captions();
    for shuffle in [Shuffle::Global, Shuffle::Window] {
        let loader =
            reader(set.clone(), Phase::Train).loader().shuffle_by(shuffle).batch_size(4).drop_last(false);
        let mut seen = 0;
        for batch in epoch(&loader.build().unwrap(), 0) {
            let expected: Vec<_> =
                numbers_of(&batch).into_iter().map(|number| captions[number].clone()).collect();
            assert_eq!(batch.text(name).unwrap(), expected);
            seen += expected.len();
        }
        assert_eq!(seen, set.len());
    }
}

#[test]
fn img2datasets_captions_come_with_no_settings_and_stay_out_of_the_index() {
    let folder = Folder::new();
    folder.write("shards/00000.tar", tar(&captioned()));
    folder.write("shards/00000.parquet", "the metadata");
    for (name, contents) in captioned() {
        folder.write(&format!("files/00000/{name}"), contents);
    }
    folder.write("files/00000_stats.json", "{}");
    for path in ["shards", "files"] {
        let set = folder.listing(path).read().unwrap();
        assert_eq!((set.len(), set.class_count()), (captions().len(), 0));
        assert_captions(&set, "txt");
        assert_captions(&folder.listing(path).text("caption").read().unwrap(), "caption");
    }
    folder.listing("shards").write_indexes().unwrap();
    let index = std::fs::read(folder.path("shards/00000.tar.index")).unwrap();
    assert!(!String::from_utf8_lossy(&index).contains("a photo"));
}

#[test]
fn a_caption_is_found_wherever_it_lies_in_its_shard() {
    let mut rng = Rng::new(3);
    for arrangement in 0..4 {
        let mut members = captioned();
        members.retain(|(name, _)| !name.ends_with("json"));
        match arrangement {
            0 => members.reverse(),
            1 => members.sort_by_key(|(name, _)| name.ends_with("txt")),
            2 => members.iter_mut().for_each(|(name, _)| name.insert_str(0, &"long/".repeat(30))),
            _ => members.sort_by_cached_key(|_| rng.below(1000)),
        }
        let folder = Folder::new();
        folder.write("s.tar", tar(&members));
        assert_captions(&folder.listing("s.tar").text("txt").read().unwrap(), "txt");
    }
}

#[test]
fn samples_of_one_key_keep_their_own_captions() {
    let sample = |number: usize| {
        [("a.txt".into(), format!("text {number}").into_bytes()), ("a.png".into(), flat(number))]
    };
    let folder = Folder::new();
    folder.write("s.tar", tar(&Vec::from_iter((0..3).flat_map(sample))));
    let batch = whole(folder.listing("s.tar").text("txt").read().unwrap());
    assert_eq!(batch.text("txt").unwrap(), ["text 0", "text 1", "text 2"]);
}

#[test]
fn a_missing_or_broken_caption_is_a_bad_sample() {
    let mut members = captioned();
    members.retain(|(name, _)| name != "000000003.txt");
    members.iter_mut().find(|(name, _)| name == "000000005.txt").unwrap().1 = b"caf\xe9".into();
    let folder = Folder::new();
    folder.write("s.tar", tar(&members));
    let set = folder.listing("s.tar").read().unwrap();
    for (id, cause) in [(3, "has no .txt"), (5, "no text in UTF-8")] {
        let loader = reader(set.subset(&[id]).unwrap(), Phase::Eval).loader().build().unwrap();
        refused(loader.epoch(0).next().unwrap(), &[&format!("s.tar/{id:09}.png"), cause]);
    }
    let batch = first(reader(set, Phase::Eval).loader().batch_size(7).on_error(OnError::Skip));
    assert_eq!(numbers_of(&batch), [0, 1, 2, 4, 6]);
    assert_eq!(batch.text("txt").unwrap(), [0, 1, 2, 4, 6].map(|number| captions()[number].clone()));
    refused(folder.listing("s.tar").text("title").read(), &["s.tar", "\"title\"", "\"caption\""]);
}

#[test]
fn a_tables_text_stays_as_it_was_written() {
    let folder = Folder::new();
    let mut csv = csv::Writer::from_writer(Vec::new());
    let mut lines = String::new();
    csv.write_record(["file_name", "Caption"]).unwrap();
    for (number, caption) in captions().into_iter().enumerate() {
        let file = format!("{number}.png");
        folder.write(&format!("set/{file}"), flat(number));
        csv.write_record([&file, &caption]).unwrap();
        lines += &format!("{}\n", json!({"file_name": file, "caption": caption}));
    }
    folder.write("set/table.csv", csv.into_inner().unwrap());
    folder.write("set/metadata.jsonl", lines);
    for path in ["set/table.csv", "set"] {
        let set = folder.listing(path).text("caption").read().unwrap();
        assert_captions(&set, "caption");
        assert_captions(&set.subset(&[9, 3, 20]).unwrap(), "caption");
    }
    folder.write("set/padded.csv", "image, caption\n1.png, a cat\n");
    folder.write("set/bare.tsv", "1.png\ta cat\n");
    for (table, column) in [("set/padded.csv", "caption"), ("set/bare.tsv", "2")] {
        let batch = whole(folder.listing(table).text(column).read().unwrap());
        assert_eq!((batch.text(column).unwrap(), ints(&batch.labels)), (&["a cat".to_owned()][..], vec![-1]));
    }
}

#[test]
fn the_cells_decide_the_kind_of_a_column_of_numbers() {
    let folder = Folder::pictures("a.png");
    let table = "image,label,split,weight,group,site,tags,gap\n\
                 a.png,0,val,1,9007199254740993,Oslo,\"[1, 2]\",1\n\
                 a.png,1,train,0.5,-2,Bonn,[],\n\
                 a.png,1,val,2,7,Oslo,[0.5],3\n";
    folder.write("t.csv", table);
    let listing = || folder.listing("t.csv").split("val");
    let set = listing().columns(["weight", "group", "tags"]).read().unwrap();
    let batch = whole(set);
    assert_eq!((batch["weight"].kind(), floats(&batch["weight"])), (Kind::Float, vec![1.0, 2.0]));
    assert_eq!(ints(&batch["group"]), [9007199254740993, 7]);
    assert_eq!((floats(&batch["tags"]), ints(&batch["tags.offsets"])), (vec![1.0, 2.0, 0.5], vec![0, 2, 3]));
    assert_eq!(ints(&batch["labels"]), [0, 1]);
    refused(batch.tensor("wieght"), &["\"wieght\"", "\"weight\""]);
    refused(listing().columns(["site"]).read(), &["t.csv", "line 2", "\"Oslo\"", "Listing::text"]);
    folder.write("u.csv", "image,label,key,keys\na.png,0,9223372036854775809,[16777217]\n");
    refused(folder.listing("u.csv").columns(["key"]).read(), &["u.csv", "i64"]);
    refused(folder.listing("u.csv").columns(["keys"]).read(), &["u.csv", "cannot hold exactly"]);
    refused(listing().columns(["gap"]).read(), &["t.csv", "line 3", "gap is missing"]);
    refused(listing().columns(["age"]).read(), &["t.csv", "\"age\"", "\"weight\""]);
}

#[test]
fn numbers_come_from_the_json_of_shards_and_folders() {
    let folder = Folder::new();
    let members = captioned();
    folder.write("shards/0.tar", tar(&members[..30]));
    folder.write("shards/1.tar", tar(&members[30..]));
    members.iter().for_each(|(name, contents)| drop(folder.write(&format!("files/{name}"), contents)));
    for path in ["shards", "files"] {
        let batch = whole(folder.listing(path).text("txt").columns(["similarity", "group"]).read().unwrap());
        let numbers = 0..captions().len();
        assert_eq!(
            floats(&batch["similarity"]),
            Vec::from_iter(numbers.clone().map(|number| number as f32 / 4.0))
        );
        assert_eq!(ints(&batch["group"]), Vec::from_iter(numbers.map(|number| (1 << 40) + number as i64)));
    }
}

#[test]
fn masks_come_from_a_shards_second_image_or_a_column_of_paths() {
    let folder = Folder::new();
    let mut table = String::from("image,mask\n");
    for ending in ["png", "mask.png"] {
        let sample = |number: usize| {
            let image = encode(&RgbImage::from_pixel(4, 4, Rgb([number as u8; 3])), "bmp");
            [(format!("{number}.{ending}"), flat(number + 100)), (format!("{number}.bmp"), image)]
        };
        folder.write(&format!("{ending}.tar"), tar(&Vec::from_iter((0..9).flat_map(sample))));
    }
    for number in 0..9 {
        folder.write(&format!("{number}.png"), flat(number));
        folder.write(&format!("m/{}.png", 8 - number), flat(number + 100));
        table += &format!("{number}.png,m/{}.png\n", 8 - number);
    }
    folder.write("t.csv", table);
    refused(folder.listing("png.tar").read(), &["both images", "Masks::"]);
    for (path, column) in [("png.tar", "png"), ("mask.png.tar", "mask.png"), ("t.csv", "mask")] {
        let set = folder.listing(path).masks(Masks::in_column(column)).read().unwrap();
        let batch = first(reader(set, Phase::Train).loader().batch_size(9).shuffle_by(Shuffle::Window));
        let expected: Vec<_> =
            numbers_of(&batch).into_iter().flat_map(|number| [number as i64 + 100; 16]).collect();
        assert_eq!(ints(&batch["masks"].flatten(0, -1)), expected, "{path}");
    }
}

fn word_lengths(text: &str) -> anyhow::Result<Vec<i64>> {
    anyhow::ensure!(text != "?", "no such word");
    Ok(text.split_whitespace().map(|word| word.len() as i64).collect())
}

fn tokenized(texts: &[&str]) -> ImageSet {
    let set = flats(texts.len()).with("caption", Column::text(texts)).unwrap();
    set.with_tokens("caption", -7, word_lengths).unwrap()
}

#[test]
fn tokens_arrive_padded_beside_their_text() {
    let loader = reader(tokenized(&["a big dog", "", "cats", "", "?"]), Phase::Eval).loader().batch_size(3);
    let batches = epoch(&loader.on_error(OnError::Skip).build().unwrap(), 0);
    assert_eq!(batches[0]["caption"].size(), [3, 3]);
    assert_eq!(ints(&batches[0]["caption"].flatten(0, -1)), [1, 3, 3, -7, -7, -7, 4, -7, -7]);
    assert!(batches[0]["caption.mask"].equal(&batches[0]["caption"].ne(-7)));
    assert_eq!(batches[0].text("caption").unwrap(), ["a big dog", "", "cats"]);
    assert_eq!(batches[1]["caption"].size(), [1, 0]);
    refused(flats(1).with_tokens("caption", 0, word_lengths), &["no column \"caption\"", "Listing::text"]);
    refused(Column::integers([1]).tokenized(0, word_lengths), &["only a column of text"]);
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_columns_equal_the_cpu_with_no_wait_for_each_batch() {
    on_each_device(|device| {
        let part = tokenized(&["a big dog", "", "cats"])
            .with("weight", Column::values([1.0, 2.0, 3.0]).unwrap())
            .and_then(|set| set.with("group", Column::integers([4, 5, 6])))
            .and_then(|set| set.with("tags", Column::lists([vec![1.0], vec![], vec![2.0, 3.0]])))
            .unwrap();
        let set = ImageSet::mixture([(part.clone(), 2.0), (part, 1.0)]).unwrap();
        let batches_on = |device| {
            let loader =
                reader(set.clone(), Phase::Train).loader().batch_size(2).device(device).build().unwrap();
            // A run waits once, at its end.
            waiting_at_most(1, || epoch(&loader, 0))
        };
        let [own, plain] = [device, Device::Cpu].map(batches_on);
        assert_eq!(own.len(), 3);
        for (own, plain) in own.iter().zip(plain) {
            assert_eq!(own.text("caption").unwrap(), plain.text("caption").unwrap());
            assert_eq!(own.columns.tensors().count(), 7);
            for (name, tensor) in own.columns.tensors() {
                assert_eq!(tensor.device(), device);
                assert!(tensor.to_device(Device::Cpu).equal(&plain[name]), "{name}");
            }
        }
    });
}

#[test]
fn text_is_read_only_when_its_sample_is() {
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    let text = Column::text_from(100, move |index| {
        counted.fetch_add(1, Relaxed);
        Ok(format!("text {index}"))
    });
    let set = flats(100).with("caption", text).unwrap().subset(&[70, 3]).unwrap();
    let loader = reader(set, Phase::Eval).loader().overlap_epochs(false).build().unwrap();
    assert_eq!(reads.load(Relaxed), 0);
    assert_eq!(epoch(&loader, 0)[0].text("caption").unwrap(), ["text 70", "text 3"]);
    assert_eq!(reads.load(Relaxed), 2);
}

#[test]
fn a_value_for_each_box_is_dropped_with_its_box() {
    let mut rng = Rng::new(5);
    let mut boxes = Vec::new();
    for _ in 0..40 {
        let corner = |rng: &mut Rng| [0; 2].map(|_| rng.below(90) as f32);
        let row = (0..rng.below(6)).map(|_| (corner(&mut rng), rng.below(1000) as u32));
        boxes.push(Vec::from_iter(row.map(|([x, y], label)| ([x, y, x + 9.0, y + 9.0], label))));
    }
    let areas =
        Column::lists(boxes.iter().map(|row| row.iter().map(|each| each.1 as f32))).per_item_of("boxes");
    let images = ImageSet::from_pixels([-1; 40], |_| Ok(Picture::from_fn(100, 100, |_, _| [0; 3]))).unwrap();
    refused(images.clone().with("area", areas.clone()), &["area", "add that first"]);
    let set = images.with_boxes(boxes.clone()).unwrap();
    refused(
        set.clone().with("area", Column::lists(vec![[1.0; 9]; 40]).per_item_of("boxes")),
        &["sample 0", "9 in area"],
    );
    let batch = first(ImageReader::train(set.with("area", areas).unwrap(), 32).loader().batch_size(40));
    let labels = ints(&batch["boxes.labels"]);
    assert!((10..boxes.concat().len()).contains(&labels.len()));
    assert_eq!(floats(&batch["area"]), Vec::from_iter(labels.iter().map(|&label| label as f32)));
    assert_eq!(ints(&batch["area.offsets"]), ints(&batch["boxes.offsets"]));
}

#[test]
fn mixing_blends_classes_and_values_and_leaves_the_rest() {
    let set = flats(2)
        .with("labels", Column::classes([0, 1], &[]).unwrap())
        .and_then(|set| set.with("coarse", Column::classes([0, 1], &["a", "b"])?))
        .and_then(|set| set.with("weight", Column::values([1.0, 0.0])?))
        .and_then(|set| set.with("key", Column::integers([8, 9])))
        .unwrap();
    let batch =
        first(ImageReader::eval(set, 4).loader()).mix(Mix::new().mixup(9.0), &mut Rng::new(1)).unwrap();
    assert!((0.05..0.95).contains(&batch.labels.double_value(&[0, 0])));
    assert_eq!(gap(&batch["coarse"], &batch.labels), 0.0);
    assert_eq!(gap(&batch["weight"], &batch.labels.select(1, 0)), 0.0);
    assert_eq!(ints(&batch["key"]), [8, 9]);
}

#[test]
fn a_source_names_its_bad_sample_and_a_column_must_fit() {
    struct Rows;

    impl Source for Rows {
        fn len(&self) -> usize {
            2
        }

        fn read(&self, index: usize) -> anyhow::Result<SourceImage> {
            anyhow::ensure!(index == 0, "the row is gone");
            Ok(Picture::from_fn(4, 4, |_, _| [9; 3]).into())
        }

        fn name(&self, index: usize) -> std::borrow::Cow<'_, str> {
            format!("row {index}").into()
        }
    }

    let set = ImageSet::new(Rows).unwrap();
    assert_eq!(numbers_of(&whole(set.subset(&[0]).unwrap())), [9]);
    let loader = |set| reader(set, Phase::Eval).loader().build();
    refused(loader(set.clone()).unwrap().epoch(0).next().unwrap(), &["row 1", "the row is gone"]);
    refused(set.clone().with("key", Column::integers([1])), &["2 samples", "1 rows of key"]);
    refused(set.clone().with("labels", Column::text(["a", "b"])), &["classes or values"]);
    refused(loader(set.clone().with("ids", Column::integers([1, 2])).unwrap()), &["\"ids\""]);
    refused(Column::classes([0, 2], &["a", "b"]), &["class 2", "2 names"]);

    let position = loader(set.clone().with("key", Column::integers([1, 2])).unwrap()).unwrap().position();
    refused(
        loader(set.with("key", Column::integers([1, 3])).unwrap()).unwrap().resume(&position),
        &["column key"],
    );
}

#[test]
#[cfg(feature = "cli")]
fn a_dump_has_text_as_bytes_and_offsets() {
    let folder = Folder::new();
    folder.write("d/00000.tar", tar(&captioned()));
    let arrays =
        crate::command::dump(&folder, "images d --size 4 --batch-size 4 --text caption --columns similarity");
    let bytes = Vec::<u8>::try_from(&arrays["caption.bytes"]).unwrap();
    let offsets = ints(&arrays["caption.offsets"]);
    let texts = offsets
        .windows(2)
        .map(|ends| String::from_utf8(bytes[ends[0] as usize..ends[1] as usize].into()).unwrap());
    assert_eq!(Vec::from_iter(texts), captions());
    assert_eq!(floats(&arrays["similarity"])[..3], [0.0, 0.25, 0.5]);
}

#[test]
fn a_folders_table_gives_its_text_wherever_the_images_lie() {
    let folder = Folder::pictures("lone/train/0.png nested/a/0.png nested/b/0.png beside/0.png");
    folder.write("lone/train/metadata.csv", "file_name,text\n0.png,one\n");
    folder.write("nested/metadata.csv", "file_name,text\na/0.png,one\nb/0.png,two\n");
    folder.write("beside/0.txt", "one");
    let read = |path, phase| folder.listing(path).phase(phase).text("text").read();
    assert_eq!(whole(read("lone", Phase::Train).unwrap()).text("text").unwrap(), ["one"]);
    refused(read("lone", Phase::Eval), &["\"train\""]);
    refused(folder.listing("beside").read(), &["Listing::text to txt"]);

    let beside =
        folder.listing("beside").text("txt").read().unwrap().with_column_renamed("txt", "text").unwrap();
    refused(
        read("nested", Phase::Eval),
        &["nested/metadata.csv", "classes of the folders", "this table as the path"],
    );
    let nested = read("nested/metadata.csv", Phase::Eval).unwrap();
    refused(nested.clone().with_column_renamed("txt", "text"), &["no column \"txt\""]);
    assert_eq!(
        whole(ImageSet::concat([nested, beside]).unwrap()).text("text").unwrap(),
        ["one", "two", "one"]
    );
}

#[test]
fn a_stray_quote_in_a_caption_loses_no_rows() {
    let folder = Folder::pictures("a.png");
    folder.write("t.tsv", "image\ttitle\na.png\t\"a start\na.png\tplain\na.png\tan end\"\n");
    refused(folder.listing("t.tsv").text("title").read(), &["t.tsv", "line 2", "quote"]);
}

#[test]
#[cfg(feature = "cli")]
fn the_command_takes_packed_masks_as_it_takes_their_source() {
    use crate::command::{dump, json, run, save_traced};
    let folder = Folder::new();
    let [image, mask] = [90, 2].map(|level| encode(&RgbImage::from_pixel(8, 4, Rgb([level; 3])), "png"));
    folder.write("s.tar", tar(&[("0.png".into(), image), ("0.ids.png".into(), mask)]));
    save_traced(&folder, &[1, 3, 8, 8], |images| images * 2.0);
    let source = "images s.tar --mask-column ids.png --masks-from-one";
    run(&folder, "", &format!("pack {source} --out p"));
    let masks = |set: &str| ints(&dump(&folder, &format!("{set} --size 8"))["masks"].flatten(0, -1));
    let score =
        |set: &str| json(&folder, "", &format!("eval {set} --size 8 --model m.pt"))["miou"].as_f64().unwrap();
    assert_eq!(masks(source), [[255; 16], [1; 16], [1; 16], [255; 16]].concat());
    for packed in ["images p", "images p --mask-column mask.png"] {
        assert_eq!((masks(packed), score(packed)), (masks(source), score(source)), "{packed}");
    }
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_mixed_columns_equal_the_cpus_and_never_wait() {
    on_each_device(|device| {
        let set = flats(2)
            .with("coarse", Column::classes([0, 1], &[]).unwrap())
            .and_then(|set| set.with("weight", Column::values([1.0, 0.0])?))
            .unwrap();
        let [own, plain] = [device, Device::Cpu].map(|device| {
            let batch = first(ImageReader::eval(set.clone(), 4).loader().device(device));
            waiting_at_most(0, || batch.mix(Mix::new().mixup(9.0), &mut Rng::new(1)).unwrap())
        });
        for name in ["coarse", "weight"] {
            assert_eq!(own[name].device(), device);
            assert!(gap(&own[name], &plain[name]) < 1e-6, "{name}");
        }
    });
}

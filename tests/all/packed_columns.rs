//! Shards give the columns that the packed set had, and those of its files that nobody asked for.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tch_feed::OnError;
use tch_feed::images::{Column, ImageReader, ImageSet, Listing, Masks, Pack};
use tch_feed::pixels::Geometry;
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::archives::tar;
use crate::fixtures::*;

/// Three photos of 16 x 12 pixels, in `photos/a` and `photos/b`.
fn photos() -> Folder {
    let folder = Folder::new();
    for (seed, name) in (0..).zip(["a/0", "a/1", "b/2"]) {
        folder.write(&format!("photos/{name}.png"), encode(&photo(16, 12, seed), "png"));
    }
    folder
}

/// Everything in a batch of all samples, by name. The crop drops what lies at the images' sides.
fn contents(set: &ImageSet) -> BTreeMap<String, String> {
    let geometry = Geometry::center_crop(12, 12);
    let batch = first(ImageReader::eval(set.clone(), 16).geometry(geometry).format(raw()).loader());
    let mut tensors = vec![("images", &batch.images), ("labels", &batch.labels)];
    tensors.extend(batch.masks.iter().map(|masks| ("masks", masks)));
    for boxes in batch.boxes.iter() {
        tensors.extend([
            ("boxes", &boxes.values),
            ("boxes.labels", &boxes.labels),
            ("boxes.offsets", &boxes.offsets),
        ]);
    }
    tensors.extend(batch.columns.tensors());
    let show = |tensor: &Tensor| {
        let values = if tensor.kind() == Kind::Int64 {
            format!("{:?}", ints(tensor))
        } else {
            format!("{:?}", floats(&tensor.to_kind(Kind::Float)))
        };
        format!("{:?} {:?} {values}", tensor.kind(), tensor.size())
    };
    let texts = batch.columns.texts().map(|(name, texts)| (format!("text {name}"), format!("{texts:?}")));
    tensors.into_iter().map(|(name, tensor)| (name.to_owned(), show(tensor))).chain(texts).collect()
}

fn pack(set: &ImageSet, folder: &Folder, name: &str) -> Listing {
    Pack::new(set.clone(), folder.path(name)).keep_order(true).shard_size(2).run().unwrap();
    folder.listing(name)
}

/// Asserts that the shards give the set's batches with no pass over them, and so do shards made of those.
#[track_caller]
fn round_trip(out: &Folder, set: &ImageSet) -> ImageSet {
    let packed = pack(set, out, "p").read().unwrap();
    assert_eq!(contents(&packed), contents(set));
    assert_eq!((packed.classes(), packed.class_count()), (set.classes(), set.class_count()));
    assert_eq!(contents(&pack(&packed, out, "again").read().unwrap()), contents(set));
    assert!(!out.path(".cache").exists(), "an index was made again");
    packed
}

/// The members of a folder's first sample, by their endings.
fn first_sample(folder: &Folder, name: &str) -> BTreeMap<String, Vec<u8>> {
    let mut archive =
        tar::Archive::new(std::fs::File::open(folder.path(name).join("shard-000000.tar")).unwrap());
    let mut members = BTreeMap::new();
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        if let Some(ending) =
            entry.path().unwrap().to_str().unwrap().strip_prefix("000000000.").map(String::from)
        {
            std::io::copy(&mut entry, members.entry(ending).or_insert(Vec::new())).unwrap();
        }
    }
    members
}

fn first_json(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&first_sample(folder, name)["json"]).unwrap()
}

fn with_all_numbers(set: ImageSet) -> ImageSet {
    let columns = [
        ("id", Column::integers([i64::MAX, -7, 0])),
        ("weight", Column::values([1.0, 0.1, 3e-20]).unwrap()),
        ("site", Column::classes([1, 0, 1], &["oslo", "007", "unused"]).unwrap()),
        ("marks", Column::lists([vec![0.25, 2.0], vec![], [f32::NAN, f32::NEG_INFINITY].repeat(200)])),
    ];
    columns.into_iter().fold(set, |set, (name, column)| set.with(name, column).unwrap())
}

#[test]
fn numbers_and_text_come_back_and_are_plain_members() {
    let folder = photos();
    let set = with_all_numbers(folder.listing("photos").read().unwrap());
    let set = set.with("txt", Column::text([" A dog.\n", "", "a dog"])).unwrap();
    let set = set.with("code", Column::text(["007", "null", &"é".repeat(2000)])).unwrap();
    assert_eq!(round_trip(&folder, &set).classes_of("site"), ["oslo", "007", "unused"]);

    let members = first_sample(&folder, "p");
    assert_eq!(Vec::from_iter(members.keys()), ["cls", "json", "png", "txt"]);
    assert_eq!(members["txt"], b" A dog.\n");
    let expected = json!({"id": i64::MAX, "weight": 1.0, "site": 1, "marks": [0.25, 2.0], "code": "007"});
    assert_eq!(first_json(&folder, "p"), expected);

    assert_eq!(contents(&folder.listing("p").columns(["site"]).text("txt").read().unwrap()), contents(&set));
    folder.listing("p").write_indexes().unwrap();
    assert_eq!(
        Vec::from_iter(contents(&folder.listing("p").unlabelled().read().unwrap()).keys()),
        ["images", "labels"]
    );
    assert!(!folder.path(".cache").exists(), "an index was made again");
}

#[test]
fn captions_are_no_labels_and_take_no_room_in_the_index() {
    let folder = photos();
    let captions = ["A dog.", "a dog", "a cat on a mat"];
    let set =
        folder.listing("photos").unlabelled().read().unwrap().with("txt", Column::text(captions)).unwrap();
    let set = set.with("label", Column::text(["one dog"; 3])).unwrap();
    let tokens = set.clone().with_tokens("txt", 0, |text| Ok(vec![text.len() as i64])).unwrap();
    let packed = pack(&tokens, &folder, "p").read().unwrap();
    assert_eq!(contents(&packed), contents(&set));
    assert_eq!(first(ImageReader::train(packed, 8).loader().batch_size(3)).text("txt").unwrap().len(), 3);

    folder.listing("p").write_indexes().unwrap();
    folder.listing("p").read().unwrap();
    let index = std::fs::read(folder.path("p/shard-000000.tar.index")).unwrap();
    assert!(!String::from_utf8_lossy(&index).contains("dog"));
    assert!(!folder.path(".cache").exists(), "an index was made again");
}

#[test]
fn several_labels_and_values_come_back() {
    let changes: [fn(ImageSet) -> tch_feed::Result<ImageSet>; 3] = [
        |set| set.with_multi_labels([vec![2, 0], vec![], vec![1]])?.with_classes(&["x", "y", "z", "unused"]),
        |set| set.with_value_rows([[1.0, 2.0], [0.1, -3.0], [0.0, 1e30]]),
        |set| set.with("labels", Column::values([1.0, 2.0, 3.0])?),
    ];
    for change in changes {
        let folder = photos();
        round_trip(&folder, &change(folder.listing("photos").read().unwrap()).unwrap());
    }
}

#[test]
fn boxes_come_back_with_their_classes_and_their_lists() {
    let folder = photos();
    let image = |id: usize| json!({"id": id, "file_name": format!("{id}.png"), "width": 16, "height": 12});
    let note = |image: usize, class: usize, place: [f64; 4]| json!({"image_id": image, "category_id": class, "bbox": place});
    let mut notes = vec![note(0, 1, [0.0, 0.0, 1.5, 5.0]), note(0, 3, [4.1, 2.0, 6.0, 5.0])];
    notes.extend(vec![note(2, 3, [5.0, 1.0, 3.3, 7.0]); 100]);
    let categories = json!([{"id": 1, "name": "cat"}, {"id": 3, "name": "dog"}]);
    let coco =
        json!({"images": [image(0), image(1), image(2)], "annotations": notes, "categories": categories});
    let set = folder.listing("photos").boxes(folder.write("coco.json", coco.to_string())).read().unwrap();
    let set = set
        .with("area", Column::lists([vec![7.5, 30.0], vec![], vec![23.1; 100]]).per_item_of("boxes"))
        .unwrap();
    assert!(contents(&set)["area"].contains("[101] [30.0, "), "the crop drops the first box");
    assert_eq!(round_trip(&folder, &set).box_classes(), set.box_classes());
    assert!(set.box_classes().contains(&"dog".into()));
    refused(Pack::new(set, folder.path("small")).max_side(8).run(), &["boxes", "shrunk"]);
}

/// Masks in `masks`, as a PNG, a BMP and a TIFF of 16 bits.
fn write_masks(folder: &Folder) {
    let ids = image::GrayImage::from_fn(16, 12, |x, y| [((x + y) % 4) as u8].into());
    std::fs::create_dir(folder.path("masks")).unwrap();
    ids.save(folder.path("masks/0.png")).unwrap();
    ids.save(folder.path("masks/1.bmp")).unwrap();
    let deep = image::ImageBuffer::from_fn(16, 12, |x, y| image::Luma([(100 * x + y) as u16]));
    deep.save(folder.path("masks/2.tif")).unwrap();
}

#[test]
fn masks_come_back_with_their_ignored_id_and_remapping() {
    let folder = photos();
    write_masks(&folder);
    let masked = |masks: Masks| folder.listing("photos").masks(masks).read().unwrap();
    let masks = Masks::new(folder.path("masks")).ignore(-100);
    let set = masked(masks.clone().remap([(0, -100), (3, 9)]));
    let packed = round_trip(&folder, &set);
    assert_eq!(first_sample(&folder, "p")["mask.png"], std::fs::read(folder.path("masks/0.png")).unwrap());
    assert_eq!(Vec::from_iter(first_sample(&folder, "again").keys()), ["cls", "mask.png", "png"]);
    let padded = |set| {
        first(ImageReader::eval(set, 16).geometry(Geometry::letterbox(16, 16, [0; 3])).loader())
            .masks
            .unwrap()
    };
    assert!(padded(packed).equal(&padded(set.clone())));

    let pack = |set| Pack::new(set, folder.path("other"));
    refused(pack(set.clone()).max_side(8).run(), &["masks", "shrunk"]);
    refused(
        pack(ImageSet::concat([set, masked(masks.clone())]).unwrap()).run(),
        &["different settings", "masks"],
    );
    std::fs::remove_file(folder.path("masks/1.bmp")).unwrap();
    refused(pack(masked(masks.clone())).run(), &["1.png", "no mask"]);
    assert_eq!(pack(masked(masks)).on_error(OnError::Skip).run().unwrap().skipped, 1);
    assert_eq!(
        first(ImageReader::eval(folder.listing("other").read().unwrap(), 8).loader()).masks.unwrap().size(),
        [2, 8, 8]
    );
}

#[test]
fn mixed_samples_keep_their_own_rows() {
    let folder = photos();
    let set = ImageSet::concat(vec![with_all_numbers(folder.listing("photos").read().unwrap()); 4]).unwrap();
    let set = set.with("origin", Column::integers(0..12)).unwrap();
    let set = set.with("name", Column::text((0..12).map(|id| id.to_string()))).unwrap();
    Pack::new(set.clone(), folder.path("p")).seed(3).shard_size(5).run().unwrap();
    let packed = folder.listing("p").read().unwrap();
    let batch = first(ImageReader::eval(packed.clone(), 12).loader());
    let ids: Vec<usize> = ints(&batch["origin"]).into_iter().map(|id| id as usize).collect();
    assert!(!ids.is_sorted());
    assert_eq!(ints(&batch["parts"]), Vec::from_iter(ids.iter().map(|&id| id as i64 / 3)));
    assert_eq!(contents(&packed), contents(&set.subset(&ids).unwrap()));
}

/// Asserts that the shards give each column as its source does.
#[track_caller]
fn assert_gives(source: Listing, shards: Listing, texts: &[&str], numbers: &[&str]) {
    let ask = |listing: Listing| {
        let listing = texts.iter().fold(listing, |listing, &name| listing.text(name));
        contents(&listing.columns(numbers.to_vec()).read().unwrap())
    };
    assert_eq!(ask(shards), ask(source));
}

#[test]
fn a_tables_unasked_columns_go_along() {
    let folder = photos();
    let long = format!("\"{:?}\"", [0.5; 400]);
    let rows = format!(
        "a/0.png,x,007,A dog., 3,{long},oslo\na/1.png,y,,,4,[],rome\nb/2.png,x,1.50,\"a, b\",5,[1],oslo"
    );
    folder.write("photos/t.csv", format!("path,label,code,txt,age,marks,site\n{rows}"));
    let table = folder.listing("photos/t.csv");
    let shards = pack(&table.read().unwrap(), &folder, "p");
    assert_gives(table.clone(), shards.clone(), &[], &[]);
    assert_gives(table, shards, &["code", "txt", "site"], &["age", "marks"]);
    assert_eq!(first_json(&folder, "p")["code"], "007");

    let lines = [
        json!({"file_name": "a/0.png", "label": 0, "code": "007", "age": 3, "tags": ["x", "y"], "rare": 1}),
        json!({"file_name": "a/1.png", "label": 1, "code": null, "age": 4.5, "tags": []}),
        json!({"file_name": "b/2.png", "label": 0, "code": 8, "age": 5, "tags": {"z": null}}),
    ];
    folder.write("photos/t.jsonl", lines.map(|line| line.to_string()).join("\n"));
    let table = folder.listing("photos/t.jsonl");
    assert_gives(table.clone(), pack(&table.read().unwrap(), &folder, "q"), &["code"], &["age"]);
    assert_eq!(first_json(&folder, "q"), json!({"code": "007", "age": 3, "tags": ["x", "y"], "rare": 1}));

    folder.write("photos/bare.csv", "a/0.png,0,007\na/1.png,1,x\nb/2.png,0,y\n");
    let table = folder.listing("photos/bare.csv").path_column("1").label_column("2");
    assert_gives(table.clone(), pack(&table.read().unwrap(), &folder, "r"), &["3"], &[]);
}

#[test]
fn the_files_beside_images_go_along_from_each_joined_set() {
    let folder = photos();
    folder.write("photos/a/0.txt", "a dog");
    folder.write("photos/a/0.json", r#"{"code": "007", "big": 123456789012345678901234567890}"#);
    folder.write("photos/a/1.json", "not JSON");
    folder.write("photos/t.csv", "path,label,code\nb/2.png,b,008\na/1.png,a,009\n");
    let beside = folder.listing("photos").read().unwrap().subset(&[0, 1]).unwrap();
    let joined = ImageSet::concat([beside, folder.listing("photos/t.csv").read().unwrap()]).unwrap();
    round_trip(&folder, &joined);
    let members = first_sample(&folder, "p");
    assert_eq!(members["txt"], b"a dog");
    assert_eq!(members["json"], br#"{"big":123456789012345678901234567890,"code":"007","parts":0}"#);
    let codes = folder.listing("p").text("code").read().unwrap().subset(&[0, 2, 3]).unwrap();
    assert_eq!(contents(&codes)["text code"], r#"["007", "008", "009"]"#);
}

#[test]
fn the_captions_and_json_of_img2dataset_are_packed_once() {
    let folder = Folder::new();
    let mut members = Vec::new();
    for (key, caption) in (0..).zip(["A dog.", "", &"long ".repeat(230)]) {
        members.push((format!("{key}.jpg"), encode(&photo(16, 12, key), "jpg")));
        members.push((format!("{key}.json"), json!({"caption": caption, "width": key}).to_string().into()));
        members.push((format!("{key}.txt"), caption.into()));
    }
    folder.write("00000.tar", tar(&members));
    let source = folder.listing("00000.tar").cache_folder(folder.path(".source"));
    round_trip(&folder, &source.read().unwrap());
    assert_eq!(Vec::from_iter(first_sample(&folder, "again").keys()), ["jpg", "json", "txt"]);
    assert_gives(source, folder.listing("p"), &["caption", "txt"], &["width"]);
}

#[cfg(feature = "parquet")]
#[test]
#[ignore = "needs Python with pyarrow: scripts/test --reference"]
fn parquets_unasked_columns_go_along_or_are_refused_until_columns_are_chosen() {
    use tch_feed::Setting;

    let folder = photos();
    write_masks(&folder);
    let script = r#"
import pyarrow as pa, pyarrow.parquet as pq
files = lambda names: [{"bytes": open(name, "rb").read(), "path": name} for name in names]
pq.write_table(pa.table({
    "image": files(["photos/a/0.png", "photos/a/1.png", "photos/b/2.png"]), "label": [0, 1, 0],
    "code": ["007", None, ""], "age": [3, 4, 5], "weight": [1.0, 2.0, 3.0], "sparse": [None, 1, 2],
    "marks": [[0.5, 1.0], [], [2.0]], "meta": [{"site": "oslo", "year": 1999}] * 3,
    "annotation": files(["masks/0.png"] * 3), "blob": [b"\xff\x00"] * 3, "nested": [[[1], [2, 3]]] * 3,
}), "t.parquet", row_group_size=2)
"#;
    python(&folder, script);
    let source = folder.listing("t.parquet");
    let unchosen = Pack::new(source.read().unwrap(), folder.path("p")).on_error(OnError::Skip).run();
    let error = refused(unchosen, &["t.parquet", "cannot hold", r#"["blob", "nested"]"#]);
    assert!(error.cures().map(|cure| cure.setting).eq([Setting::Text, Setting::Columns]));
    for (name, cure) in [("text", source.clone().text("code")), ("numbers", source.clone().columns(["age"]))]
    {
        let set = cure.read().unwrap();
        assert_eq!(contents(&pack(&set, &folder, name).read().unwrap()), contents(&set));
    }
    #[cfg(feature = "cli")]
    {
        let arguments = "pack images t.parquet --out flags";
        crate::command::fails(&folder, arguments, &["\"blob\"", "--text or --columns"]);
        crate::command::run_telling(
            &folder,
            "",
            &format!("{arguments} --columns="),
            &["but not its columns"],
        );
    }

    let shards = pack(&source.clone().columns([""]).read().unwrap(), &folder, "p");
    assert_gives(
        source.clone(),
        shards.clone(),
        &["code", "sparse", "meta.site"],
        &["age", "weight", "marks", "meta.year"],
    );
    let masked = source.masks(Masks::in_column("annotation"));
    assert_gives(masked, shards.masks(Masks::in_column("annotation.png")), &[], &[]);
    let json = first_json(&folder, "p");
    assert_eq!(
        [&json["marks"], &json["blob"], &json["nested"]],
        [&json!([0.5, 1.0]), &Value::Null, &Value::Null]
    );
}

#[test]
fn numbers_are_read_from_the_shard_if_the_index_beside_it_is_not_its_own() {
    let folder = photos();
    let set = with_all_numbers(folder.listing("photos").read().unwrap());
    let shards = pack(&set, &folder, "p");
    let file = folder.path("p/shard-000000.tar.index");
    let own = std::fs::read(&file).unwrap();
    let others = std::fs::read(folder.path("p/shard-000001.tar.index")).unwrap();
    let mut damaged = own.clone();
    damaged[own.windows(4).position(|bytes| bytes == b",-7]").unwrap() + 2] = b'8';
    for wrong in [damaged, others, Vec::new()] {
        std::fs::write(&file, wrong).unwrap();
        assert_eq!(contents(&shards.read().unwrap()), contents(&set));
        std::fs::remove_dir_all(folder.path(".cache")).unwrap();
    }
    let _ = pack(&set, &folder, "p");
    assert_eq!(std::fs::read(&file).unwrap(), own);
}

#[test]
fn a_column_that_pack_json_lists_and_the_samples_lack_is_refused() {
    let folder = photos();
    let shards = pack(&with_all_numbers(folder.listing("photos").read().unwrap()), &folder, "p");
    let manifest = std::fs::read_to_string(folder.path("p/pack.json")).unwrap();
    folder.write("p/pack.json", manifest.replace("\"weight\"", "\"height\""));
    refused(shards.read(), &[".json has no \"height\"", "pack.json"]);
}

#[test]
fn a_shard_whose_sample_lacks_a_number_names_that_sample() {
    let folder = Folder::new();
    let mut members = Vec::new();
    for (key, json) in (0..).zip([r#"{"age": 3, "size": 1}"#, r#"{"age": 4}"#]) {
        members.push((format!("{key}.png"), encode(&photo(16, 12, key), "png")));
        members.push((format!("{key}.json"), json.into()));
        members.push((format!("{key}.txt"), format!("{key}.5\n").into()));
    }
    folder.write("0.tar", tar(&members));
    let listing = folder.listing("0.tar").unlabelled();
    let found = contents(&listing.clone().columns(["age", "txt"]).read().unwrap());
    assert_eq!([&found["age"], &found["txt"]], ["Int64 [2] [3, 4]", "Float [2] [0.5, 1.5]"]);
    refused(listing.columns(["size"]).read(), &["0.tar/1.json", "has no \"size\""]);
}

#[test]
fn a_rerun_refuses_other_columns_and_other_rows() {
    let folder = photos();
    let plain = folder.listing("photos").read().unwrap();
    let with_ids = |ids: [i64; 3]| plain.clone().with("id", Column::integers(ids)).unwrap();
    let pack = |set, name| Pack::new(set, folder.path(name)).keep_order(true).shard_size(2).run();
    pack(with_ids([1, 2, 3]), "all/p").unwrap();
    assert_eq!(pack(with_ids([1, 2, 3]), "all/p").unwrap().kept.len(), 2);
    refused(pack(with_ids([1, 2, 4]), "all/p"), &["shard-000001.tar", "1 of 2"]);
    refused(pack(plain.clone(), "all/p"), &["other data or settings"]);
    pack(plain.clone(), "all/q").unwrap();
    refused(folder.listing("all").read(), &["other columns"]);
}

#[test]
fn a_folder_that_was_begun_with_no_columns_is_finished_without_them() {
    let folder = photos();
    folder.write("photos/t.csv", "path,label\na/0.png,x\na/1.png,y\nb/2.png,x\n");
    let _ = pack(&folder.listing("photos/t.csv").read().unwrap(), &folder, "p");
    let mut manifest: Value =
        serde_json::from_slice(&std::fs::read(folder.path("p/pack.json")).unwrap()).unwrap();
    manifest.as_object_mut().unwrap().remove("columns").unwrap();
    folder.write("p/pack.json", manifest.to_string());
    let last = std::fs::read(folder.path("p/shard-000001.tar")).unwrap();
    std::fs::remove_file(folder.path("p/shard-000001.tar")).unwrap();

    folder.write("photos/t.csv", "path,label,age\na/0.png,x,3\na/1.png,y,4\nb/2.png,x,5\n");
    for _ in 0..2 {
        let _ = pack(&folder.listing("photos/t.csv").read().unwrap(), &folder, "p");
        assert_eq!(std::fs::read(folder.path("p/shard-000001.tar")).unwrap(), last);
    }
}

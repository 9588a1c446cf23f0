//! Masks and boxes with no settings: they are right, or their sample or set is refused.

use image::{GrayImage, Luma};
use serde_json::{Value, json};
use tch_feed::images::{DrawnOn, ImageBatch, ImageReader, ImageSet, Masks};
use tch_feed::pixels::Geometry;
use tch_feed::{OnError, Phase};

use crate::fixtures::*;

fn batch(reader: ImageReader) -> tch_feed::Result<ImageBatch> {
    reader.loader().build()?.epoch(0).next().unwrap()
}

/// A photo of 8 x 4 with this EXIF orientation.
fn photo_folder(tag: u8) -> Folder {
    let folder = Folder::new();
    folder.write("i/a.jpg", with_orientation(&jpeg(&photo(8, 4, 0), 0), tag));
    folder
}

/// Its mask has the id in its first column, and 0 elsewhere.
fn masked(
    folder: &Folder,
    (width, height): (u32, u32),
    id: u8,
    change: fn(Masks) -> Masks,
) -> tch_feed::Result<ImageSet> {
    std::fs::create_dir_all(folder.path("m")).unwrap();
    let mask = GrayImage::from_fn(width, height, |x, _| Luma([if x == 0 { id } else { 0 }]));
    mask.save(folder.path("m/a.png")).unwrap();
    folder.listing("i").masks(change(Masks::new(folder.path("m")))).read()
}

fn count(batch: tch_feed::Result<ImageBatch>, id: i64) -> usize {
    ints(&batch.unwrap().masks.unwrap()).into_iter().filter(|&each| each == id).count()
}

#[test]
fn an_evaluation_keeps_the_edges_of_a_mask() {
    let folder = photo_folder(1);
    let reader = || ImageReader::eval(masked(&folder, (8, 4), 7, |masks| masks).unwrap(), 8);
    assert_eq!([7, 0, 255].map(|id| count(batch(reader()), id)), [4, 28, 32]);
}

#[test]
fn black_and_white_masks_are_refused_until_white_is_explained() {
    let folder = photo_folder(1);
    let set = |change| masked(&folder, (8, 4), 255, change).unwrap();
    refused(batch(ImageReader::train(set(|masks| masks), 8)), &["only 0 and 255", "Masks::remap"]);
    assert_eq!(count(batch(ImageReader::eval(set(|masks| masks.remap([(255, 1)])), 8)), 1), 4);
    assert_eq!(count(batch(ImageReader::eval(set(|masks| masks.ignore(255)), 8)), 255), 36);
}

#[test]
fn no_class_is_remapped_onto_the_ignored_id_unawares() {
    let shifted = |masks: Masks| masks.ignore(0).remap([(1, 0), (2, 1)]);
    refused(masked(&photo_folder(1), (8, 4), 1, shifted), &["the id 1 becomes 0", "0=255"]);
}

#[test]
fn masks_may_count_from_one() {
    let folder = photo_folder(1);
    let reader = || ImageReader::eval(masked(&folder, (8, 4), 150, Masks::count_from_one).unwrap(), 8);
    assert_eq!([149, 255].map(|id| count(batch(reader()), id)), [4, 60]);
}

#[test]
fn vocs_folder_of_all_splits_points_to_their_lists() {
    let folder =
        Folder::pictures("JPEGImages/a.jpg JPEGImages/b.jpg JPEGImages/c.jpg masks/a.png masks/b.png");
    folder.write("ImageSets/Segmentation/val.txt", "b\n");
    let masks = || Masks::new(folder.path("masks"));
    refused(folder.listing("JPEGImages").masks(masks()).read(), &["val.txt", "Listing::root"]);
    let advised =
        folder.listing("ImageSets/Segmentation/val.txt").root(folder.path("JPEGImages")).extension("jpg");
    let set = advised.masks(masks()).read().unwrap();
    assert_eq!((set.len(), set.path(0)), (1, folder.path("JPEGImages/b.jpg")));
}

fn upright(set: ImageSet) -> ImageReader {
    ImageReader::new(set, Phase::Eval, Geometry::stretch(4, 8))
}

#[test]
fn a_mask_lies_on_the_upright_photo_unless_it_is_said_to_lie_on_the_stored_one() {
    let folder = photo_folder(6);
    assert_eq!(count(batch(upright(masked(&folder, (4, 8), 7, |masks| masks).unwrap())), 7), 8);
    let stored = masked(&folder, (8, 4), 7, |masks| masks).unwrap();
    refused(batch(upright(stored.clone())), &["a.png", "targets_drawn_on"]);
    // A quarter turn to the right makes the first column the first row.
    let turned = batch(upright(stored).targets_drawn_on(DrawnOn::Stored)).unwrap();
    assert_eq!(ints(&turned.masks.unwrap())[..5], [7, 7, 7, 7, 0]);
}

/// The photo with one box, after a change to its annotation or the whole file.
fn boxed(folder: &Folder, change: impl FnOnce(&mut Value)) -> tch_feed::Result<ImageSet> {
    let mut coco = json!({
        "images": [{ "id": 1, "file_name": "a.jpg", "width": 8, "height": 4 }],
        "annotations": [{ "image_id": 1, "category_id": 1, "bbox": [2, 1, 4, 2] }],
        "categories": [{ "id": 1, "name": "car" }],
    });
    change(&mut coco);
    folder.listing("i").boxes(folder.write("coco.json", coco.to_string())).read()
}

fn corners(reader: ImageReader) -> tch_feed::Result<Vec<f32>> {
    Ok(floats(&batch(reader)?.boxes.unwrap().values).iter().map(|value| value.round()).collect())
}

#[test]
fn boxes_that_state_the_stored_size_are_refused_with_both_readings() {
    let folder = photo_folder(6);
    let set = boxed(&folder, |coco| coco["annotations"][0]["bbox"] = json!([0, 0, 2, 1])).unwrap();
    refused(corners(upright(set.clone())), &["a.jpg", "upright or stored"]);
    assert_eq!(
        corners(upright(set.clone()).targets_drawn_on(DrawnOn::Upright)).unwrap(),
        [0.0, 0.0, 2.0, 1.0]
    );
    assert_eq!(corners(upright(set).targets_drawn_on(DrawnOn::Stored)).unwrap(), [3.0, 0.0, 4.0, 2.0]);
}

#[test]
fn cocos_forms_are_read_and_its_impossible_boxes_refused() {
    let folder = photo_folder(1);
    let with = |key: &str, value: Value| {
        let set = boxed(&folder, |coco| coco["annotations"][0][key] = value)?;
        corners(ImageReader::new(set, Phase::Eval, Geometry::stretch(8, 4)))
    };
    for (key, value) in
        [("bbox", json!(["2", "1.0", 4, 2])), ("image_id", json!("1")), ("category_id", json!(1.0))]
    {
        assert_eq!(with(key, value).unwrap(), [2.0, 1.0, 6.0, 3.0], "{key}");
    }
    assert_eq!(with("attributes", json!({ "rotation": 90 })).unwrap(), [3.0, 0.0, 5.0, 4.0]);
    refused(with("bbox", json!([6, 1, 8, 3])), &["a.jpg", "outside", "clip_boxes"]);
    refused(with("bbox", json!([0.25, 0.25, 0.5, 0.5])), &["fractions"]);
    refused(with("category_id", json!(2)), &["a.jpg", "category 2"]);
}

#[test]
fn an_image_that_coco_lists_must_be_there_or_be_skipped() {
    let folder = photo_folder(1);
    let absent = json!({ "id": 2, "file_name": "gone.jpg" });
    let set = boxed(&folder, |coco| coco["images"].as_array_mut().unwrap().push(absent)).unwrap();
    refused(ImageReader::eval(set.clone(), 8).loader().build(), &["gone.jpg", "Skip"]);
    assert_eq!(ints(&first(ImageReader::eval(set, 8).loader().on_error(OnError::Skip)).ids), [0]);
}

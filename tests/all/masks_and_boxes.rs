//! Masks and boxes follow their image.

use image::RgbImage;
use serde_json::json;
use tch_feed::images::{Boxes, ImageBatch, ImageReader, ImageSet, Listing, Masks};
use tch_feed::pixels::{Affine, Augment, Filter, Geometry, Layout, Picture, Views};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{OnError, Phase, Rng};

use crate::fixtures::*;

/// Pictures of any size whose pixels are their mask's ids in all three channels, from 1 to 200.
fn own_masks(count: usize) -> ImageSet {
    let picture = |index: usize| {
        let mut rng = Rng::new(index as u64);
        Ok(Picture::from_fn(20 + rng.below(40), 20 + rng.below(40), |_, _| [1 + rng.below(200) as u8; 3]))
    };
    let set = ImageSet::from_pixels(vec![0; count], picture).unwrap();
    set.clone().with_masks(Masks::from_set(set).ignore(-100)).unwrap()
}

fn geometries() -> [Geometry; 5] {
    [
        Geometry::random_resized_crop(32),
        Geometry::center_crop(32, 40),
        Geometry::stretch(32, 32),
        Geometry::pad_crop(32, 8),
        Geometry::letterbox(32, 32, [0; 3]),
    ]
}

fn flips_and_turns() -> Augment {
    Augment::sequence([Augment::horizontal_flip(0.5), Augment::vertical_flip(0.5), Augment::quarter_turns()])
}

fn any_affine() -> Augment {
    Augment::affine(
        Affine::new()
            .rotate_clockwise(-40.0..=40.0)
            .translate(-0.2..=0.2, -0.2..=0.2)
            .scale(0.7..=1.3)
            .shear(-9.0..=9.0, -9.0..=9.0),
    )
}

#[test]
fn a_mask_follows_every_move_and_no_colour() {
    for geometry in geometries() {
        let moves =
            [flips_and_turns(), Augment::custom_color(|_, _| Ok(())), any_affine().with_probability(0.5)];
        let reader =
            ImageReader::new(own_masks(40), Phase::Train, geometry).augmentations(moves).format(raw());
        let batch = first(reader.clone().filter(Filter::Nearest).loader());
        let grey = batch.images.select(1, 0).to_kind(Kind::Int64);
        assert_eq!(batch.masks, Some(grey.masked_fill(&grey.eq(0), -100)));

        let recoloured = reader.augment(Augment::simclr()).augment(Augment::erase_with_noise(1.0));
        let loader = recoloured.loader().cache_bytes(1 << 30).build().unwrap();
        for _ in 0..2 {
            assert_eq!(epoch(&loader, 0)[0].masks, batch.masks);
        }
    }
}

fn boxes_of(batch: &ImageBatch, image: usize) -> Vec<(Vec<f32>, i64)> {
    let Boxes { values, labels, offsets, .. } = batch.boxes.as_ref().unwrap();
    let offsets = ints(offsets);
    (offsets[image]..offsets[image + 1])
        .map(|i| (values.get(i).try_into().unwrap(), labels.int64_value(&[i])))
        .collect()
}

#[test]
fn a_box_stays_around_its_pixels() {
    let corners = |index: usize| [index % 17, index % 13, 22 + index % 19, 18 + index % 11];
    let picture = move |index| {
        let [left, top, right, bottom] = corners(index);
        Ok(Picture::from_fn(44, 30, |x, y| {
            [255 * u8::from((left..right).contains(&x) && (top..bottom).contains(&y)); 3]
        }))
    };
    let boxes = (0..60).map(|index| [(corners(index).map(|value| value as f32), 7)]);
    let set = ImageSet::from_pixels([-1; 60], picture).unwrap().with_boxes(boxes).unwrap();
    // A turned box that is then clipped may reach further than what is left of its pixels.
    let shrunk = Augment::affine(
        Affine::new().rotate_clockwise(-180.0..=180.0).scale(0.5..=0.5).shear(-9.0..=9.0, 0.0..=0.0),
    );
    for (geometry, moves) in
        geometries().into_iter().flat_map(|each| [(each.clone(), flips_and_turns()), (each, shrunk.clone())])
    {
        let reader = ImageReader::new(set.clone(), Phase::Train, geometry).augment(moves).format(raw());
        let batch = first(reader.loader().batch_size(60));
        for (image, pixels) in batch.images.select(1, 0).gt(127).unbind(0).iter().enumerate() {
            let [columns, rows] = [0, 1].map(|axis| ints(&pixels.any_dim(axis, false).nonzero()));
            match (&boxes_of(&batch, image)[..], &columns[..]) {
                ([], []) => {}
                ([(found, 7)], _) if (found[2] - found[0]).min(found[3] - found[1]) < 4.0 => {}
                ([(found, 7)], [left, .., right]) => {
                    let expected = [*left, rows[0], right + 1, rows[rows.len() - 1] + 1];
                    assert!(
                        found.iter().zip(expected).all(|(a, b)| (a - b as f32).abs() < 1.5),
                        "{found:?} {expected:?}"
                    );
                }
                other => panic!("{other:?}"),
            }
        }
    }
}

fn grey_png(width: usize, height: usize, id: u8) -> Vec<u8> {
    encode(&RgbImage::from_pixel(width as u32, height as u32, [id; 3].into()), "png")
}

fn first_ids(set: ImageSet) -> Vec<i64> {
    ints(&first(ImageReader::eval(set, 4).loader()).masks.unwrap().select(1, 0).select(1, 0))
}

#[test]
fn masks_are_paired_by_stem_and_folder_wherever_they_lie() {
    let layouts = [
        ("i/1.jpg i/2.png", "m/1.png m/2.PNG", "i", "m", ""),
        ("i/a/1.jpg i/b/1.jpg", "m/a/1.png m/b/1.png", "i", "m", ""),
        ("i/1.jpg i/2.jpg", "i/1.png i/2.png", "i", "i", ""),
        ("i/1.png i/2.png", "i/1_mask.png i/2_mask.png", "i", "i", "_mask"),
        ("d/images/1.png d/images/2.png", "d/masks/1.png d/masks/2.png", "d", "d/masks", ""),
        ("i/train/1.jpg i/train/2.jpg i/val/1.jpg", "m/train/1.png m/train/2.png m/val/1.png", "i", "m", ""),
    ];
    for (images, masks, image_folder, mask_folder, suffix) in layouts {
        let folder = Folder::pictures(images);
        for (id, name) in (1..).zip(masks.split(' ')) {
            folder.write(name, grey_png(8, 8, id));
        }
        let set = folder
            .listing(image_folder)
            .phase(Phase::Train)
            .masks(Masks::new(folder.path(mask_folder)).suffix(suffix).remap([(1, 300)]))
            .read();
        assert_eq!(first_ids(set.expect(images)), [300, 2], "{images}");
    }
}

#[test]
fn a_mask_that_is_missing_or_wrong_is_named_and_can_be_skipped() {
    let folder = Folder::pictures("i/1.jpg i/2.jpg i/3.jpg i/4.jpg i/5.jpg m/4.png");
    folder.write("m/1.png", grey_png(8, 8, 1));
    folder.write("m/3.png", grey_png(9, 8, 1));
    folder.write("m/5.png", &grey_png(8, 8, 1)[..50]);
    let listing = |masks| folder.listing("i").masks(masks);
    let set = listing(Masks::new(folder.path("m"))).read().unwrap();
    let loader = || ImageReader::eval(set.clone(), 4).loader();
    refused(loader().build(), &["2.jpg", "no mask", "1 in all"]);
    let skipping = loader().on_error(OnError::Skip).build().unwrap();
    assert_eq!(ints(&epoch(&skipping, 0)[0].ids), [0]);
    let causes = [
        ["2.jpg", "no mask"],
        ["3.png", "9 x 8, but its image is 8 x 8"],
        ["4.png", "colours"],
        ["5.png", "decoded"],
    ];
    let skips = skipping.stats().skips;
    assert_eq!(skips.len(), causes.len());
    for (skip, words) in skips.iter().zip(causes) {
        assert!(words.iter().all(|word| skip.message.contains(word)), "{}", skip.message);
    }

    refused(listing(Masks::new(folder.path("i"))).read(), &["JPEG"]);
    refused(listing(Masks::new(folder.path("m")).suffix("3")).read(), &["Masks::suffix"]);
    folder.write("m/1.gif", "");
    refused(listing(Masks::new(folder.path("m"))).read(), &["1.gif", "1.png", "both"]);
}

#[test]
fn what_masks_cannot_follow_is_refused() {
    let reader = || ImageReader::train(own_masks(2), 8);
    let custom = Augment::one_of([Augment::custom(|_, _| Ok(()))]);
    refused(reader().augment(custom).loader().build(), &["custom_color"]);
    refused(reader().views(Views::simclr(8)).loader().build(), &["views"]);
    refused(first(reader().loader()).cutmix(1.0, &mut Rng::new(0)), &["masks"]);
}

fn coco(folder: &Folder, change: impl FnOnce(&mut serde_json::Value)) -> tch_feed::Result<ImageSet> {
    let mut json = json!({
        "images": [
            { "id": 9, "file_name": "b.png", "width": 8, "height": 8 },
            { "id": "x", "file_name": "C:\\export\\a.png" },
        ],
        "annotations": [
            { "image_id": 9, "category_id": 3, "bbox": [1, 2, 3, 4.5], "segmentation": [[1, 2]] },
            { "image_id": 9, "category_id": 1, "bbox": [-2, 6, 5, 50], "iscrowd": 0 },
            { "image_id": 9, "category_id": 1, "bbox": [8, 0, 2, 2] },
            { "image_id": 9, "category_id": 1, "bbox": [3, 3, 0, 2] },
            { "image_id": 9, "category_id": 1, "bbox": [0, 0, 8, 8], "iscrowd": 1 },
        ],
        "categories": [{ "id": 3, "name": "car" }, { "id": 1, "name": "person" }],
    });
    change(&mut json);
    Listing::new(folder.path("i")).boxes(folder.write("coco.json", json.to_string())).clip_boxes(true).read()
}

#[test]
fn coco_boxes_are_clipped_letterboxed_and_drawn() {
    let folder = Folder::pictures("i/a.png i/b.png i/unlisted.png");
    let set = coco(&folder, |_| {}).unwrap();
    assert_eq!(set.box_classes(), ["", "person", "", "car"]);
    let reader = ImageReader::new(set, Phase::Eval, Geometry::letterbox(24, 16, [114; 3]))
        .format(raw().layout(Layout::Hwc));
    let batch = first(reader.loader());
    assert_eq!(ints(&batch.boxes.as_ref().unwrap().offsets), [0, 0, 2]);
    assert_eq!(boxes_of(&batch, 1), [(vec![6.0, 4.0, 12.0, 13.0], 3), (vec![4.0, 12.0, 10.0, 16.0], 1)]);
    assert_eq!(batch.images.narrow(2, 20, 4), Tensor::from(114u8).expand([2, 16, 4, 3], false));
    let sheet = batch.preview().unwrap();
    assert_eq!(sheet.pixels()[(2 + 4) * sheet.width() + 28 + 6], [255, 220, 0]);
}

#[test]
fn a_wrong_coco_file_is_named_with_the_cause() {
    let folder = Folder::pictures("i/a.png i/b.png");
    let inverted = coco(&folder, |json| json["annotations"][0]["bbox"][2] = json!(-1)).unwrap();
    refused(
        ImageReader::eval(inverted, 4).loader().build().unwrap().epoch(0).next().unwrap(),
        &["b.png", "width"],
    );
    refused(coco(&folder, |json| json["annotations"][0]["image_id"] = json!(5)), &["image 5"]);
    refused(coco(&folder, |json| json["images"][1]["id"] = json!(9)), &["two images"]);
    refused(coco(&folder, |json| *json = json!({})), &["coco.json", "images"]);
    let resized = coco(&folder, |json| json["images"][0]["width"] = json!(16)).unwrap();
    refused(
        ImageReader::eval(resized, 4).loader().build().unwrap().epoch(0).next().unwrap(),
        &["b.png", "16 x 8"],
    );
}

#[test]
fn a_preview_tints_each_id_but_zero() {
    let flat = |level: fn(usize) -> u8| {
        ImageSet::from_pixels([0], move |_| Ok(Picture::from_fn(2, 1, |x, _| [level(x); 3]))).unwrap()
    };
    let set = flat(|_| 100).with_masks(Masks::from_set(flat(|x| x as u8))).unwrap();
    let sheet =
        first(ImageReader::new(set, Phase::Eval, Geometry::stretch(2, 1)).loader()).preview().unwrap();
    assert_eq!(sheet.pixels()[2 * sheet.width() + 2..][..2], [[100; 3], [177, 70, 70]]);
}

//! Geometry and augmentation.

use std::collections::HashSet;

use image::RgbImage;
use tch_feed::Phase;
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::pixels::{Augment, Filter, Geometry, Picture};
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::*;

/// `count` draws from one image, as `[count, 3, H, W]` bytes.
fn draws(image: &RgbImage, count: usize, change: impl FnOnce(ImageReader) -> ImageReader) -> Tensor {
    let folder = Folder::new();
    let set = ImageSet::from_files(vec![(folder.write("a.png", encode(image, "png")), 0); count]).unwrap();
    let whole = Geometry::stretch(image.width() as usize, image.height() as usize);
    first(change(ImageReader::new(set, Phase::Train, whole)).format(raw()).loader().batch_size(count)).images
}

/// How many of the draws equal each candidate. Every draw must equal one.
fn counts(draws: &Tensor, candidates: &[Tensor]) -> Vec<usize> {
    let chosen: Vec<_> = draws
        .unbind(0)
        .iter()
        .map(|draw| candidates.iter().position(|candidate| candidate == draw).unwrap())
        .collect();
    (0..candidates.len()).map(|candidate| chosen.iter().filter(|&&own| own == candidate).count()).collect()
}

#[test]
fn flips_turns_and_choices_come_equally_often() {
    let image = photo(9, 9, 1);
    let plain = || chw(&image);
    let cases = [
        (Augment::horizontal_flip(0.5), vec![plain(), plain().flip([2])]),
        (Augment::vertical_flip(0.5), vec![plain(), plain().flip([1])]),
        (Augment::quarter_turns(), (0..4).map(|turns| plain().rot90(turns, [1, 2])).collect()),
        (
            Augment::one_of([Augment::vertical_flip(1.0), Augment::brightness(0.0..=0.0)]),
            vec![plain().flip([1]), plain().zeros_like()],
        ),
    ];
    for (augment, candidates) in cases {
        let counts = counts(&draws(&image, 400, |reader| reader.augment(augment)), &candidates);
        assert!(counts.iter().all(|count| count.abs_diff(400 / candidates.len()) < 40), "{counts:?}");
    }
}

#[test]
fn pad_crop_reaches_every_window_of_the_padded_image() {
    let image = photo(6, 5, 2);
    let padded = chw(&image).constant_pad_nd([2; 4]);
    let windows: Vec<_> = (0..20).map(|i| padded.narrow(2, i % 5, 6).narrow(1, i / 5, 6)).collect();
    assert!(
        !counts(&draws(&image, 300, |reader| reader.geometry(Geometry::pad_crop(6, 2))), &windows)
            .contains(&0)
    );
}

#[test]
fn random_resized_crops_stay_within_their_area_and_ratio() {
    // Each pixel holds its own position, so a crop's corners tell its box.
    let image = RgbImage::from_fn(200, 150, |x, y| [x as u8, y as u8, 0].into());
    let crops = draws(&image, 300, |reader| {
        reader.geometry(Geometry::random_resized_crop(200)).filter(Filter::Nearest)
    });
    let sides = |channel| {
        ints(
            &(crops.select(1, channel).amax([1, 2], false) - crops.select(1, channel).amin([1, 2], false)
                + 1),
        )
    };
    let (areas, ratios): (Vec<_>, Vec<_>) = sides(0)
        .into_iter()
        .zip(sides(1))
        .map(|(w, h)| ((w * h) as f64 / 30_000.0, w as f64 / h as f64))
        .unzip();
    assert!(
        areas.iter().all(|area| (0.078..=1.0).contains(area))
            && ratios.iter().all(|ratio| (0.73..1.37).contains(ratio))
    );
    assert!(areas.iter().any(|&area| area < 0.1) && areas.iter().any(|&area| area > 0.85));
}

#[test]
fn erasing_paints_one_box_of_a_bounded_area() {
    let erased = draws(&RgbImage::new(50, 40), 100, |reader| reader.augment(Augment::erase(1.0, [1, 2, 3])));
    for image in erased.unbind(0) {
        let area = image.get(0).sum(Kind::Int64).int64_value(&[]);
        let [rows, columns] =
            [1, 0].map(|axis| image.get(0).amax([axis], false).sum(Kind::Int64).int64_value(&[]));
        assert!(area == rows * columns && (32..=700).contains(&area) && image.get(2) == image.get(0) * 3);
    }
}

#[test]
fn stain_jitter_varies_and_is_the_identity_at_zero() {
    let image = RgbImage::from_fn(8, 8, |x, y| [200 - 9 * x as u8, 90 + 5 * y as u8, 170].into());
    assert_eq!(draws(&image, 1, |reader| reader.augment(Augment::stain(0.0))).get(0), chw(&image));
    let jittered = draws(&image, 20, |reader| reader.augment(Augment::stain(0.05)));
    assert_eq!(jittered.unbind(0).iter().map(ints).collect::<HashSet<_>>().len(), 20);
    assert!(gap(&jittered, &chw(&image).expand_as(&jittered)) < 40.0);
}

#[test]
fn a_closure_changes_pixels_but_not_the_size() {
    let image = photo(7, 5, 3);
    let folder = Folder::photos(1, 1);
    let swap = Augment::custom(|picture, _| {
        picture.pixels_mut().iter_mut().for_each(|pixel| pixel.reverse());
        Ok(())
    });
    assert_eq!(draws(&image, 1, |reader| reader.augment(swap)).get(0), chw(&image).flip([0]));
    let shrink = Augment::custom(|picture, _| {
        *picture = Picture::from_fn(1, 1, |_, _| [0; 3]);
        Ok(())
    });
    refused(
        ImageReader::train(folder.set(), 8)
            .augment(shrink)
            .loader()
            .build()
            .unwrap()
            .epoch(0)
            .next()
            .unwrap(),
        &["00.jpg", "8 x 8", "1 x 1"],
    );
}

#[test]
#[ignore = "needs Python with Pillow and torchvision: scripts/test --reference"]
fn pillow_and_torchvision_agree_with_each_augmentation() {
    let folder = Folder::new();
    let image = photo(61, 47, 4);
    let mut cases = vec![
        ("ImageOps.mirror(image)".to_owned(), Augment::horizontal_flip(1.0), 0),
        ("ImageOps.flip(image)".into(), Augment::vertical_flip(1.0), 0),
    ];
    for f in [0.0, 0.35, 1.0, 1.6] {
        cases.push((format!("ImageEnhance.Brightness(image).enhance({f})"), Augment::brightness(f..=f), 0));
        cases.push((format!("ImageEnhance.Contrast(image).enhance({f})"), Augment::contrast(f..=f), 0));
        cases.push((format!("ImageEnhance.Color(image).enhance({f})"), Augment::saturation(f..=f), 0));
    }
    cases.extend([-0.5, -0.13, 0.0, 0.3].map(|f| {
        (format!("F.to_pil_image(F.adjust_hue(F.pil_to_tensor(image), {f}))"), Augment::hue(f..=f), 1)
    }));
    cases.extend(
        [-17.5, 33.0, 90.0, 180.0, 301.0].map(|f| (format!("image.rotate({f})"), Augment::rotate(f..=f), 0)),
    );
    folder.write("in.png", encode(&image, "png"));
    let mut script = "from PIL import Image, ImageEnhance, ImageOps\nimport torchvision.transforms.v2.functional as F\nimage = Image.open('in.png')".to_owned();
    script.extend(cases.iter().enumerate().map(|(i, case)| format!("\n{}.save('{i}.png')", case.0)));
    let python = std::env::var("TCH_FEED_PYTHON").unwrap_or("python3".into());
    assert!(
        std::process::Command::new(python)
            .args(["-c", &script])
            .current_dir(folder.root())
            .status()
            .unwrap()
            .success()
    );
    for (i, (call, augment, tolerance)) in cases.into_iter().enumerate() {
        let expected = chw(&image::open(folder.path(&format!("{i}.png"))).unwrap().to_rgb8());
        assert!(
            gap(&draws(&image, 1, |reader| reader.augment(augment)).get(0), &expected) <= tolerance.into(),
            "{call}"
        );
    }
}

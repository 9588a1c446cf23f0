//! Geometry and augmentation.

use std::collections::HashSet;

use image::RgbImage;

use tch_feed::images::ImageReader;
use tch_feed::pixels::{Affine, Augment, Filter, Geometry, Picture};
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::*;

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
        (
            Augment::sequence([Augment::vertical_flip(1.0), Augment::invert()]).with_probability(0.5),
            vec![plain(), plain().flip([1]).bitwise_not()],
        ),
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
fn erasing_with_noise_is_standard_normal_once_normalised() {
    let white = RgbImage::from_pixel(60, 60, [255; 3].into());
    let erased = draws(&white, 100, |reader| reader.augment(Augment::erase_with_noise(1.0)));
    let is_erased = erased.ne(255).any_dim(1, false);
    let red = (erased.select(1, 0).masked_select(&is_erased) / 255.0 - 0.485) / 0.229;
    assert!(red.mean(Kind::Float).double_value(&[]).abs() < 0.02);
    // Clipping at 2.1 deviations takes 3% off.
    assert!((red.std(false).double_value(&[]) - 0.972).abs() < 0.01);
    assert!((red.abs().lt(1.0).mean(Kind::Float).double_value(&[]) - 0.683).abs() < 0.015);
}

#[test]
fn what_follows_a_closure_inside_a_sequence_still_runs_in_order() {
    let image = photo(7, 5, 3);
    let halve = Augment::custom_color(|picture, _| {
        picture.pixels_mut().as_flattened_mut().iter_mut().for_each(|value| *value /= 2);
        Ok(())
    });
    let inner = Augment::sequence([Augment::invert(), halve, Augment::invert()]);
    let changed = draws(&image, 1, |reader| reader.augment(inner).augment(Augment::posterize(7)));
    assert_eq!(
        changed.get(0),
        chw(&image).bitwise_not().floor_divide_scalar(2).bitwise_not().bitwise_and(254)
    );
}

#[test]
fn every_policy_copes_with_the_smallest_images() {
    for (width, height) in [(1, 1), (2, 9), (9, 1), (3, 3)] {
        let all = [
            Augment::rand_augment(3, 30),
            Augment::trivial_augment_wide().with_filter(Filter::Bicubic),
            Augment::timm_rand_augment("rand-m30-mmax40-mstd101-p1-n3").unwrap(),
            Augment::simclr(),
            Augment::gaussian_blur(23, 0.1..=5.0),
            Augment::erase_with_noise(1.0),
        ];
        let changed = draws(&photo(width, height, 1), 200, |reader| reader.augmentations(all));
        assert_eq!(changed.size(), [200, 3, height as i64, width as i64]);
    }
}

#[test]
fn wrong_numbers_are_refused_with_their_limits() {
    let cases = [
        (Augment::rand_augment(2, 31), "at most 30"),
        (Augment::posterize(9), "0 to 8"),
        (Augment::gaussian_blur(4, 1.0..=2.0), "odd"),
        (Augment::gaussian_blur(5, 0.0..=2.0), "0.001"),
        (Augment::color_jitter(0.4, f64::NAN, 0.4, 0.1), "contrast"),
        (Augment::affine(Affine::new().scale(0.0..=1.0)), "0.01"),
        (Augment::grey().with_fill([1; 3]), "only a rotation"),
        (Augment::rotate(0.0..=9.0).with_filter(Filter::Lanczos), "bicubic"),
    ];
    let folder = Folder::photos(1, 1);
    for (augment, words) in cases {
        refused(
            ImageReader::train(folder.set(), 8).augment(Augment::sequence([augment])).loader().build(),
            &[words],
        );
    }
    for config in ["augmix-m5", "rand-m", "rand-w0", "rand-p2", "rand-n1.5"] {
        refused(Augment::timm_rand_augment(config), &[config]);
    }
}

#[test]
fn a_picture_converts_to_and_from_an_rgb_image() {
    use tch_feed::image::RgbImage;
    let picture = Picture::from_fn(3, 2, |x, y| [x as u8, y as u8, 7]);
    let image = RgbImage::from_fn(3, 2, |x, y| [x as u8, y as u8, 7].into());
    assert_eq!(RgbImage::from(picture.clone()), image);
    assert_eq!(Picture::from(image), picture);
    let with_spare_bytes = RgbImage::from_raw(1, 1, vec![1, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(Picture::from(with_spare_bytes).pixels(), [[1, 2, 3]]);
}

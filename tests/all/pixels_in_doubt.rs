//! Pixels with no settings: turned photos, damage out of a crop's sight, and images of many bits or bands.

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, Luma};
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::pixels::Geometry;
use tch_feed::tch::Tensor;
use tch_feed::{OnError, Phase};

use crate::fixtures::*;

fn set_of(files: Vec<Vec<u8>>) -> ImageSet {
    ImageSet::from_bytes(vec![0; files.len()], move |id| Ok(files[id].clone())).unwrap()
}

fn whole(set: ImageSet, (width, height): (usize, usize)) -> ImageReader {
    ImageReader::new(set, Phase::Eval, Geometry::stretch(width, height)).format(raw())
}

fn pixels(reader: ImageReader) -> tch_feed::Result<Tensor> {
    Ok(reader.loader().build()?.epoch(0).next().unwrap()?.images)
}

#[test]
fn every_crop_of_a_turned_jpeg_is_that_of_its_upright_picture() {
    for (tag, variant) in (1..=8).flat_map(|tag| [(tag, 0), (tag, 2)]) {
        let stored = jpeg(&photo(150, 90, 3), variant);
        let as_stored = pixels(whole(set_of(vec![stored.clone()]), (150, 90))).unwrap();
        let bytes = Vec::try_from(as_stored.get(0).permute([1, 2, 0]).reshape([-1])).unwrap();
        let mut upright = DynamicImage::from(image::RgbImage::from_raw(150, 90, bytes).unwrap());
        upright.apply_orientation(Orientation::from_exif(tag).unwrap());

        let tagged = with_orientation(&stored, tag);
        let crops = |file| pixels(ImageReader::train(set_of(vec![file; 12]), 32).format(raw())).unwrap();
        assert_eq!(crops(tagged.clone()), crops(encode(&upright.into(), "png")), "{tag} {variant}");
        assert_eq!(
            pixels(whole(set_of(vec![tagged]), (150, 90)).exif_orientation(false)).unwrap(),
            as_stored
        );
    }
}

#[test]
#[cfg(feature = "turbojpeg")]
fn a_jpeg_with_bytes_cut_out_is_bad_under_every_crop_and_in_every_epoch() {
    let sound = jpeg(&photo(400, 400, 1), 0);
    let cut = [&sound[..sound.len() / 2], &sound[sound.len() * 3 / 5..]].concat();
    let files = [vec![cut; 30], vec![sound; 2]].concat();
    let loader = ImageReader::train(set_of(files), 16)
        .loader()
        .batch_size(32)
        .on_error(OnError::Skip)
        .build()
        .unwrap();
    for number in 0..3 {
        let mut ids: Vec<_> = epoch(&loader, number).iter().flat_map(|batch| ints(&batch.ids)).collect();
        ids.sort();
        ids.dedup();
        assert_eq!(ids, [30, 31]);
    }
}

/// A PNG of 16 bits whose four pixels rise evenly to this value.
fn ramp(white: u16) -> Vec<u8> {
    let image = ImageBuffer::from_fn(4, 1, |x, _| Luma([white / 3 * x as u16]));
    let mut file = std::io::Cursor::new(Vec::new());
    image.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

#[test]
#[cfg(feature = "turbojpeg")]
fn downscaling_moves_no_turned_photo_whose_sides_are_not_whole_blocks() {
    // Steep ramps across and down, on which a shift of a pixel shows.
    let zigzag = |at: u32| (at * 2 % 400).abs_diff(200) as u8;
    let file = jpeg(&ImageBuffer::from_fn(401, 329, |x, y| image::Rgb([zigzag(x), zigzag(y), 0])), 1);
    for tag in 1..=8 {
        let reader = whole(set_of(vec![with_orientation(&file, tag)]), (40, 40));
        let [exact, shrunk] =
            [false, true].map(|shrinks| pixels(reader.clone().dct_downscale(shrinks)).unwrap());
        let differences = ints(&exact).into_iter().zip(ints(&shrunk)).map(|(a, b)| a.abs_diff(b));
        let mean = differences.sum::<u64>() as f64 / exact.numel() as f64;
        assert!(mean < 1.5, "orientation {tag}: {mean}");
    }
}

#[test]
fn twelve_bits_in_sixteen_need_a_range_even_where_errors_are_skipped() {
    let mut hot = std::io::Cursor::new(Vec::new());
    let image = ImageBuffer::from_fn(4, 1, |x, _| Luma([[0u16, 1365, 4095, 65535][x as usize]]));
    image.write_to(&mut hot, image::ImageFormat::Png).unwrap();
    refused(pixels(whole(set_of(vec![hot.into_inner()]), (4, 1))), &["nearly black"]);

    // One stray image of 16 bits does not speak for the others.
    let set = set_of([vec![ramp(4095); 7], vec![ramp(65535)]].concat());
    let skipping = whole(set.clone(), (4, 1)).loader().on_error(OnError::Skip).build().unwrap();
    refused(skipping.epoch(0).next().unwrap(), &["nearly black", "with_value_range"]);
    assert_eq!(
        ints(&pixels(whole(set.with_value_range(0.0..=4095.0), (4, 1))).unwrap())[..4],
        [0, 85, 170, 255]
    );
}

#[test]
fn a_dark_image_among_bright_ones_is_just_dark_in_any_order_and_on_any_threads() {
    for (dark, threads) in [(0, 1), (0, 3), (5, 1), (5, 3)] {
        let mut files = vec![ramp(65535); 6];
        files[dark] = ramp(771);
        let batch = first(whole(set_of(files), (4, 1)).loader().threads(threads));
        assert_eq!(ints(&batch.images.get(dark as i64))[..4], [0, 1, 2, 3]);
    }
}

/// An uncompressed TIFF of one pixel with these samples of 8 bits, and these further tags.
fn one_pixel(samples: &[u8], photometric: u16, more: &[(u16, u16)]) -> Vec<u8> {
    let count = samples.len() as u16;
    let mut tags = vec![
        (256, 1),
        (257, 1),
        (258, 8),
        (262, photometric),
        (273, 8),
        (277, count),
        (278, 1),
        (279, count),
    ];
    tags.extend(more);
    tags.sort();
    let mut file = [b"II*\0\x10\0\0\0", samples].concat();
    file.resize(16, 0);
    file.extend((tags.len() as u16).to_le_bytes());
    file.extend(
        tags.into_iter().flat_map(|(tag, value)| [tag, 3, 1, 0, value, 0]).flat_map(u16::to_le_bytes),
    );
    file.extend([0; 4]);
    file
}

#[test]
#[cfg(not(feature = "rare-tiffs"))]
fn a_tiff_that_needs_the_missing_feature_is_never_skipped() {
    let load = |file| {
        let reader = whole(set_of(vec![file, encode(&photo(1, 1, 0), "tiff")]), (1, 1));
        reader.loader().on_error(OnError::Skip).build()?.epoch(0).next().unwrap()
    };
    let grey_with_alpha = one_pixel(&[10, 20], 1, &[(338, 2)]);
    let premultiplied = one_pixel(&[10, 20, 30, 51], 2, &[(338, 1)]);
    for file in [grey_with_alpha, premultiplied, planar_tile()] {
        refused(load(file), &["feature rare-tiffs"]);
    }
    // The feature would not read CIELAB either, so that is a bad sample as in every build.
    assert_eq!(ints(&load(one_pixel(&[200, 0, 0], 8, &[])).unwrap().ids), [1]);
}

/// One pixel of grey 10, whose red, green and blue each have a tile of 16 x 16.
fn planar_tile() -> Vec<u8> {
    // Each is a tag of 16-bit numbers, their count, and the one number or where they are.
    let tags: [[u16; 3]; 10] = [
        [256, 1, 1],
        [257, 1, 1],
        [258, 1, 8],
        [262, 1, 2],
        [277, 1, 3],
        [284, 1, 2],
        [322, 1, 16],
        [323, 1, 16],
        [324, 3, 8],
        [325, 3, 14],
    ];
    let mut file = b"II*\0\x14\x01\0\0".to_vec();
    file.extend([20, 20, 20, 256, 256, 256].into_iter().flat_map(u16::to_le_bytes));
    file.extend([10; 256]);
    file.extend((tags.len() as u16).to_le_bytes());
    file.extend(
        tags.into_iter()
            .flat_map(|[tag, count, value]| [tag, 3, count, 0, value, 0])
            .flat_map(u16::to_le_bytes),
    );
    file.extend([0; 4]);
    file
}

#[test]
#[cfg(feature = "rare-tiffs")]
fn a_tiff_loses_no_band_and_shows_no_other_colour_in_silence() {
    const EXTRA_SAMPLES: u16 = 338;
    let reader = |file| whole(set_of(vec![file]), (1, 1));
    let infrared = one_pixel(&[10, 20, 30, 40], 2, &[(EXTRA_SAMPLES, 0)]);
    refused(pixels(reader(infrared.clone())), &["4 bands", "drop_bands"]);
    assert_eq!(ints(&pixels(reader(infrared).drop_bands(true)).unwrap()), [10, 20, 30]);
    let premultiplied = one_pixel(&[10, 20, 30, 51], 2, &[(EXTRA_SAMPLES, 1)]);
    assert_eq!(ints(&pixels(reader(premultiplied)).unwrap()), [50, 100, 150]);
    assert_eq!(ints(&pixels(reader(planar_tile())).unwrap()), [10, 10, 10]);
    refused(pixels(reader(one_pixel(&[200, 0, 0], 8, &[]))), &["CIELAB"]);
    refused(pixels(reader(one_pixel(&[0], 0, &[(259, 2)]))), &["fax"]);
}

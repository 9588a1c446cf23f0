//! Law 1 over unusual and damaged JPEG files: only the data and the settings decide a batch.

use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::pixels::Geometry;
use tch_feed::{LoaderBuilder, OnError, Phase, Rng};

use crate::fixtures::*;

const PROGRESSIVE: usize = 5;
const END: [u8; 2] = [0xFF, 0xD9];

fn scan_starts(file: &[u8]) -> Vec<usize> {
    (0..file.len()).filter(|&at| file[at..].starts_with(&[0xFF, 0xDA])).collect()
}

/// A valid progressive file without its last scans, so that the decoder has to guess some bits.
fn without_last_scans(file: &[u8], scans: usize) -> Vec<u8> {
    let starts = scan_starts(file);
    [&file[..starts[starts.len() - scans]], &END].concat()
}

fn sound_or_damaged(rng: &mut Rng) -> Vec<u8> {
    let variant = rng.below(10);
    let mut file = jpeg(&photo(40 + rng.below(120), 40 + rng.below(120), rng.bits()), variant);
    let data = scan_starts(&file)[0] + 14;
    let at = data + rng.below(file.len() - data - 2);
    let end = (at + 1 + rng.below(200)).min(file.len() - 2);
    match rng.below(7) {
        0 => file[at..end].fill(0),
        1 => file[at] ^= 1 << rng.below(8),
        2 => drop(file.drain(at..end)),
        3 => file = [&file[..at], &END].concat(),
        4 if variant >= PROGRESSIVE => file = without_last_scans(&file, 1 + rng.below(5)),
        _ => {}
    }
    file
}

fn set_of(files: Vec<Vec<u8>>) -> ImageSet {
    ImageSet::from_bytes(vec![0; files.len()], move |id| Ok(files[id].clone())).unwrap()
}

/// The ids and pixels of three epochs, and what was skipped.
fn outcome(
    builder: LoaderBuilder<tch_feed::images::ImageBatch>,
) -> (Vec<Vec<i64>>, Vec<tch_feed::Skip>, u64) {
    let loader = builder.batch_size(7).on_error(OnError::Skip).build().unwrap();
    let batches = (0..3).flat_map(|number| epoch(&loader, number));
    let values = batches.flat_map(|batch| [ints(&batch.ids), ints(&batch.images)]).collect();
    (values, loader.stats().skips, loader.stats().skipped)
}

#[test]
fn any_threads_prefetch_fetching_and_cache_give_the_same_batches_and_skips() {
    let mut rng = Rng::new(12);
    let mut skipped = 0;
    for case in 0..12 {
        let set = set_of((0..40).map(|_| sound_or_damaged(&mut rng)).collect());
        let geometry =
            [Geometry::random_resized_crop(12), Geometry::pad_crop(24, 2), Geometry::center_crop(8, 30)];
        let reader = ImageReader::new(set, [Phase::Train, Phase::Eval][case % 2], geometry[case % 3].clone())
            .dct_downscale(case >= 6)
            .format(raw());
        let expected = outcome(reader.clone().loader().threads(1).fetch_bytes(0));
        skipped += expected.2;
        for cache in [0, 20_000, 300_000, 1 << 30] {
            let builder = reader.clone().loader().cache_bytes(cache).threads(1 + rng.below(8));
            let builder = builder.prefetch(1 + rng.below(5)).fetch_bytes([1, 1 << 20][rng.below(2)]);
            assert!(outcome(builder) == expected, "case {case} with a cache of {cache}");
        }
    }
    assert!(skipped > 100, "{skipped}");
}

#[test]
fn a_progressive_file_that_stops_short_crops_as_it_decodes_whole() {
    let whole = jpeg(&photo(150, 120, 1), PROGRESSIVE);
    let set = set_of((1..10).map(|scans| without_last_scans(&whole, scans)).collect());
    let reader = ImageReader::train(set, 32).format(raw());
    let cropped = outcome(reader.clone().loader());
    assert_eq!(cropped.2, 0);
    assert!(cropped == outcome(reader.loader().cache_bytes(1 << 30)));
}

#[test]
fn a_harmless_warning_does_not_hide_the_damage_after_it() {
    let sound = jpeg(&photo(64, 64, 1), PROGRESSIVE);
    let second_scan = scan_starts(&sound)[1];
    let junk_between_scans = [&sound[..second_scan], &[1; 20], &sound[second_scan..]].concat();
    let mut unknown_jfif_version = jpeg(&photo(64, 64, 1), 0);
    unknown_jfif_version[11] = 9;
    for odd in [junk_between_scans, unknown_jfif_version] {
        let cut = [&odd[..odd.len() - 100], &END].concat();
        let reader = ImageReader::new(set_of(vec![odd, cut]), Phase::Eval, Geometry::stretch(8, 8));
        let loader = reader.loader().batch_size(1).build().unwrap();
        let mut batches = loader.epoch(0);
        batches.next().unwrap().unwrap();
        refused(batches.next().unwrap(), &["premature end of data segment"]);
    }
}

#[test]
fn the_own_decoder_can_be_turned_off_and_changes_no_pixel() {
    let reader = ImageReader::train(set_of((0..20).map(|i| jpeg(&photo(90, 70, i as u64), i)).collect()), 24)
        .format(raw());
    assert!(outcome(reader.clone().loader()) == outcome(reader.own_jpeg_decoder(false).loader()));
}

#[test]
fn a_small_file_that_claims_many_pixels_is_refused_at_its_header() {
    let mut file = jpeg(&photo(64, 64, 1), PROGRESSIVE);
    let frame = (0..file.len()).find(|&at| file[at..].starts_with(&[0xFF, 0xC2])).unwrap();
    file[frame + 5..][..4].copy_from_slice(&[11_500u16.to_be_bytes(); 2].concat());
    let loader = ImageReader::eval(set_of(vec![file]), 8).loader().build().unwrap();
    refused(loader.epoch(0).next().unwrap(), &["11500 x 11500", "cannot hold"]);
}

//! Several views of a sample, repeated augmentation, and progressive resizing.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::pixels::{Augment, Filter, Geometry, Layout, Picture, Views};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Phase, Position, Shard};

use crate::fixtures::*;

#[test]
fn each_view_is_what_a_reader_of_its_own_would_give_from_one_read() {
    let folder = Folder::photos(2, 6);
    let files = folder.set();
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let counted = ImageSet::from_bytes([0; 12], move |index| {
        counter.fetch_add(1, Relaxed);
        Ok(std::fs::read(files.path(index))?)
    });
    let geometries = [Geometry::center_crop(8, 40), Geometry::stretch(12, 7)];
    let reader = |set, geometry: &Geometry| {
        ImageReader::new(set, Phase::Eval, geometry.clone())
            .augment(Augment::posterize(5))
            .format(raw().layout(Layout::ChannelsLast))
    };
    let groups = geometries.clone().map(|geometry| Views::new(2, geometry).augment_one(1, Augment::invert()));
    let batch = first(reader(counted.unwrap(), &geometries[0]).views(groups).loader());
    assert_eq!(reads.load(Relaxed), 12);
    for (views, geometry) in batch.views.iter().zip(&geometries) {
        let alone = first(reader(folder.set(), geometry).loader()).images;
        assert_eq!(*views, Tensor::stack(&[alone.copy(), alone.bitwise_not()], 1));
    }
    assert_eq!(batch.images, batch.views[0].select(1, 0));
    assert_eq!(batch.preview().unwrap().width(), 2 + 4 * (12 + 2));
}

#[test]
fn decoding_only_the_union_gives_the_pixels_of_a_cached_whole() {
    let folder = Folder::photos(2, 10);
    for shrinks in [false, cfg!(feature = "turbojpeg")] {
        let reader = ImageReader::train(folder.set(), 9).views(Views::dino(9, 3, 5)).dct_downscale(shrinks);
        let [plain, cached] =
            [0, 1 << 30].map(|bytes| reader.clone().loader().cache_bytes(bytes).build().unwrap());
        for number in 0..4 {
            assert_eq!(epoch(&plain, number)[0].views, epoch(&cached, number)[0].views);
        }
        assert!(cached.stats().cache_hits > 0);
    }
}

#[test]
fn views_are_drawn_apart_and_within_their_groups_areas() {
    // Each pixel holds its own position, so a crop's corners tell its box.
    let set =
        ImageSet::from_pixels([-1; 200], |_| Ok(Picture::from_fn(100, 100, |x, y| [x as u8, y as u8, 0])));
    let areas = [0.4..=1.0, 0.05..=0.4];
    let groups =
        areas.clone().map(|area| Views::new(2, Geometry::random_resized_crop_with(100, area, 1.0..=1.0)));
    let reader = ImageReader::train(set.unwrap(), 8).views(groups).filter(Filter::Nearest).format(raw());
    for (views, area) in first(reader.loader().batch_size(200)).views.iter().zip(areas) {
        let red = views.select(2, 0).to_kind(Kind::Double);
        let shares = ((red.amax([2, 3], false) - red.amin([2, 3], false) + 1.0) / 100.0).square();
        assert!(
            shares.min().double_value(&[]) > area.start() - 0.02
                && shares.max().double_value(&[]) < area.end() + 0.02
        );
        assert!(shares.tr().corrcoef().double_value(&[0, 1]).abs() < 0.2);
    }
}

#[test]
fn views_that_cannot_be_made_are_refused() {
    let folder = Folder::photos(2, 2);
    let reader = |views| ImageReader::train(folder.set(), 8).views([views]);
    let pair = Views::new(2, Geometry::stretch(8, 6));
    refused(reader(Views::new(0, Geometry::stretch(8, 8))).loader().build(), &["0 views"]);
    refused(reader(pair.clone().augment_one(2, Augment::grey())).loader().build(), &["grey", "last of 2"]);
    refused(reader(pair.clone()).augment(Augment::quarter_turns()).loader().build(), &["8 x 6"]);
    refused(first(reader(pair).loader()).mixup(1.0, &mut tch_feed::Rng::new(0)), &["views"]);
}

#[test]
fn repeats_give_a_third_of_the_samples_three_times_over_any_ranks() {
    let folder = Folder::photos(3, 8);
    let builder = || ImageReader::train(folder.set(), 8).loader().batch_size(24);
    let plain = ints(&first(builder()).ids);
    let repeated = first(builder().repeats(3));
    assert_eq!(ints(&repeated.ids), plain[..8].iter().flat_map(|&id| [id; 3]).collect::<Vec<_>>());
    assert_eq!(
        repeated.images.unbind(0).iter().map(|image| ints(&(image * 100))).collect::<HashSet<_>>().len(),
        24
    );
    let second_rank = first(builder().repeats(3).shard(Shard::new(1, 2).unwrap()));
    assert_eq!(second_rank.images, repeated.images.slice(0, 1, None, 2));

    refused(
        builder().repeats(3).build().unwrap().resume(&builder().build().unwrap().position()),
        &["repeats"],
    );
    refused(ImageReader::eval(folder.set(), 8).loader().repeats(3).build(), &["training"]);
}

#[test]
fn a_position_at_an_epochs_end_resumes_under_another_size() {
    let folder = Folder::photos(2, 4);
    let plain = |size| ImageReader::train(folder.set(), size);
    let with_views = |size| plain(size).views(Views::simclr(size));
    for reader in [&plain as &dyn Fn(usize) -> ImageReader, &with_views] {
        let build = |reader: ImageReader| reader.loader().batch_size(4).build().unwrap();
        let small = build(reader(8));
        let positions: Vec<_> = small.epoch(0).map(|_| small.position()).collect();
        let saved = Position::from_json(&positions[1].to_json()).unwrap();
        assert_eq!(saved, positions[1]);

        let large = build(reader(40));
        refused(large.resume(&positions[0]), &["only at an epoch's end"]);
        assert_eq!(large.resume(&saved).unwrap(), 1);
        assert_eq!(joined(&epoch(&large, 1)), joined(&epoch(&build(reader(40)), 1)));
        refused(build(reader(40).filter(Filter::Bicubic)).resume(&saved), &["geometry"]);
    }
}

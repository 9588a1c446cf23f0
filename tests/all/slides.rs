//! Reading patches: the direct path beside OpenSlide, the pool, and bad tiles.

use openslide_rs::{Address, OpenSlide, Region, Size};
use tch_feed::pixels::{Augment, Layout};
use tch_feed::slides::{Patch, PatchSet, Slide, SlideReader};
use tch_feed::tch::Tensor;
use tch_feed::{OnError, Rng};

use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;
use crate::resume::resumes_exactly;

/// The plain version: OpenSlide's premultiplied pixels over white, as RGB bytes.
fn openslide(handle: &OpenSlide, patch: Patch, size: u32) -> Option<Vec<u8>> {
    let address = Address { x: patch.x as u32, y: patch.y as u32 };
    let level = patch.level.unwrap_or(0) as u32;
    let pixels = handle.read_region(&Region { address, level, size: Size { w: size, h: size } }).ok()?;
    Some(pixels.chunks(4).flat_map(|p| [p[2], p[1], p[0]].map(|value| value + (255 - p[3]))).collect())
}

fn hwc(set: &PatchSet, size: usize) -> SlideReader {
    SlideReader::eval(set.clone(), size).format(raw().layout(Layout::Hwc))
}

fn grid(step: usize, offset: usize) -> impl Iterator<Item = Patch> {
    (offset..384)
        .step_by(step)
        .flat_map(move |y| (offset..512).step_by(step).map(move |x| Patch::new(0, x, y)))
}

#[test]
fn the_direct_path_equals_openslide_byte_for_byte() {
    let folder = Folder::new();
    let mut rng = Rng::new(1);
    for case in 0..24 {
        let aperio = case % 2 == 0;
        let pyramid = Pyramid {
            size: if case % 4 < 2 {
                (400, 312)
            } else {
                (301 + rng.below(99) as u32, 203 + rng.below(99) as u32)
            },
            tile: [(64, 64), (48, 80), (16, 32), (240, 240)][rng.below(4)],
            levels: 3,
            aperio,
            big: rng.chance(0.5),
            variant: case % 3,
            shared_tables: rng.chance(0.5),
            missing: if aperio && case % 8 < 4 { vec![1] } else { vec![] },
            ..Pyramid::default()
        };
        let path = folder.write("slide.tif", pyramid.bytes());
        let size = [1, 7, 48, 64, 100][case % 5];
        let mut patches: Vec<_> = grid(size.max(32), 0).take(30).collect();
        for _ in 0..150 {
            let unit = [1, 4, 16][rng.below(3)];
            patches.push(
                Patch::new(0, rng.below(420 / unit) * unit, rng.below(330 / unit) * unit).level(rng.below(3)),
            );
        }
        let set = PatchSet::new([&path], patches.clone()).unwrap();
        let handle = OpenSlide::new(&path).unwrap();
        let expected: Vec<u8> =
            patches.iter().flat_map(|&patch| openslide(&handle, patch, size as u32).unwrap()).collect();
        for (direct, budget, threads) in [(true, 0, 1), (true, 100_000, 3), (true, 1 << 30, 2), (false, 0, 2)]
        {
            let loader = hwc(&set, size)
                .direct(direct)
                .allow_outside(true)
                .loader()
                .batch_size(200)
                .cache_bytes(budget)
                .threads(threads)
                .build()
                .unwrap();
            for number in 0..2 {
                assert!(
                    epoch(&loader, number)[0].images.view([-1]) == Tensor::from_slice(&expected),
                    "{pyramid:?} {direct} {budget}"
                );
            }
            let served = &loader.stats().slides[0];
            assert!(if direct { served.direct > 40 } else { served.direct == 0 }, "{served:?} {pyramid:?}");
            assert!(
                !direct || !pyramid.missing.is_empty() || served.openslide == 0,
                "{served:?} {pyramid:?}"
            );
        }
    }
}

#[test]
fn interpolation_equals_openslides_at_any_fraction_of_a_pixel() {
    let folder = Folder::new();
    // Its downsamples are a little over 2 and 4, so some corners are within a 256th of a pixel.
    let pyramid = Pyramid { size: (2051, 1027), tile: (16, 16), levels: 3, ..Pyramid::default() };
    let path = folder.write("slide.svs", pyramid.bytes());
    let mut rng = Rng::new(5);
    let near_the_origin = (0..144).map(|i| Patch::new(0, i % 12, i / 12).level(1 + i % 2));
    let anywhere: Vec<_> =
        (0..2000).map(|i| Patch::new(0, rng.below(2080), rng.below(1050)).level(1 + i % 2)).collect();
    let set = PatchSet::new([&path], near_the_origin.chain(anywhere)).unwrap();
    let loader = hwc(&set, 24).allow_outside(true).loader().batch_size(set.len()).build().unwrap();
    let images = epoch(&loader, 0).remove(0).images;
    let handle = OpenSlide::new(&path).unwrap();
    for (id, patch) in set.patches().enumerate() {
        assert!(
            images.get(id as i64).view([-1]) == Tensor::from_slice(&openslide(&handle, patch, 24).unwrap()),
            "{patch:?}"
        );
    }
    assert_eq!(loader.stats().slides[0].openslide, 0);
}

#[test]
fn a_corrupt_tile_fails_exactly_the_patches_that_touch_it() {
    let folder = Folder::new();
    // Tile 10 covers x from 128 to 192 and y from 64 to 128, and only its last rows are damaged.
    let path = folder.write("slide.svs", Pyramid { corrupt: vec![10], ..Pyramid::default() }.bytes());
    let set = PatchSet::new([&path], grid(40, 3)).unwrap();
    let touching: Vec<_> =
        set.patches().map(|p| p.x < 192 && p.x + 24 > 128 && p.y < 128 && p.y + 24 > 64).collect();
    for (direct, threads, budget) in
        [(true, 1, 0), (true, 5, 1 << 30), (false, 1, 1 << 30), (false, 5, 1 << 30)]
    {
        let loader = hwc(&set, 24)
            .direct(direct)
            .loader()
            .batch_size(1)
            .threads(threads)
            .cache_bytes(budget)
            .build()
            .unwrap();
        (0..2).for_each(|number| {
            assert_eq!(loader.epoch(number).map(|batch| batch.is_err()).collect::<Vec<_>>(), touching)
        });
        refused(loader.epoch(0).find(Result::is_err).unwrap(), &["slide.svs", "(123, 43)"]);
    }
    let loader = hwc(&set, 24).loader().batch_size(500).on_error(OnError::Skip).build().unwrap();
    assert_eq!(epoch(&loader, 0)[0].ids.numel(), touching.iter().filter(|&&touches| !touches).count());
}

#[test]
fn a_grid_off_the_lattice_decodes_each_tile_once() {
    let folder = Folder::new();
    let set = PatchSet::new([folder.write("slide.svs", Pyramid::default().bytes())], grid(64, 20)).unwrap();
    let loader = hwc(&set, 64).loader().threads(1).cache_bytes(20 * 64 * 64 * 4).build().unwrap();
    assert_eq!((epoch(&loader, 0).len(), loader.stats().cache_misses), (2, 48));
    assert!(loader.stats().cache_bytes <= 20 * 64 * 64 * 4);
}

#[test]
fn what_was_not_scanned_has_the_background_colour() {
    let folder = Folder::new();
    let path = folder.write("slide.svs", Pyramid { missing: vec![0], ..Pyramid::default() }.bytes());
    let set = PatchSet::new([&path], [Patch::new(0, 0, 0), Patch::new(0, 511, 383)]).unwrap();
    let images = first(hwc(&set, 2).background([1, 2, 3]).loader()).images;
    assert_eq!(
        (ints(&images.get(0)), ints(&images.get(1).get(1))),
        ([1, 2, 3].repeat(4), [1, 2, 3].repeat(2))
    );
    assert_eq!(Slide::open(&path).unwrap().read(0, 0, 0, 2).unwrap().pixels(), [[255; 3]; 4]);
}

#[test]
fn mpp_picks_the_best_level_with_tolerance_and_then_resizes() {
    let folder = Folder::new();
    let path = folder.write("slide.svs", Pyramid { size: (513, 385), ..Pyramid::default() }.bytes());
    let slide = Slide::open(&path).unwrap();
    assert!(slide.levels()[1].downsample > 2.0 && slide.mpp() == Some(0.5));
    let set = PatchSet::new([&path], [Patch::new(0, 40, 20)]).unwrap();
    let resized = first(hwc(&set, 48).resize(32).loader()).images;
    assert_eq!(first(hwc(&set, 32).mpp(0.75).loader()).images, resized);
    assert_eq!(first(hwc(&set.clone().with_mpp(0, 2.0).unwrap(), 32).mpp(3.0).loader()).images, resized);
    assert_eq!(
        first(hwc(&set, 32).mpp(1.0).loader()).images.view([-1]),
        Tensor::from_slice(slide.read(40, 20, 1, 32).unwrap().pixels().as_flattened())
    );
    let snapped = first(hwc(&set, 8).level(1).snap_to_level(true).loader()).images;
    assert_eq!(
        snapped.view([-1]),
        Tensor::from_slice(slide.read(0, 0, 1, 32).unwrap().pixels().as_flattened())
            .view([32, 32, 3])
            .narrow(0, 10, 8)
            .narrow(1, 20, 8)
            .reshape([-1])
    );
}

#[test]
fn mistakes_are_reported_before_the_first_batch_with_their_row() {
    let folder = Folder::new();
    folder.write("a.svs", Pyramid::default().bytes());
    folder.write("bare.svs", Pyramid { mpp: None, ..Pyramid::default() }.bytes());
    folder.write("absurd.svs", Pyramid { mpp: Some(352.8), ..Pyramid::default() }.bytes());
    folder.write("text.svs", "no slide");
    let reader = |row: &str| {
        PatchSet::table(folder.write("t.csv", format!("slide,x,y,level,size\na.svs,0,0,0,8\n\n{row}\n")))
            .map(|set| hwc(&set, 8))
    };
    let cases: [(&str, &[&str]); 7] = [
        ("gone.svs,0,0,0,8", &["gone.svs", "No such file"]),
        ("text.svs,0,0,0,8", &["text.svs", "cannot open", "no format"]),
        ("a.svs,0,0,2,8", &["a.svs", "no level 2", "0 to 1"]),
        ("a.svs,0,0,0,9", &["[9, 9]", "[8, 8]"]),
        ("a.svs,0,0,0,100000", &["100000", "8192"]),
        ("a.svs,-4,0,0,8", &["the x is \"-4\""]),
        ("a.svs,1.5,0,0,8", &["whole"]),
    ];
    for (row, words) in cases {
        refused(
            reader(row).and_then(|reader| reader.loader().build()),
            &[&["t.csv: line 4"], words].concat(),
        );
    }
    refused(reader("bare.svs,0,0,0,8").unwrap().mpp(1.0).loader().build(), &["line 4", "bare.svs", "mpp"]);
    refused(reader("absurd.svs,0,0,0,8").unwrap().mpp(1.0).loader().build(), &["line 4", "352.8"]);
}

#[test]
fn batches_carry_coordinates_slides_and_labels_and_resume() {
    let folder = Folder::new();
    let slides = ["a.svs", "b.svs"].map(|name| folder.write(name, Pyramid::default().bytes()));
    let set = PatchSet::new(&slides, (0..7).map(|i| Patch::new(1 - i % 2, 10 * i, i))).unwrap();
    let valued = set.clone().with_values((0..14).map(|value| value as f32).collect(), &[2]).unwrap();
    let batch = first(SlideReader::eval(valued.subset(&[2, 5]).unwrap(), 4).loader());
    assert_eq!(
        [&batch.coords, &batch.slides, &batch.labels].map(ints),
        [vec![20, 2, 50, 5], vec![1, 0], vec![4, 5, 10, 11]]
    );
    refused(set.clone().with_labels([1, 2]), &["7 samples, but 2 rows of labels"]);
    refused(set.clone().with_values(vec![0.0; 7], &[2]), &["7 values", "14"]);
    let train = || SlideReader::train(set.clone(), 16).augment(Augment::stain(0.1)).loader().batch_size(3);
    assert_eq!(train().build().unwrap().steps(), Some(2));
    resumes_exactly(train, |batch| batch.images);
}

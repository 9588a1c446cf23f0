//! Seeded damage to every kind of file that we parse. Any outcome is fine but a panic or a hang.

use std::path::Path;

use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::provider::Libsvm;
use tch_feed::{ErrorKind, LoaderBuilder, Position, Rng};

use crate::fixtures::*;

/// `TCH_FEED_MUTATIONS` sets a longer or shorter run.
fn mutate(original: &[u8], usual_rounds: usize, read: impl Fn(&Path) -> tch_feed::Result<()>) {
    let rounds = std::env::var("TCH_FEED_MUTATIONS").map_or(usual_rounds, |rounds| rounds.parse().unwrap());
    let folder = Folder::new();
    let mut rng = Rng::new(original.len() as u64);
    let mut refusals = 0;
    read(&folder.write("file", original)).unwrap();
    for round in 0..rounds {
        let mut bytes = original.to_vec();
        for _ in 0..1 + rng.below(4) {
            // Headers and directories are at the two ends of a file.
            let near = rng.below(bytes.len().min(400));
            let at = [near, bytes.len() - 1 - near, rng.below(bytes.len())][rng.below(3)];
            let awkward: [&[u8]; 8] =
                [b"\xFF\xFF", b"\0\0\0\0", b"\"", b"\n", b",", b"99999999999999999999", b"-", b"\xFF\xD9"];
            match rng.below(8) {
                0 => bytes.truncate(at + 1),
                1 | 2 => drop(bytes.splice(at..at, awkward[rng.below(8)].iter().copied())),
                3 => bytes[at..].iter_mut().zip(awkward[rng.below(8)]).for_each(|(to, from)| *to = *from),
                _ => bytes[at] ^= 1 << rng.below(8),
            }
        }
        if let Err(error) = read(&folder.write("file", bytes)) {
            assert_ne!(error.kind(), ErrorKind::Panic, "round {round}: {error}");
            refusals += 1;
        }
    }
    assert!(refusals > 0);
}

fn drain<B: 'static>(builder: LoaderBuilder<B>) -> tch_feed::Result<()> {
    let loader = builder.threads(1).max_batch_bytes(1 << 20).build()?;
    (0..2).flat_map(|number| loader.epoch(number)).try_for_each(|batch| batch.map(drop))
}

#[test]
fn images_survive_mutation() {
    let image = photo(50, 40, 1);
    for original in [jpeg(&image, 0), jpeg(&image, 7), encode(&image, "png")] {
        mutate(&original, 400, |path| {
            let reader = ImageReader::train(ImageSet::from_files([(path, 0)])?, 9)
                .max_pixels(1 << 20)
                .exif_orientation(true);
            drain(reader.dct_downscale(cfg!(feature = "turbojpeg")).loader())
        });
    }
}

#[test]
fn text_survives_mutation() {
    let images = Folder::pictures("c.png");
    let list = |path: &Path| ImageSet::list_in(path, images.root()).map(drop);
    mutate(b"title\r\n,path,label\r\n0,\"a b.jpg\",1.0\r\n1,c.png,2\r\n", 1500, list);
    mutate(b"a b.jpg cat\nc.png dog\n", 1500, list);
    mutate(b"+1 qid:3 1:0.5 7:-2e3 # x\r\n-1 2:1\n", 600, |path| {
        drain(Libsvm::new([path]).train()?.loader())
    });
    let loader = tch_feed::dataset::DatasetReader::train(numbers(9)).loader().build().unwrap();
    mutate(
        loader
            .position()
            .to_json()
            .replace("\"delivered\": 0", "\"delivered\": 1844674407370955161")
            .as_bytes(),
        500,
        |path| {
            loader.resume(&Position::load(path)?)?;
            loader.endless().next().unwrap().map(drop)
        },
    );
}

#[cfg(feature = "slides")]
#[test]
fn slide_files_survive_mutation() {
    use tch_feed::slides::{Annotations, Patch, PatchSet, SlideReader};

    use crate::slide_sources::{ASAP, GEOJSON};
    mutate(b"slide;x;y;level;size;label;slide_mpp\na.svs;1;2;0;8;0,5;0.5\n", 1500, |path| {
        PatchSet::table(path).map(drop)
    });
    for original in [GEOJSON, ASAP] {
        mutate(original.as_bytes(), 1000, |path| {
            Annotations::load(path).map(|found| drop(found.class_at(5.0, 5.0).map(String::from)))
        });
    }
    for big in [false, true] {
        let pyramid = crate::fixtures::pyramid::Pyramid {
            size: (60, 44),
            tile: (32, 32),
            big,
            aperio: big,
            ..Default::default()
        };
        mutate(&pyramid.bytes(), 400, |path| {
            let patches = [Patch::new(0, 20, 20), Patch::new(0, 45, 3), Patch::new(0, 4, 4).level(1)];
            drain(SlideReader::eval(PatchSet::new([path], patches)?, 20).loader().cache_bytes(0))
        });
    }
}

#[cfg(feature = "slides")]
#[test]
fn cohorts_and_their_files_survive_mutation() {
    use tch_feed::bags::{BagReader, BagSet};
    use tch_feed::slides::{Annotations, Cohort};

    let folder = bags::cohort_of_bags(&[2, 3]);
    let read = |name| std::fs::read(folder.path(name)).unwrap();
    mutate(&read("cohort.csv"), 500, |path| {
        BagSet::folder(folder.path("bags"))?.with_cohort(&Cohort::new(path)).map(drop)
    });
    mutate(&read("bags/s.1.h5"), 300, |path| drain(BagReader::eval(BagSet::folder(path)?).loader()));
    mutate(crate::annotations::imagescope().as_bytes(), 1000, |path| Annotations::load(path).map(drop));
}

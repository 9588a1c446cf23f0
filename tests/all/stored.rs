//! What users stored with the release 9e000aa, which every later one has to open whole.
//!
//! That release wrote the files in `fixtures/9e000aa`. They are never made again.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use tch_feed::images::{ImageReader, Masks, Pack};
use tch_feed::provider::{Index, ProviderReader};
use tch_feed::{LoaderBuilder, Position, Shuffle};

use crate::fixtures::*;

macro_rules! stored {
    ($name:literal) => {
        ($name, &include_bytes!(concat!("fixtures/9e000aa/", $name))[..])
    };
}

/// Three images of one pixel, and in `p` what `pack images photos --keep-order --shard-size 2` made of them.
fn packed() -> Folder {
    let folder = Folder::new();
    for (name, shade) in [("ant/0", b'a'), ("bee/1", b'b'), ("bee/2", b'c')] {
        folder.write(&format!("photos/{name}.pgm"), [&b"P5 1 1 255 "[..], &[shade]].concat());
    }
    for (name, bytes) in [
        stored!("pack.json"),
        stored!("shard-000000.tar"),
        stored!("shard-000000.tar.index"),
        stored!("shard-000001.tar"),
        stored!("shard-000001.tar.index"),
    ] {
        // The indexes hold this time of their shards.
        let time = UNIX_EPOCH + Duration::from_secs(1_000_000_000);
        File::open(folder.write(&format!("p/{name}"), bytes)).unwrap().set_modified(time).unwrap();
    }
    folder
}

#[test]
fn shards_open_with_their_indexes_and_classes() {
    let folder = packed();
    let set = folder.listing("p").read().unwrap();
    assert_eq!(set.classes(), ["ant", "bee"]);
    let batch = first(ImageReader::eval(set, 1).format(raw()).loader());
    assert_eq!([ints(&batch.images.select(1, 0)), ints(&batch.labels)], [[97, 98, 99], [0, 1, 1]]);
    assert!(!folder.path(".cache").exists(), "an index was made again");
}

#[test]
fn packing_goes_on_in_its_folder() {
    let folder = packed();
    std::fs::remove_file(folder.path("p/shard-000001.tar")).unwrap();
    let photos = folder.listing("photos").read().unwrap();
    let done = Pack::new(photos, folder.path("p")).keep_order(true).shard_size(2).run().unwrap();
    assert_eq!([done.kept.len(), done.written.len()], [1, 1]);
    assert_eq!(std::fs::read(folder.path("p/shard-000001.tar")).unwrap(), stored!("shard-000001.tar").1);
}

/// Loaders with the settings that the release before it lacked, and a provider with a cost.
fn loaders(folder: &Folder) -> [LoaderBuilder<Vec<i64>>; 3] {
    for number in 0..3 {
        folder.write(&format!("masks/{number}.png"), encode(&image::RgbImage::new(1, 1), "png"));
    }
    let shards = folder.listing("p").read().unwrap();
    let masked = folder.listing("photos").masks(Masks::new(folder.path("masks"))).read().unwrap();
    let numbers = ProviderReader::train(["a"], (Index(30),), |_| Ok((0..30).map(|number| Ok((number,)))));
    [
        ImageReader::train(shards, 4).loader().shuffle_by(Shuffle::Window).map(|b, _| Ok(ints(&b.ids))),
        ImageReader::train(masked, 4).loader().repeats(2).map(|b, _| Ok(ints(&b.ids))),
        numbers.cost(|sample| sample.0 % 2).loader().map(|b, _| Ok(ints(b[0].data()?))),
    ]
}

#[test]
fn positions_lead_to_the_same_batch() {
    let folder = packed();
    let cases: Vec<serde_json::Value> = serde_json::from_slice(stored!("positions.json").1).unwrap();
    assert_eq!(cases.len(), 3);
    for (builder, case) in loaders(&folder).into_iter().zip(cases) {
        let loader = builder.batch_size(1).seed(7).build().unwrap();
        loader.resume(&Position::from_json(&case["position"].to_string()).unwrap()).unwrap();
        let next: Vec<_> = loader.endless().take(4).map(Result::unwrap).collect();
        assert_eq!(serde_json::json!(next), case["next"]);
    }
}

/// The file is of the same extraction as here.
#[cfg(feature = "slides")]
#[test]
fn a_feature_file_counts_as_finished_and_opens_whole() {
    use tch_feed::bags::{BagReader, BagSet};
    use tch_feed::slides::{Cohort, CohortExtraction, Grid};
    use tch_feed::tch::Kind;

    let folder = Folder::new();
    folder.write("c/a.svs", pyramid::Pyramid::default().bytes());
    folder.write("c/b.svs", pyramid::Pyramid::default().bytes());
    let old = folder.write("out/a.h5", stored!("features.h5").1);
    let done = CohortExtraction::new(
        Cohort::new(folder.path("c")),
        Grid::new(128).min_tissue(0.0),
        folder.path("out"),
    )
    .run(|loader| loader, |images| Ok(images.mean_dim(&[2, 3][..], false, Kind::Float)))
    .unwrap();
    assert_eq!((done.kept, done.written.len()), (vec![old], 1));
    let bags =
        epoch(&BagReader::eval(BagSet::folder(folder.path("out")).unwrap()).loader().build().unwrap(), 0);
    assert_eq!(bags[0].features.size(), [12, 3]);
    assert!(gap(&bags[0].features, &bags[1].features) < 1e-5 && bags[0].coords == bags[1].coords);
}

#[test]
fn its_shards_and_indexes_are_checked_as_far_as_they_allow() {
    let folder = packed();
    let path = folder.path("p/shard-000001.tar");
    let time = path.metadata().unwrap().modified().unwrap();
    let mut relabelled = stored!("shard-000001.tar").1.to_vec();
    relabelled[512] = b'0';
    File::open(folder.write("p/shard-000001.tar", relabelled)).unwrap().set_modified(time).unwrap();
    assert_eq!(folder.listing("p").read().unwrap().label(2), 0);

    folder.write("p/shard-000001.tar", stored!("shard-000000.tar").1);
    refused(folder.listing("p").read(), &["shard-000001.tar", "has the samples of", "shard-000000.tar"]);
}

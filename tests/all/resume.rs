//! Saved positions, for every reader.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tch_feed::dataset::DatasetReader;
use tch_feed::episodes::EpisodeReader;
use tch_feed::images::ImageReader;
use tch_feed::omniglot::{OmniglotReader, OmniglotSet};
use tch_feed::provider::{Index, ProviderReader};
use tch_feed::{LoaderBuilder, Position, Rng, Shard};

use crate::fixtures::*;
use crate::loader::rows;

/// Stops after every step of two epochs, the last included, and resumes a new loader from the JSON.
pub fn resumes_exactly<B: 'static, T: PartialEq + Debug>(
    builder: impl Fn() -> LoaderBuilder<B>,
    view: impl Fn(B) -> T,
) {
    let loader = builder().seed(5).build().unwrap();
    let mut batches = Vec::new();
    let mut positions = vec![loader.position()];
    for batch in (0..2).flat_map(|number| loader.epoch(number)) {
        batches.push(view(batch.unwrap()));
        positions.push(loader.position());
    }
    assert!(batches.len() >= 2);
    for (step, position) in positions.iter().enumerate() {
        let loader = builder().seed(5).threads(1 + step % 3).build().unwrap();
        let position = Position::from_json(&position.to_json()).unwrap();
        let rest: Vec<_> = (loader.resume(&position).unwrap()..2)
            .flat_map(|number| loader.epoch(number))
            .map(|b| view(b.unwrap()))
            .collect();
        assert_eq!(rest, batches[step..], "after step {step}");
        loader.resume(&position).unwrap();
        assert!(
            loader.endless().zip(&batches[step..]).all(|(batch, expected)| view(batch.unwrap()) == *expected)
        );
    }
}

fn counting(files: usize) -> ProviderReader<(Index,)> {
    let names = (0..files).map(|file| file.to_string());
    ProviderReader::train(names, (Index(1000),), |path| {
        let file: usize = path.to_str().unwrap().parse()?;
        Ok((0..11).map(move |i| Ok((file * 11 + i,))))
    })
}

#[test]
fn any_data_set_resumes_at_any_step() {
    let mut rng = Rng::new(6);
    for _ in 0..25 {
        let world = 1 + rng.below(3);
        let batch_size = 1 + rng.below(5);
        let drop = rng.chance(0.5);
        let balanced = rng.chance(0.3);
        let len = world * batch_size + rng.below(15);
        let shard = Shard::new(rng.below(world), world).unwrap();
        let builder = || {
            DatasetReader::train(numbers(len)).loader().batch_size(batch_size).drop_last(drop).shard(shard)
        };
        resumes_exactly(|| if balanced { builder().balanced() } else { builder() }, rows);
        resumes_exactly(
            || DatasetReader::eval(numbers(len)).loader().batch_size(batch_size).shard(shard),
            rows,
        );
    }
}

#[test]
fn every_reader_resumes_at_any_step() {
    let photos = Folder::photos(3, 4);
    let drawings = Folder::omniglot();
    let mixed = || {
        ImageReader::train(photos.set(), 16)
            .loader()
            .batch_size(5)
            .map(|batch, rng| Ok(batch.cutmix(1.0, rng)?))
    };
    resumes_exactly(mixed, |b| [b.images, b.labels]);
    resumes_exactly(
        || {
            EpisodeReader::train(photos.set(), 8)
                .ways(2)
                .shots(1)
                .queries(2)
                .episodes(5)
                .loader()
                .batch_size(2)
        },
        |b| b.query,
    );
    let set = OmniglotSet::folder(drawings.root()).unwrap();
    resumes_exactly(
        || OmniglotReader::train(set.clone(), 12).steps(2).loader().batch_size(3),
        |b| [b.x, b.target],
    );
    for shard in ["0/1", "1/2"].map(|shard| shard.parse().unwrap()) {
        resumes_exactly(|| counting(3).pool_size(9).loader().batch_size(5).shard(shard), |b| b.ids);
        resumes_exactly(|| counting(1).steps(4).loader().batch_size(5).shard(shard), |b| b.ids);
    }
}

#[test]
fn resuming_at_the_end_of_an_epoch_starts_the_next() {
    let loader = DatasetReader::train(numbers(10)).loader().batch_size(4).drop_last(true).build().unwrap();
    assert_eq!(loader.epoch(3).take(2).count(), 2);
    assert_eq!((loader.position().epoch(), loader.position().delivered()), (4, 0));
}

#[test]
fn another_world_size_neither_repeats_nor_loses() {
    let mut rng = Rng::new(7);
    for case in 0..60 {
        let len = 66;
        let worlds = [1 + rng.below(4), 1 + rng.below(4)];
        let sizes = [1 + rng.below(5), 1 + rng.below(5)];
        let mut seen = Vec::new();
        let mut saved = None::<Position>;
        let provider = case % 3 == 0;
        for (world, size, steps) in
            [(worlds[0], sizes[0], rng.below(3)), (worlds[1], sizes[usize::from(!provider)], usize::MAX)]
        {
            let mut positions = Vec::new();
            let mut counts = HashSet::new();
            for rank in 0..world {
                let builder = match provider {
                    true => counting(6).loader().map(|batch, _| Ok(ints(batch[0].data()?))),
                    false => DatasetReader::train(numbers(len)).loader().map(|batch, _| Ok(ints(&batch.ids))),
                };
                let loader =
                    builder.batch_size(size).shard(Shard::new(rank, world).unwrap()).build().unwrap();
                saved.iter().for_each(|position| assert_eq!(loader.resume(position).unwrap(), 0));
                let batches: Vec<_> = loader.epoch(0).take(steps).map(Result::unwrap).collect();
                counts.insert(batches.len());
                seen.extend(batches.concat());
                positions.push(loader.position());
            }
            assert!(counts.len() == 1 && positions.iter().all(|position| *position == positions[0]));
            saved = positions.pop();
        }
        assert_eq!(seen.iter().collect::<HashSet<_>>().len(), seen.len());
        assert!(len - seen.len() <= (worlds[1] - 1) * if provider { sizes[0] } else { 1 });
    }
}

#[test]
fn resuming_reads_nothing_before_the_position() {
    let read = Arc::new(Mutex::new(Vec::new()));
    let log = read.clone();
    let data = Numbers(14_000_000, move |index| {
        log.lock().unwrap().push(index);
        Ok(())
    });
    let loader = DatasetReader::eval(data).loader().build().unwrap();
    let text = loader.position().to_json().replace("\"delivered\": 0", "\"delivered\": 13999990");
    loader.resume(&Position::from_json(&text).unwrap()).unwrap();
    assert_eq!(ints(&epoch(&loader, 0)[0].ids), Vec::from_iter(13_999_990..14_000_000));
    assert_eq!(read.lock().unwrap().len(), 10);
}

#[test]
fn a_position_of_other_data_or_settings_is_refused_with_the_reason() {
    let (photos, moved) = (Folder::photos(2, 3), Folder::photos(2, 3));
    let train = |folder: &Folder, size| ImageReader::train(folder.set(), size).loader();
    train(&photos, 16).build().unwrap().position().save(photos.path("position.json")).unwrap();
    let position = Position::load(photos.path("position.json")).unwrap();
    assert_eq!(
        train(&moved, 16).batch_size(2).cache_bytes(99).build().unwrap().resume(&position).unwrap(),
        0
    );
    refused(train(&photos, 16).seed(1).build().unwrap().resume(&position), &["seed 0", "seed 1"]);
    let within_an_epoch =
        Position::from_json(&position.to_json().replace("\"delivered\": 0", "\"delivered\": 2")).unwrap();
    refused(
        train(&photos, 18).build().unwrap().resume(&within_an_epoch),
        &["geometry", "crop 16", "crop 18"],
    );
    refused(train(&photos, 16).balanced().build().unwrap().resume(&position), &["order", "shuffled"]);
    refused(train(&Folder::photos(3, 2), 16).build().unwrap().resume(&position), &["other data", "6 images"]);
    refused(counting(1).loader().build().unwrap().resume(&position), &["reader", "images", "provider"]);
    refused(Position::from_json(r#"{"version": 2}"#), &["version 2"]);
    refused(
        Position::load(photos.write("cut.json", &position.to_json()[..40])),
        &["cut.json", "not a saved position"],
    );
}

/// Users have stored files like this one. It must open, and lead to the same batch, for good.
#[test]
fn version_1_positions_keep_their_meaning() {
    let photos = Folder::photos(3, 4);
    let drawings = Folder::omniglot();
    let ids = |tensor| Ok(ints(&tensor)[..3].to_vec());
    let builders = [
        DatasetReader::train(numbers(12)).loader().map(move |b, _| ids(b.ids)),
        ImageReader::train(photos.set(), 16).loader().map(move |b, _| ids(b.ids)),
        EpisodeReader::train(photos.set(), 8)
            .ways(2)
            .shots(1)
            .queries(2)
            .loader()
            .map(move |b, _| ids(b.query_ids)),
        OmniglotReader::train(OmniglotSet::folder(drawings.root()).unwrap(), 12)
            .loader()
            .map(move |b, _| ids(b.ids)),
        counting(3).loader().map(move |b, _| ids(b[0].data()?.shallow_clone())),
    ];
    let stored: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("fixtures/positions-v1.json")).unwrap();
    assert_eq!(stored.len(), builders.len());
    for (builder, case) in builders.into_iter().zip(stored) {
        let loader = builder.batch_size(3).seed(7).build().unwrap();
        loader.resume(&Position::from_json(&case["position"].to_string()).unwrap()).unwrap();
        assert_eq!(serde_json::json!(loader.endless().next().unwrap().unwrap()), case["next"]);
    }
}

#[test]
fn other_iteration_does_not_disturb_a_restored_position() {
    let loader = DatasetReader::train(numbers(12)).loader().batch_size(4).build().unwrap();
    let expected = rows(loader.epoch(5).nth(2).unwrap().unwrap());
    assert_eq!(loader.epoch(5).take(2).count(), 2);
    let saved = loader.position();
    loader.resume(&saved).unwrap();
    assert_eq!((loader.epoch(0).take(1).count(), loader.position(), loader.epoch(0).count()), (1, saved, 3));
    assert_eq!(epoch(&loader, 5).into_iter().map(rows).collect::<Vec<_>>(), [expected]);
}

#[test]
fn a_position_resumes_only_with_the_same_unit_of_cost() {
    let plain = counting(3).loader().build().unwrap();
    let costly = counting(3).cost(|sample| sample.0).loader().build().unwrap();
    refused(plain.resume(&costly.position()), &["other cost (a closure's)"]);
    refused(costly.resume(&plain.position()), &["other cost (1 a sample)"]);

    let mut released: serde_json::Value = serde_json::from_str(&costly.position().to_json()).unwrap();
    released["fingerprint"].as_object_mut().unwrap().remove("cost").unwrap();
    assert_eq!(costly.resume(&Position::from_json(&released.to_string()).unwrap()).unwrap(), 0);
}

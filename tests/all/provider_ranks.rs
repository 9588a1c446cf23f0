//! A provider whose ranks divide its files, and whose pool is repacked.

use std::path::Path;
use std::sync::{Arc, Mutex};

use tch_feed::provider::*;
use tch_feed::{Phase, Shard};

use crate::fixtures::*;
use crate::provider::made;
use crate::resume::resumes_exactly;

#[test]
fn ranks_that_divide_the_files_open_only_their_own_and_miss_no_sample() {
    let folder = Folder::new();
    let files: Vec<_> = [9, 1, 4, 5, 0, 2]
        .iter()
        .enumerate()
        .map(|(file, &len)| folder.write(&file.to_string(), vec![0; len]))
        .collect();
    let read = |rank| {
        let opened = Arc::new(Mutex::new(Vec::new()));
        let noted = opened.clone();
        let reader = ProviderReader::eval(&files, (Index(9),), move |path: &Path| {
            noted.lock().unwrap().push(path.to_owned());
            Ok((0..std::fs::read(path)?.len()).map(|index| Ok((index,))))
        });
        let loader = reader
            .divide_files(true)
            .loader()
            .batch_size(2)
            .shard(Shard::new(rank, 2).unwrap())
            .build()
            .unwrap();
        let ids: Vec<i64> = epoch(&loader, 0).iter().flat_map(|batch| ints(&batch.ids)).collect();
        (ids, opened.lock().unwrap().len())
    };
    let [(first, first_opened), (second, second_opened)] = [0, 1].map(read);
    assert_eq!((first.len(), second.len(), first_opened + second_opened), (11, 10, 6));
    let mut all = [first, second].concat();
    all.sort_unstable();
    let expected = [9, 1, 4, 5, 0, 2]
        .into_iter()
        .zip(0..)
        .flat_map(|(len, file): (i64, i64)| (0..len).map(move |index| (file << 40) + index));
    assert!(all.into_iter().eq(expected));
}

#[test]
fn divided_training_has_fixed_steps_and_changes_its_world_only_between_epochs() {
    let reader =
        || made(Phase::Train, &[30, 5, 9, 7], (Index(99),), |_, index| Ok((index,))).divide_files(true);
    let builder =
        |steps, shard: &str| reader().steps(steps).loader().batch_size(4).shard(shard.parse().unwrap());
    refused(reader().loader().build(), &["ProviderReader::steps"]);
    refused(builder(1, "0/5").build(), &["4 files", "5 ranks"]);
    resumes_exactly(|| builder(6, "1/2"), |batch| batch.ids);
    let two = builder(6, "1/2").build().unwrap();
    let three = builder(4, "1/3").build().unwrap();
    assert_eq!((epoch(&two, 0).len(), three.resume(&two.position()).unwrap()), (6, 1));
    two.epoch(1).next().unwrap().unwrap();
    refused(three.resume(&two.position()), &["divided among 2", "epoch's end"]);
}

/// A cached pass is never repacked.
#[test]
fn repacking_the_pool_changes_no_batch() {
    let sample = |file: usize, i: usize| {
        let nested = (0..i % 3)
            .map(|part| (0..(i + part) % 4).map(|step| vec![(step, i as f32), (5 + file, 0.5)]).collect())
            .collect();
        Ok((nested, vec![vec![i as f32, 1.0]; i % 5], i))
    };
    let batches = |cache| {
        let slots = (Seq(Seq(Sparse(9))), Seq(Dense(2)), Index(9999));
        let loader = made(Phase::Train, &[3000, 2000], slots, sample)
            .pool_size(700)
            .loader()
            .cache_bytes(cache)
            .build()
            .unwrap();
        let lists = |batch: ProviderBatch| {
            let [nested, dense, index] = [0, 1, 2].map(|slot| &batch[slot]);
            let parts = [
                nested.values(),
                nested.columns(),
                nested.offsets(),
                nested.starts(),
                nested.sub_starts(),
                dense.data(),
                dense.starts(),
                index.data(),
            ];
            parts.map(|part| ints(part.unwrap()))
        };
        epoch(&loader, 0).into_iter().map(lists).collect::<Vec<_>>()
    };
    assert!(batches(0) == batches(1 << 30));
}

//! The four laws, on a data set that does nothing else.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tch_feed::dataset::{Dataset, DatasetBatch, DatasetReader, Field, Row, Subset, Tensors};
use tch_feed::tch::{Cuda, Kind, Tensor, kind};
use tch_feed::{Device, ErrorKind, Loader, OnError, Rng, Shard, Split};

use crate::fixtures::*;

pub fn rows(batch: DatasetBatch) -> Vec<(i64, i64)> {
    ints(&batch.ids).into_iter().zip(ints(&batch["draw"])).collect()
}

fn ids(loader: &Loader<DatasetBatch>, number: u64) -> Vec<Vec<i64>> {
    epoch(loader, number).iter().map(|batch| ints(&batch.ids)).collect()
}

fn failing_at(bad: &'static [usize]) -> impl Dataset {
    Numbers(
        20,
        |index| if bad.contains(&index) { Err(std::io::Error::other("worn out").into()) } else { Ok(()) },
    )
}

#[test]
fn public_types_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(
        Loader<DatasetBatch>,
        tch_feed::Error,
        tch_feed::Position,
        tch_feed::images::ImageSet,
        tch_feed::eval::Report,
    )>();
}

#[test]
fn batches_depend_on_seed_and_epoch_alone() {
    let run = |seed, threads, prefetch, overlap, epochs: &[u64]| {
        let jitter = Numbers(50, |index| {
            std::thread::sleep(Duration::from_micros(index as u64 * 37 % 200));
            Ok(())
        });
        let builder = DatasetReader::train(jitter).loader().batch_size(7).seed(seed).threads(threads);
        let loader = builder.prefetch(prefetch).overlap_epochs(overlap).build().unwrap();
        epochs
            .iter()
            .map(|&number| epoch(&loader, number).into_iter().map(rows).collect::<Vec<_>>())
            .next_back()
            .unwrap()
    };
    let expected = run(1, 1, 1, false, &[0, 1, 2]);
    assert_eq!(expected.concat().iter().map(|row| row.0).collect::<HashSet<_>>(), (0..50).collect());
    assert_eq!(run(1, 2, 3, true, &[2]), expected);
    assert_eq!(run(1, 5, 64, true, &[2]), expected);
    assert_ne!(run(2, 2, 3, true, &[2]), expected);
    assert_ne!(run(1, 2, 3, true, &[1]), expected);
}

#[test]
fn an_epoch_is_the_same_whatever_came_before() {
    let loader = DatasetReader::train(numbers(30)).loader().batch_size(4).build().unwrap();
    let in_turn: Vec<_> = (0..3).map(|number| ids(&loader, number)).collect();
    assert_eq!(loader.epoch(1).take(2).count(), 2);
    assert_eq!([2, 0, 1].map(|number| ids(&loader, number)), [2, 0, 1].map(|number| in_turn[number].clone()));
    let zipped: (Vec<_>, Vec<_>) = loader
        .epoch(0)
        .zip(loader.epoch(2))
        .map(|(a, b)| (ints(&a.unwrap().ids), ints(&b.unwrap().ids)))
        .unzip();
    assert_eq!(zipped, (in_turn[0].clone(), in_turn[2].clone()));
    let fresh = DatasetReader::train(numbers(30)).loader().batch_size(4).build().unwrap();
    assert_eq!(
        fresh.endless().take(24).map(|batch| ints(&batch.unwrap().ids)).collect::<Vec<_>>(),
        in_turn.concat()
    );
}

#[test]
fn the_tail_is_kept_unless_training_drops_it() {
    let train = |batch_size, drop| {
        DatasetReader::train(numbers(10)).loader().batch_size(batch_size).drop_last(drop).build()
    };
    let sizes =
        |loader: Loader<_>| (loader.steps(), ids(&loader, 0).iter().map(Vec::len).collect::<Vec<_>>());
    assert_eq!(sizes(train(4, false).unwrap()), (Some(3), vec![4, 4, 2]));
    assert_eq!(sizes(train(4, true).unwrap()), (Some(2), vec![4, 4]));
    refused(train(11, true), &["empty", "10 samples", "11"]);
    refused(DatasetReader::eval(numbers(10)).loader().drop_last(true).build(), &["evaluation"]);
}

#[test]
fn bad_settings_are_refused_when_building() {
    let builder = || DatasetReader::train(numbers(10)).loader();
    refused(builder().batch_size(0).build(), &["batch size is 0"]);
    refused(builder().threads(0).build(), &["thread count is 0"]);
    refused(builder().prefetch(0).build(), &["prefetch is 0"]);
    refused(builder().max_batch_bytes(100).build(), &["160 bytes", "limit of 100"]);
    refused(builder().weighted([1.0]).build(), &["1 weights for 10"]);
    refused(builder().weighted([f64::NAN; 10]).build(), &["weight 0 is NaN"]);
    refused(DatasetReader::train(numbers(0)).loader().build(), &["no samples"]);
    let absent = Device::Cuda(Cuda::device_count() as usize);
    assert_eq!(refused(builder().device(absent).build(), &["CUDA"]).kind(), ErrorKind::Device);
}

#[test]
fn held_batches_are_never_written_again() {
    let values = Tensor::randn([64, 20_000], kind::FLOAT_CPU);
    let loader =
        DatasetReader::train(Tensors::new([("x", &values)]).unwrap()).loader().batch_size(4).build().unwrap();
    let held: Vec<_> = loader.endless().step_by(3).take(20).map(Result::unwrap).collect();
    drop(loader);
    held.iter().for_each(|batch| assert_eq!(batch["x"], values.index_select(0, &batch.ids)));
}

#[test]
fn a_row_starts_as_zeros_even_in_recycled_memory() {
    struct OneHot;
    impl Dataset for OneHot {
        fn len(&self) -> usize {
            200
        }
        fn fields(&self) -> Vec<Field> {
            vec![Field::new::<f32>("x", &[20_000])]
        }
        fn read(&self, index: usize, _: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
            assert!(
                row.get_mut::<u8>("x").is_err()
                    && row.get_mut::<f32>("y").is_err()
                    && row.set("x", &[0f32]).is_err()
            );
            row.get_mut("x")?[index] = 1f32;
            Ok(())
        }
    }
    for batch in DatasetReader::eval(OneHot).loader().batch_size(4).build().unwrap().epoch(0) {
        assert_eq!(batch.unwrap()["x"].sum(Kind::Float).double_value(&[]), 4.0);
    }
}

#[test]
fn prefetch_is_bounded_in_batches_and_bytes_and_stops_on_drop() {
    for (batches, bytes, ahead) in [(2, usize::MAX, 2), (50, 3 * 160, 3), (50, 0, 1)] {
        let reads = Arc::new(AtomicUsize::new(0));
        let counter = reads.clone();
        let data = Numbers(10_000, move |_| {
            counter.fetch_add(1, SeqCst);
            Ok(())
        });
        let loader = DatasetReader::train(data)
            .loader()
            .batch_size(10)
            .prefetch(batches)
            .prefetch_bytes(bytes)
            .build()
            .unwrap();
        let mut iterator = loader.endless();
        iterator.next().unwrap().unwrap();
        std::thread::sleep(Duration::from_millis(50));
        drop(iterator);
        assert!(reads.load(SeqCst) <= 10 * (1 + ahead), "{reads:?}");
        drop(loader);
        assert_eq!(Arc::strong_count(&reads), 1, "a worker outlived the loader");
    }
}

#[test]
fn one_slow_sample_does_not_idle_the_other_workers() {
    let (reached, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    // Sample 0 can finish only after a sample of the third batch has been read.
    let data = Numbers(12, move |index| match index {
        0 => Ok(wait.lock().unwrap().recv_timeout(Duration::from_secs(60))?),
        11 => Ok(reached.send(())?),
        _ => Ok(()),
    });
    let loader = DatasetReader::eval(data).loader().batch_size(4).threads(2).prefetch(3).build().unwrap();
    assert_eq!(ids(&loader, 0).concat(), Vec::from_iter(0..12));
}

#[test]
fn a_bad_sample_fails_its_batch_alone_and_keeps_its_cause() {
    let loader = DatasetReader::eval(failing_at(&[7, 5])).loader().batch_size(4).threads(3).build().unwrap();
    let mut outcomes: Vec<_> = loader.epoch(0).collect();
    let error = refused(outcomes.remove(1), &["worn out (sample 5)", "on_error(Skip)"]);
    assert!(error.downcast_ref::<std::io::Error>().is_some());
    assert_eq!(outcomes.into_iter().flatten().count(), 4);
}

#[test]
fn a_panic_is_an_error_and_is_never_skipped() {
    let data = Numbers(9, |index| if index == 4 { panic!("on purpose") } else { Ok(()) });
    let loader =
        DatasetReader::eval(data).loader().batch_size(3).threads(1).on_error(OnError::Skip).build().unwrap();
    assert_eq!(
        refused(loader.epoch(0).nth(1).unwrap(), &["on purpose", "sample 4"]).kind(),
        ErrorKind::Panic
    );
}

#[test]
fn evaluation_drops_skipped_samples_and_training_replaces_them() {
    const BAD: &[usize] = &[1, 4, 5, 6, 7, 19];
    let loader =
        DatasetReader::eval(failing_at(BAD)).loader().batch_size(4).on_error(OnError::Skip).build().unwrap();
    assert_eq!(ids(&loader, 0), [vec![0, 2, 3], vec![8, 9, 10, 11], vec![12, 13, 14, 15], vec![16, 17, 18]]);
    let stats = loader.stats();
    assert_eq!((stats.samples, stats.batches, stats.skipped), (14, 4, 6));
    assert!(stats.skips.iter().map(|skip| skip.sample.unwrap() as usize).eq(BAD.iter().copied()));

    let train = |threads| {
        DatasetReader::train(failing_at(BAD)).loader().batch_size(4).threads(threads).on_error(OnError::Skip)
    };
    let replaced = ids(&train(1).build().unwrap(), 0);
    assert_eq!(replaced, ids(&train(5).build().unwrap(), 0));
    assert!(
        replaced.concat().len() == 20 && replaced.concat().iter().all(|&id| !BAD.contains(&(id as usize)))
    );
    refused(
        train(2).max_skips(2).build().unwrap().epoch(0).last().unwrap(),
        &["more than 2 samples", "worn out"],
    );
}

#[test]
fn shards_split_one_global_order() {
    let mut rng = Rng::new(3);
    for _ in 0..60 {
        let world = 1 + rng.below(5);
        let batch_size = 1 + rng.below(6);
        let train = rng.chance(0.5);
        let len = if train { world } else { 1 } + rng.below(40);
        let batches = |shard| {
            let reader =
                if train { DatasetReader::train(numbers(len)) } else { DatasetReader::eval(numbers(len)) };
            let loader = reader.loader().batch_size(batch_size).shard(shard).threads(2).build().unwrap();
            let batches: Vec<_> = epoch(&loader, 1).into_iter().map(rows).collect();
            assert_eq!(Some(batches.len()), loader.steps());
            batches
        };
        let whole = batches(Shard::WHOLE).concat();
        let used = &whole[..if train { len - len % world } else { len }];
        for rank in 0..world {
            let own: Vec<_> = used.iter().copied().skip(rank).step_by(world).collect();
            assert_eq!(batches(Shard::new(rank, world).unwrap()), own.chunks(batch_size).collect::<Vec<_>>());
        }
    }
}

#[test]
fn weighted_and_balanced_sampling_have_their_frequencies() {
    let draws = |builder: tch_feed::LoaderBuilder<DatasetBatch>| {
        ids(&builder.batch_size(500).build().unwrap(), 0).concat()
    };
    let weighted =
        draws(DatasetReader::train(numbers(6000)).loader().weighted((0..6000).map(|i| f64::from(i % 3))));
    let counts = [0, 1, 2].map(|weight| weighted.iter().filter(|&&id| id % 3 == weight).count());
    assert!(counts[0] == 0 && counts[1].abs_diff(2000) < 150, "{counts:?}");
    let rare = draws(DatasetReader::train(numbers(6000)).loader().balanced())
        .iter()
        .filter(|&&id| id % 10 == 0)
        .count();
    assert!(rare.abs_diff(3000) < 150, "{rare}");
}

#[test]
fn splits_are_seeded_partitions_that_respect_classes_and_groups() {
    let mut rng = Rng::new(4);
    for seed in 0..100 {
        let (keys, fraction): (Vec<_>, _) =
            ((0..40 + rng.below(100)).map(|_| rng.below(6)).collect(), rng.uniform(0.1, 0.5));
        let count = |ids: &[usize], key| ids.iter().filter(|&&id| keys[id] == key).count() as f64;
        let stratified = Split::stratified(&keys, fraction, seed).unwrap();
        let grouped = Split::by_group(&keys, fraction, seed).unwrap();
        for key in 0..6 {
            let kept = count(&stratified.train, key);
            let held = count(&stratified.validation, key);
            assert!((held - fraction * (kept + held)).abs() <= 1.0);
            assert_eq!(count(&grouped.train, key) * count(&grouped.validation, key), 0.0);
        }
        assert_ne!(stratified, Split::stratified(&keys, fraction, seed + 1).unwrap());
        for split in [stratified, grouped, Split::random(keys.len(), fraction, seed).unwrap()] {
            let mut all = [split.train, split.validation].concat();
            all.sort();
            assert!(all.into_iter().eq(0..keys.len()));
        }
    }
    assert_eq!(Split::random(10, 0.3, 7).unwrap().validation, [3, 5, 9]);
    refused(Split::by_group([1, 1, 1], 0.5, 0), &["1 groups"]);
    refused(Split::random(9, 1.0, 0), &["fraction is 1"]);
}

#[test]
fn tensors_and_subsets_give_their_rows() {
    let x = Tensor::randn([3, 5], kind::DOUBLE_CPU).tr();
    let flags = Tensor::from_slice(&[true, false, true, true, false]);
    let data = Tensors::new([("x", &x), ("flags", &flags)]).unwrap();
    let batch = first(DatasetReader::eval(Subset::new(data.clone(), &[4, 0, 0]).unwrap()).loader());
    let picked = Tensor::from_slice(&[4i64, 0, 0]);
    assert_eq!(batch.tensors, [x.index_select(0, &picked), flags.index_select(0, &picked)]);
    refused(Subset::new(data, &[5]), &["sample 5", "only 5"]);
    refused(Tensors::new([("x", &x), ("y", &x.tr())]), &["\"y\" has 3", "5"]);
}

#[test]
fn the_map_hook_gets_a_generator_for_each_batch() {
    let draws = |threads| {
        let builder = DatasetReader::train(numbers(12)).loader().batch_size(3).threads(threads);
        builder
            .map(|_, rng| Ok(rng.bits()))
            .build()
            .unwrap()
            .endless()
            .take(8)
            .map(Result::unwrap)
            .collect::<Vec<_>>()
    };
    assert_eq!(draws(1), draws(4));
    assert_eq!(draws(1).into_iter().collect::<HashSet<_>>().len(), 8);
}

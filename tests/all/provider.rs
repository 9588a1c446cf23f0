//! The provider: the cases of Paddle's tests, its faults, and properties over random schemas.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tch_feed::provider::*;
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{ErrorKind, OnError, Phase, Rng, Shard};

use crate::fixtures::*;

/// Files are named by numbers here, and hold `count(file)` samples made by `sample(file, index)`.
pub fn made<S: Schema>(
    phase: Phase,
    counts: &[usize],
    slots: S,
    sample: impl Fn(usize, usize) -> anyhow::Result<S::Sample> + Clone + Send + Sync + 'static,
) -> ProviderReader<S> {
    let counts = counts.to_vec();
    ProviderReader::new((0..counts.len()).map(|file| file.to_string()), phase, slots, move |path: &Path| {
        let (file, sample): (usize, _) = (path.to_str().unwrap().parse()?, sample.clone());
        Ok((0..counts[file]).map(move |i| sample(file, i)))
    })
}

fn paddle<S: Slot>(slot: S, value: fn(usize) -> S::Value) -> ProviderReader<(S,)> {
    made(Phase::Eval, &[200], (slot,), move |_, i| Ok((value(i),)))
}

fn indices(phase: Phase, counts: &[usize]) -> ProviderReader<(Index,)> {
    made(phase, counts, (Index(1 << 30),), |_, i| Ok((i,)))
}

fn data<S: Schema>(reader: ProviderReader<S>, batch_size: usize) -> Vec<Vec<i64>> {
    epoch(&reader.loader().batch_size(batch_size).build().unwrap(), 0)
        .iter()
        .map(|batch| ints(batch[0].data().unwrap()))
        .collect()
}

#[test]
fn paddle_dense_index_and_init_hook() {
    let row = |i: usize| (0..200).map(|j| (j as f32 - 100.0) * (i + 1) as f32 / 200.0).collect::<Vec<_>>();
    let loader = paddle(Dense(200), row).loader().batch_size(100).build().unwrap();
    for pass in 0..2 {
        let batches: Vec<_> =
            epoch(&loader, pass).iter().map(|batch| floats(batch[0].data().unwrap())).collect();
        assert_eq!(batches, [0..100, 100..200].map(|rows| rows.flat_map(row).collect::<Vec<_>>()));
    }
    assert_eq!(data(paddle(Index(200), |i| i), 10_000), [Vec::from_iter(0..200)]);

    let argument = 3.0;
    let init = |files: &[_], phase| Ok(((Dense(20 * files.len()),), (argument, phase)));
    let generate = |_: &Path, state: Arc<(f32, Phase)>| Ok((0..200).map(move |_| Ok((vec![state.0; 20],))));
    let (reader, state) = ProviderReader::with_init(["one"], Phase::Eval, init, generate).unwrap();
    assert_eq!(
        (floats(first(reader.loader().batch_size(200))[0].data().unwrap()), state.1),
        (vec![3.0; 4000], Phase::Eval)
    );
}

#[test]
fn paddle_sparse_sequence_and_nested() {
    fn whole<S: Slot>(slot: S, value: fn(usize) -> S::Value) -> SlotBatch {
        first(paddle(slot, value).loader().batch_size(10_000)).slots.remove(0)
    }
    let cells = || (0..200i64).flat_map(|i| (0..10).map(move |j| (i, j)));
    let binary = whole(SparseBinary(30_000), |i| (0..10).map(|j| (i + 1) * (j + 1)).collect());
    let valued =
        whole(Sparse(30_000), |i| (0..10).map(|j| ((i + 1) * (j + 1), j as f32 / (i + 1) as f32)).collect());
    for slot in [&binary, &valued] {
        assert_eq!(ints(slot.offsets().unwrap()), Vec::from_iter((0..=200).map(|i| 10 * i)));
        assert_eq!(ints(slot.columns().unwrap()), Vec::from_iter(cells().map(|(i, j)| (i + 1) * (j + 1))));
    }
    assert_eq!(
        floats(valued.values().unwrap()),
        Vec::from_iter(cells().map(|(i, j)| j as f32 / (i + 1) as f32))
    );
    refused(binary.values(), &["SparseBinary(30000)", "values"]);

    let sequence = whole(Seq(Index(200)), |i| (0..=i).collect());
    assert_eq!(ints(sequence.data().unwrap()), Vec::from_iter((0..200).flat_map(|i| 0..=i)));
    assert_eq!(ints(sequence.starts().unwrap()), Vec::from_iter((0..=200).map(|i| i * (i + 1) / 2)));

    let nested = whole(Seq(Seq(Index(200))), |i| (0..=i).map(|j| (0..=j).collect()).collect());
    assert_eq!(
        ints(nested.data().unwrap()),
        Vec::from_iter((0..200).flat_map(|i| 0..=i).flat_map(|j| 0..=j))
    );
    assert_eq!(ints(nested.starts().unwrap()), Vec::from_iter((0..=200).map(|i| i * (i + 1) * (i + 2) / 6)));
    let lengths: Vec<_> =
        ints(nested.sub_starts().unwrap()).windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(lengths, Vec::from_iter((0..200).flat_map(|i| 1..=i + 1)));
}

#[test]
fn paddle_pool_is_refilled_to_exactly_its_threshold() {
    let batches = data(indices(Phase::Train, &[16_384]).min_pool_size(1000), 100);
    // Before batch k the pool holds 1,000 of the first 1000 + 100k samples, so the newest 100 of them
    // are each drawn with probability 0.1, and no later one can be.
    let newest = |(k, batch): (i64, &Vec<i64>)| {
        assert!(batch.iter().all(|&i| i < 1000 + 100 * k));
        batch.iter().filter(|&&i| i >= 900 + 100 * k).count()
    };
    let drawn_at_once: usize = (0..).zip(&batches[..150]).map(newest).sum();
    assert!(drawn_at_once.abs_diff(1500) < 150 && batches.concat().len() == 16_384, "{drawn_at_once}");
}

#[test]
fn paddle_no_batch_overshoots_and_the_cache_replays_every_pass() {
    let reader = made(Phase::Train, &[1000], (Seq(Index(1)),), |_, i| Ok((vec![0; i * 37 % 100],)));
    let batches = epoch(
        &reader.cost(|sample| sample.0.len()).overshoot(false).loader().batch_size(100).build().unwrap(),
        0,
    );
    assert!(batches.iter().all(|batch| batch.cost <= 100 && batch.cost == batch[0].data().unwrap().numel()));
    assert_eq!(batches.iter().map(|batch| batch.samples).sum::<usize>(), 1000);

    let loader =
        indices(Phase::Eval, &[1 << 20]).loader().batch_size(1 << 14).cache_bytes(1 << 30).build().unwrap();
    (0..10).for_each(|pass| {
        assert_eq!(loader.epoch(pass).map(|batch| batch.unwrap().samples).sum::<usize>(), 1 << 20)
    });
    assert_eq!((loader.stats().cache_misses, loader.stats().cache_hits), (1, 9));
}

#[test]
fn a_pool_smaller_than_a_batch_and_stopping_when_full_do_not_hang() {
    assert_eq!(
        data(indices(Phase::Train, &[25]).pool_size(2), 10).iter().map(Vec::len).collect::<Vec<_>>(),
        [10, 10, 5]
    );
    assert_eq!(first(indices(Phase::Train, &[usize::MAX; 3]).pool_size(50).loader()).samples, 32);
}

#[test]
fn dear_and_free_samples_are_not_lost() {
    const COSTS: [usize; 7] = [2, 50, 4, 6, 0, 0, 0];
    let reader = || indices(Phase::Eval, &[7]).cost(|sample| COSTS[sample.0]);
    assert_eq!(data(reader().overshoot(false), 10), [vec![0], vec![1], vec![2, 3], vec![4, 5, 6]]);
    assert_eq!(data(reader(), 10), [vec![0, 1], vec![2, 3], vec![4, 5, 6]]);
}

#[test]
fn an_interrupted_pass_is_not_cached() {
    let loader = indices(Phase::Eval, &[50_000, 50_000])
        .loader()
        .batch_size(100)
        .cache_bytes(1 << 30)
        .build()
        .unwrap();
    assert_eq!(loader.epoch(0).take(3).count(), 3);
    assert_eq!(
        (loader.stats().cache_bytes, loader.epoch(0).count(), loader.epoch(1).count()),
        (0, 1000, 1000)
    );
}

#[test]
fn small_files_do_not_drain_first() {
    let folder = Folder::new();
    let files = [folder.write("small", "0 1:1\n".repeat(200)), folder.write("large", "1 1:1\n".repeat(3800))];
    let loader = Libsvm::new(files).train().unwrap().pool_size(1).loader().batch_size(1000).build().unwrap();
    let small: Vec<_> = epoch(&loader, 0)
        .iter()
        .map(|b| ints(b["labels"].data().unwrap()).iter().filter(|&&label| label == 0).count())
        .collect();
    assert!(small.iter().all(|count| (20..80).contains(count)), "{small:?}");
}

#[test]
fn only_a_few_files_are_open_at_once() {
    let open = Arc::new(());
    let most = Arc::new(AtomicUsize::new(0));
    let peak = most.clone();
    let reader = ProviderReader::train((0..200).map(|file| file.to_string()), (Index(4000),), move |_| {
        let held = open.clone();
        peak.fetch_max(Arc::strong_count(&held) - 1, SeqCst);
        Ok((0..4000).map(move |i| {
            let _file_is_open = &held;
            Ok((i,))
        }))
    });
    assert_eq!(
        reader.pool_size(1).loader().batch_size(8000).threads(2).build().unwrap().epoch(0).count(),
        100
    );
    assert!((2..=18).contains(&most.load(SeqCst)), "{most:?}");
}

#[test]
fn checks_name_file_sample_slot_and_reason() {
    fn failure<S: Schema>(slots: S, sample: fn(bool) -> S::Sample, words: &[&str]) {
        let reader =
            |slots| made(Phase::Eval, &[3, 900], slots, move |file, i| Ok(sample((file, i) == (1, 700))));
        let loader = reader(slots).loader().build().unwrap();
        refused(loader.epoch(0).last().unwrap(), &[&["1: ", "(sample 700)"], words].concat());
    }
    failure(
        (Dense(2).named("x"),),
        |bad| (vec![0.0; 2 + usize::from(bad)],),
        &["slot x", "3 values", "dimension is 2"],
    );
    failure((Index(5), Seq(Index(5))), |bad| (0, vec![4 + usize::from(bad)]), &["slot 1", "index 5"]);
    failure((Index(5),), |bad| (if bad { -1i64 as usize } else { 0 },), &["not below the dimension 5"]);
    failure((SparseBinary(9),), |bad| (vec![3, 1, if bad { 3 } else { 2 }],), &["column 3 is given twice"]);
    failure(
        (Sparse(9),),
        |bad| (vec![(if bad { usize::MAX } else { 2 }, 1.0)],),
        &["not below the dimension 9"],
    );
    let named = || Slots::new().with("a", Index(2));
    failure(
        named(),
        |bad| if bad { Record::new() } else { Record::new().with("a", 1) },
        &["slot a", "missing"],
    );
    failure(named(), |bad| Record::new().with(if bad { "b" } else { "a" }, 1), &["no slot named \"b\""]);
    failure(
        named(),
        |bad| if bad { Record::new().with("a", vec![1f32]) } else { Record::new().with("a", 1) },
        &["not a usize"],
    );
}

#[test]
fn a_generator_that_fails_or_panics_ends_the_pass_with_an_error() {
    for (panics, policy) in [(false, OnError::Fail), (true, OnError::Fail), (true, OnError::Skip)] {
        let sample = move |file, i| match (file, i) {
            (2, 600) if panics => panic!("on purpose"),
            (2, 600) => anyhow::bail!("on purpose"),
            _ => Ok((0,)),
        };
        let loader = made(Phase::Train, &[1000; 4], (Index(1),), sample)
            .pool_size(10)
            .loader()
            .on_error(policy)
            .cache_bytes(1 << 30)
            .build()
            .unwrap();
        for _ in 0..2 {
            let error = refused(loader.endless().last().unwrap(), &["2: ", "on purpose", "(sample 600)"]);
            assert_eq!(error.kind(), if panics { ErrorKind::Panic } else { ErrorKind::Callback });
        }
    }
    let always = made(Phase::Eval, &[usize::MAX], (Index(1),), |_, _| anyhow::bail!("worn out"));
    refused(
        always.loader().on_error(OnError::Skip).build().unwrap().epoch(0).last().unwrap(),
        &["more than 1000", "worn out"],
    );
    refused(indices(Phase::Eval, &[0]).loader().build().unwrap().endless().next().unwrap(), &["no batch"]);
}

#[test]
fn skipped_samples_leave_no_trace_and_are_counted_once_over_ranks() {
    let sample = |_, i: usize| Ok((vec![vec![i], vec![i]], vec![0.0; 1 + usize::from(i.is_multiple_of(3))]));
    let mut kept = Vec::new();
    let mut skipped = 0;
    for rank in 0..2 {
        let reader = made(Phase::Eval, &[10], (Seq(Seq(Index(10))), Dense(1)), sample);
        let loader = reader
            .loader()
            .batch_size(2)
            .on_error(OnError::Skip)
            .shard(Shard::new(rank, 2).unwrap())
            .build()
            .unwrap();
        for batch in epoch(&loader, 0) {
            assert_eq!(ints(batch[0].sub_starts().unwrap()), [0, 1, 2, 3, 4]);
            assert_eq!(*batch[0].data().unwrap(), batch.ids.repeat_interleave_self_int(2, 0, None));
            kept.extend(ints(&batch.ids));
        }
        skipped += loader.stats().skipped;
    }
    assert_eq!((kept, skipped), (vec![1, 2, 7, 8, 4, 5], 4));
}

/// A sample's slot as parts of steps, where a step is up to 3 distinct columns with values.
type Nest = Vec<Vec<Vec<(usize, f32)>>>;

fn nest(id: i64, slot: usize, kind: usize) -> Nest {
    let mut rng = Rng::new(id as u64 * 16 + slot as u64);
    let depth = kind / 4;
    let parts = if depth == 2 { rng.below(3) } else { 1 };
    let step = |rng: &mut Rng| {
        let start = rng.below(3);
        let len = [3, 1, rng.below(4), rng.below(4)][kind % 4];
        (0..len)
            .map(|i| ((start + i) % 3, if kind.is_multiple_of(2) { rng.below(99) as f32 } else { 1.0 }))
            .collect()
    };
    (0..parts)
        .map(|_| (0..if depth > 0 { rng.below(4) } else { 1 }).map(|_| step(&mut rng)).collect())
        .collect()
}

fn dense_step(step: &[(usize, f32)]) -> Vec<f32> {
    (0..3).map(|column| step.iter().find(|entry| entry.0 == column).map_or(0.0, |entry| entry.1)).collect()
}

/// Kinds 0 to 11 are dense, index, sparse and sparse binary at each depth.
pub fn random_reader(phase: Phase, counts: &[usize], kinds: &[usize]) -> ProviderReader<Slots> {
    macro_rules! each_kind {
        ($kind:expr, $then:ident) => {
            match $kind % 4 {
                0 => $then!(Dense(3), |step: &Vec<_>| dense_step(step)),
                1 => $then!(Index(3), |step: &Vec<(usize, f32)>| step[0].0),
                2 => $then!(Sparse(3), |step: &Vec<(usize, f32)>| step.clone()),
                _ => $then!(SparseBinary(3), |step: &Vec<(usize, f32)>| step
                    .iter()
                    .map(|entry| entry.0)
                    .collect::<Vec<_>>()),
            }
        };
    }
    let slots = kinds.iter().enumerate().fold(Slots::new(), |slots, (slot, kind)| {
        macro_rules! declare {
            ($step:expr, $value:expr) => {
                match kind / 4 {
                    0 => slots.with(format!("s{slot}"), $step),
                    1 => slots.with(format!("s{slot}"), Seq($step)),
                    _ => slots.with(format!("s{slot}"), Seq(Seq($step))),
                }
            };
        }
        each_kind!(kind, declare)
    });
    let kinds = kinds.to_vec();
    made(phase, counts, slots, move |file, i| {
        Ok(kinds.iter().enumerate().rev().fold(Record::new(), |record, (slot, &kind)| {
            let name = format!("s{slot}");
            let nest = nest(((file as i64) << 40) + i as i64, slot, kind);
            macro_rules! give {
                ($step:expr, $value:expr) => {{
                    let mut parts: Vec<Vec<_>> =
                        nest.iter().map(|part| part.iter().map($value).collect()).collect();
                    match kind / 4 {
                        0 => record.with(name, parts.remove(0).remove(0)),
                        1 => record.with(name, parts.remove(0)),
                        _ => record.with(name, parts),
                    }
                }};
            }
            each_kind!(kind, give)
        }))
    })
}

fn check_slot(slot: &SlotBatch, kind: usize, nests: &[Nest]) {
    let steps: Vec<f32> = nests.iter().flatten().flatten().flat_map(|step| dense_step(step)).collect();
    assert_eq!(floats(&slot.to_dense().unwrap()), steps);
    if !kind.is_multiple_of(4) {
        assert_eq!(floats(&slot.to_sparse().unwrap().to_dense(None, false)), steps);
        let bag = slot.bag().unwrap();
        let eye = Tensor::eye(3, tch_feed::tch::kind::FLOAT_CPU);
        let sums = Tensor::embedding_bag(
            &eye,
            &bag.indices,
            &bag.offsets,
            false,
            0,
            false,
            bag.weights.as_ref(),
            false,
        )
        .0;
        let sum = |nest: &Nest| {
            (0..3)
                .map(|c| nest.iter().flatten().map(|step| dense_step(step)[c]).sum::<f32>())
                .collect::<Vec<_>>()
        };
        assert_eq!(floats(&sums), nests.iter().flat_map(sum).collect::<Vec<_>>());
    }
    if kind >= 4 {
        let padded = slot.padded(-7.0).unwrap();
        let parts = nests.iter().map(Vec::len).max().unwrap();
        let lengths: Vec<_> = nests
            .iter()
            .flat_map(|nest| (0..parts).map(|part| nest.get(part).map_or(0, Vec::len) as i64))
            .collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        assert_eq!(ints(&padded.lengths), lengths);
        assert_eq!(
            ints(&padded.mask),
            lengths
                .iter()
                .flat_map(|&len| (0..longest).map(move |step| i64::from(step < len)))
                .collect::<Vec<_>>()
        );
        let real = padded.data.index(&[Some(&padded.mask)]);
        assert_eq!(floats(&if kind % 4 == 1 { real.one_hot(3).to_kind(Kind::Float) } else { real }), steps);
        assert!(ints(&padded.data.index(&[Some(padded.mask.logical_not())])).iter().all(|&fill| fill == -7));
    }
}

#[test]
fn each_sample_comes_once_and_intact_on_any_threads_with_or_without_the_cache() {
    let mut rng = Rng::new(1);
    for case in 0..48 {
        let kinds: Vec<_> = [case % 12].into_iter().chain((0..rng.below(3)).map(|_| rng.below(12))).collect();
        let counts: Vec<_> = (0..1 + rng.below(if case % 5 == 0 { 25 } else { 3 }))
            .map(|file| usize::from(file == 0) + rng.below(if case == 7 { 1500 } else { 20 }))
            .collect();
        let phase = [Phase::Train, Phase::Eval][rng.below(2)];
        let size = 1 + rng.below(30);
        let pool = 1 + rng.below(60);
        let overshoot = rng.chance(0.5);
        let window = rng.chance(0.3);
        let unit = rng.chance(0.3);
        let run = |threads, cache| {
            let cost = move |record: &Record| {
                if unit { 1 } else { record.get::<usize>("s0").map_or(2, |index| index * 5) }
            };
            let reader =
                random_reader(phase, &counts, &kinds).cost(cost).pool_size(pool).overshoot(overshoot);
            let reader = if window { reader.batch_by_length(3, cost) } else { reader };
            let loader =
                reader.loader().batch_size(size).threads(threads).cache_bytes(cache).build().unwrap();
            [epoch(&loader, 0), epoch(&loader, 1)]
        };
        let ids = |passes: &[Vec<ProviderBatch>; 2]| {
            passes.each_ref().map(|pass| pass.iter().map(|batch| ints(&batch.ids)).collect::<Vec<_>>())
        };
        let plain = run(1, 0);
        let cached = run(5, 1 << 30);
        assert!(ids(&plain) == ids(&cached) && ids(&plain) == ids(&run(2, 2000)), "case {case}");
        let all: Vec<_> = (0..)
            .zip(&counts)
            .flat_map(|(file, &count)| (0..count as i64).map(move |i| (file << 40) + i))
            .collect();
        for mut pass in ids(&plain).map(|pass| pass.concat()) {
            if phase == Phase::Train || window {
                pass.sort();
            }
            assert_eq!(pass, all);
        }
        for batch in &cached[1] {
            assert!(overshoot || batch.cost <= size || batch.samples == 1);
            for (slot, &kind) in kinds.iter().enumerate() {
                check_slot(
                    &batch[slot],
                    kind,
                    &ints(&batch.ids).into_iter().map(|id| nest(id, slot, kind)).collect::<Vec<_>>(),
                );
            }
        }
    }
}

#[test]
fn batching_by_length_pads_less_and_fixed_steps_go_round() {
    let reader = || made(Phase::Train, &[2000], (Seq(Index(1)),), |_, i| Ok((vec![0; i % 100],)));
    let cells = |reader: ProviderReader<_>| {
        epoch(&reader.loader().build().unwrap(), 0)
            .iter()
            .map(|b| b[0].padded(0.0).unwrap().data.numel())
            .sum::<usize>()
    };
    assert!(
        cells(reader().batch_by_length(20, |sample| sample.0.len())) < 110_000 && cells(reader()) > 180_000
    );
    let batches = data(indices(Phase::Train, &[6]).steps(5), 3);
    assert!(
        batches.len() == 5
            && batches.chunks(2).take(2).all(|pass| pass.concat().iter().collect::<HashSet<_>>().len() == 6)
    );
}

#[test]
fn dropping_the_short_batch_loses_no_full_one_when_sorting_by_length() {
    let loader = indices(Phase::Train, &[205])
        .batch_by_length(50, |sample| sample.0)
        .loader()
        .batch_size(10)
        .drop_last(true)
        .build()
        .unwrap();
    (0..5).for_each(|number| {
        assert_eq!(epoch(&loader, number).iter().map(|batch| batch.samples).collect::<Vec<_>>(), [10; 20])
    });
}

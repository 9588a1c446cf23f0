//! The engine's threads: none outlives its loader, and none holds up another.

use std::cell::{Cell, OnceCell};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use tch_feed::Rng;
use tch_feed::dataset::{Dataset, DatasetReader, Field, Row};
use tch_feed::provider::{Index, ProviderReader};

use crate::fixtures::*;
use crate::loader::rows;

#[test]
fn dropping_a_loader_joins_every_worker() {
    /// Holds a reference until its thread has ended, which takes a while.
    struct Marker(#[allow(dead_code)] Arc<()>);
    impl Drop for Marker {
        fn drop(&mut self) {
            thread::sleep(Duration::from_micros(300));
        }
    }
    thread_local!(static MARKER: OnceCell<Marker> = const { OnceCell::new() });
    for round in 0..1500 {
        let alive = Arc::new(());
        let shared = alive.clone();
        let data = Numbers(1000, move |_| {
            MARKER.with(|marker| {
                marker.get_or_init(|| Marker(shared.clone()));
            });
            Ok(())
        });
        let loader = DatasetReader::train(data).loader().batch_size(8).threads(6).build().unwrap();
        loader.epoch(0).next().unwrap().unwrap();
        drop(loader);
        assert_eq!(Arc::strong_count(&alive), 1, "a worker outlived loader {round}");
    }
}

#[test]
fn a_provider_that_waits_for_a_file_still_delivers_the_batches_before_it() {
    let (delivered, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let reader = ProviderReader::eval(["quick", "late"], (Index(9),), move |path| {
        if path.ends_with("late") {
            wait.lock().unwrap().recv_timeout(Duration::from_secs(20))?;
        }
        Ok((0..400).map(|i| Ok((i % 9,))))
    });
    let loader = reader.loader().batch_size(400).threads(2).build().unwrap();
    let mut batches = loader.epoch(0);
    batches.next().unwrap().unwrap();
    delivered.send(()).unwrap();
    assert_eq!(batches.map(Result::unwrap).count(), 1);
}

#[test]
fn a_cancelled_provider_opens_no_more_files() {
    let opened = Arc::new(Mutex::new(Vec::new()));
    let record = opened.clone();
    let files = (0..100).map(|file| file.to_string());
    // The first file that is drawn fails the pass, while others still wait for the one worker.
    let reader = ProviderReader::train(files, (Index(9),), move |path| {
        record.lock().unwrap().push(path.to_owned());
        thread::sleep(Duration::from_millis(100));
        Ok([Err::<(usize,), _>(anyhow::anyhow!("worn out"))])
    });
    let loader = reader.loader().threads(1).build().unwrap();
    let error = refused(loader.epoch(0).next().unwrap(), &["worn out"]);
    drop(loader);
    let opened = opened.lock().unwrap();
    let needed = 1 + opened.iter().position(|path| Some(&**path) == error.path()).unwrap();
    assert!(needed < 12 && opened.len() <= needed + 2, "{needed} of {opened:?}");
}

#[test]
fn a_closure_may_use_rayon_under_a_lock() {
    thread_local!(static HOLDS_THE_LOCK: Cell<bool> = const { Cell::new(false) });
    let data = Numbers(400, |_| {
        // A thread that waits inside rayon runs other jobs of its pool, and would take the lock twice.
        anyhow::ensure!(!HOLDS_THE_LOCK.replace(true), "this thread would wait for itself");
        (0..8).into_par_iter().for_each(|_| thread::sleep(Duration::from_micros(100)));
        HOLDS_THE_LOCK.set(false);
        Ok(())
    });
    let loader = DatasetReader::eval(data).loader().batch_size(1).prefetch(3).threads(6).build().unwrap();
    assert_eq!(epoch(&loader, 0).len(), 400);
}

/// Counts the samples that have been read.
#[derive(Clone, Default)]
struct Reads(Arc<(Mutex<usize>, Condvar)>);

impl Reads {
    fn add(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    /// Waits for so many reads, and gives their number once any further ones have had time to show.
    fn settled(&self, least: usize) -> usize {
        let (count, changed) = &*self.0;
        drop(
            changed
                .wait_timeout_while(count.lock().unwrap(), Duration::from_secs(60), |count| *count < least),
        );
        thread::sleep(Duration::from_millis(30));
        *count.lock().unwrap()
    }
}

/// Samples of 1,000 bytes, of which the first ends only after `least` have been read. It then sends their number.
struct Stalled {
    is_ragged: bool,
    least: usize,
    reads: Reads,
    seen: mpsc::Sender<usize>,
}

impl Dataset for Stalled {
    fn len(&self) -> usize {
        4000
    }

    fn fields(&self) -> Vec<Field> {
        vec![if self.is_ragged { Field::ragged::<u8>("x", &[]) } else { Field::new::<u8>("x", &[992]) }]
    }

    fn read(&self, index: usize, _: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        self.reads.add();
        if index == 0 {
            self.seen.send(self.reads.settled(self.least))?;
        }
        // The sample's id takes the other 8 bytes.
        Ok(if self.is_ragged { row.push("x", &[0u8; 992]) } else { row.set("x", &[0u8; 992]) }?)
    }
}

/// The samples that are read while the first one stalls, in batches of 10 with a budget for 20 batches.
fn reads_during_a_stall(is_ragged: bool, prefetch: Option<usize>, least: usize) -> usize {
    let (seen, count) = mpsc::channel();
    let data = Stalled { is_ragged, least, reads: Reads::default(), seen };
    let mut builder = DatasetReader::eval(data).loader().batch_size(10).threads(2).prefetch_bytes(200_000);
    if let Some(batches) = prefetch {
        builder = builder.prefetch(batches);
    }
    builder.build().unwrap().epoch(0).next().unwrap().unwrap();
    count.recv().unwrap()
}

#[test]
fn the_workers_go_on_past_a_slow_sample_as_far_as_the_settings_allow() {
    assert_eq!(reads_during_a_stall(false, None, 200), 200);
    assert_eq!(reads_during_a_stall(false, Some(5), 50), 50);
}

#[test]
fn ragged_items_count_against_the_budget() {
    // Their size is known only once they are read, so the batches under way may pass it.
    let reads = reads_during_a_stall(true, None, 200);
    assert!((200..=230).contains(&reads), "{reads}");
}

#[test]
fn slow_samples_change_no_batch() {
    let reads = Reads::default();
    let stalling = Numbers(3000, move |index| {
        reads.add();
        if index % 1000 == 0 {
            anyhow::ensure!(reads.settled(index + 900) >= index + 900, "the other workers were idle");
        }
        Ok(())
    });
    let deep = DatasetReader::eval(stalling).loader().batch_size(8).threads(6).build().unwrap();
    let plain =
        DatasetReader::eval(numbers(3000)).loader().batch_size(8).threads(1).prefetch(1).build().unwrap();
    assert!(epoch(&deep, 0).into_iter().map(rows).eq(epoch(&plain, 0).into_iter().map(rows)));
}

#[test]
fn a_slow_consumer_is_no_more_than_three_batches_behind() {
    let reads = Reads::default();
    let counter = reads.clone();
    let data = Numbers(4000, move |_| {
        counter.add();
        Ok(())
    });
    let loader = DatasetReader::eval(data).loader().batch_size(10).threads(1).build().unwrap();
    for (taken, batch) in (1..10).zip(loader.epoch(0)) {
        batch.unwrap();
        assert_eq!(reads.settled(10 * (taken + 3)), 10 * (taken + 3));
    }
}

#[test]
fn a_rank_starts_workers_for_its_share_of_the_cores() {
    const EXPECTED: &str = "TCH_FEED_TEST_WORKERS";
    if let Ok(expected) = std::env::var(EXPECTED) {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let started = |builder: tch_feed::LoaderBuilder<_>| {
            let before = threads();
            (builder.build().unwrap(), threads() - before)
        };
        let (_default, by_default) = started(DatasetReader::eval(numbers(9)).loader());
        let (_chosen, by_choice) = started(DatasetReader::eval(numbers(9)).loader().threads(5));
        assert_eq!((by_default, by_choice), (expected.parse().unwrap(), 5));
        return;
    }
    // The variables are the whole process's, so each case runs this test again in a process of its own.
    let cores = thread::available_parallelism().unwrap().get();
    let srun = "SLURM_STEP_TASKS_PER_NODE=1,2(x3) SLURM_NODEID=2";
    for (variables, workers) in [
        (format!("LOCAL_WORLD_SIZE=2 SLURM_CPUS_ON_NODE={cores}"), cores.div_ceil(2)),
        ("LOCAL_WORLD_SIZE=1000000".into(), 1),
        (format!("{srun} SLURM_CPUS_ON_NODE={cores}"), cores.div_ceil(2)),
        // The step has far more cores than this process may use, so srun has bound it.
        (format!("{srun} SLURM_CPUS_ON_NODE=1000000"), cores),
    ] {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()])
            .envs(variables.split(' ').filter_map(|pair| pair.split_once('=')))
            .env(EXPECTED, workers.to_string())
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("1 passed"), "{variables}: {printed}");
    }
}

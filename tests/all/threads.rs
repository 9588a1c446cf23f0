//! The engine's threads: none outlives its loader, and none holds up another.

use std::cell::{Cell, OnceCell};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use tch_feed::dataset::DatasetReader;
use tch_feed::provider::{Index, ProviderReader};

use crate::fixtures::*;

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

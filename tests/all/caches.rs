//! The cache of images: what a budget buys, who shares it, and that nothing can make it give a wrong batch.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tch::Tensor;
use tch_feed::images::{ImageBatch, ImageReader, ImageSet, Source, SourceImage};
use tch_feed::{KeptCache, Loader, LoaderBuilder, Shard};

use crate::fixtures::*;

const AMPLE: usize = 1 << 30;

fn builder(set: ImageSet) -> LoaderBuilder<ImageBatch> {
    ImageReader::train(set, 16).loader().batch_size(5).threads(1).drop_last(false).overlap_epochs(false)
}

fn images(loader: &Loader<ImageBatch>, number: u64) -> Tensor {
    joined(&epoch(loader, number))
}

/// Checks the epoch against one with no cache, and gives its misses.
#[track_caller]
fn misses_in(loader: &Loader<ImageBatch>, number: u64, set: ImageSet) -> u64 {
    let before = loader.stats().cache_misses;
    assert!(images(loader, number).equal(&images(&builder(set).build().unwrap(), number)));
    loader.stats().cache_misses - before
}

/// 40 smooth JPEGs of one size, in every sampling, progressive or not, and turned in every way.
fn smooth_photos() -> Folder {
    let folder = Folder::new();
    for n in 0..40 {
        let image = image::imageops::blur(&photo(160, 128, n as u64), 2.0);
        folder.write(&format!("c{}/{n}.jpg", n % 2), with_orientation(&jpeg(&image, n), 1 + n as u8 % 8));
    }
    folder
}

const PIXELS: usize = 40 * 160 * 128 * 4;

#[test]
fn a_budget_buys_pixels_if_all_fit_and_else_coefficients_for_as_many_as_it_can() {
    let folder = smooth_photos();
    let second_epoch = |budget| {
        let loader = builder(folder.set()).cache_bytes(budget).build().unwrap();
        assert_eq!(misses_in(&loader, 0, folder.set()), 40);
        let misses = misses_in(&loader, 1, folder.set());
        assert!(loader.stats().cache_bytes <= budget);
        (misses, loader.stats().cache_bytes)
    };
    let (misses, bytes) = second_epoch(PIXELS + PIXELS / 100);
    assert!(misses == 0 && bytes > PIXELS);

    let (misses, bytes) = second_epoch(PIXELS - PIXELS / 100);
    if cfg!(feature = "turbojpeg") && tch_feed::pixels::instruction_set() != "plain" {
        assert!(misses == 0 && bytes < PIXELS / 3, "{misses} and {bytes}");
    }
    let (misses, _) = second_epoch(bytes / 2);
    assert!((14..=26).contains(&misses), "{misses}");
}

#[test]
fn other_formats_keep_their_pixels() {
    let folder = Folder::new();
    for n in 0..10 {
        folder.write(&format!("c{}/{n}.png", n % 2), encode(&photo(50, 40, n), "png"));
    }
    let loader = builder(folder.set()).cache_bytes(5 * (50 * 40 * 4 + 160)).build().unwrap();
    assert_eq!([0, 1].map(|number| misses_in(&loader, number, folder.set())), [10, 5]);
}

#[test]
fn ranks_pool_their_budgets_and_have_what_any_of_them_decoded() {
    let folder = smooth_photos();
    let rank = |rank| builder(folder.set()).shard(Shard::new(rank, 4).unwrap());
    let ranks =
        [0, 1, 2, 3].map(|number| rank(number).cache_bytes(PIXELS / 4 + PIXELS / 100).build().unwrap());
    // A rank hears of those that have joined after it within a moment.
    std::thread::sleep(Duration::from_millis(50));
    for number in 0..3 {
        for (own, loader) in ranks.iter().enumerate() {
            assert!(images(loader, number).equal(&images(&rank(own).build().unwrap(), number)));
        }
    }
    for stats in ranks.map(|loader| loader.stats()) {
        assert!(stats.cache_misses == 10 && stats.cache_bytes > PIXELS, "{stats}");
    }
}

#[test]
fn validation_takes_from_trainings_cache_and_other_settings_get_their_own_pixels() {
    let folder = smooth_photos();
    for budget in [AMPLE, PIXELS / 2] {
        let training = builder(folder.set()).cache_bytes(budget).build().unwrap();
        epoch(&training, 0);
        let readers = [
            (ImageReader::eval(folder.set(), 20), true),
            (ImageReader::eval(folder.set(), 20).exif_orientation(false), false),
            (ImageReader::eval(folder.set(), 24).exif_orientation(false), false),
        ];
        for (reader, shares) in readers {
            let loader = reader.clone().loader().cache_bytes(1 << 18).build().unwrap();
            assert!(images(&loader, 0).equal(&images(&reader.loader().build().unwrap(), 0)));
            assert_eq!(loader.stats().cache_hits > 0, shares);
        }
        let strict =
            ImageReader::eval(folder.set(), 20).max_pixels(99).loader().cache_bytes(1).build().unwrap();
        refused(strict.epoch(0).next().unwrap(), &["over the limit of 99"]);
    }
}

#[test]
fn a_replaced_image_is_decoded_again_even_with_its_old_size_and_time() {
    let [folder, kept] = [(); 2].map(|()| Folder::new());
    let write = |name: &str, value: u8| {
        let file = folder.write(name, [&b"P5 1 1 255 "[..], &[value]].concat());
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    write("a/0.pgm", 1);
    write("b/0.pgm", 2);
    // Until then a file is too young to be known by its times.
    let settle = || std::thread::sleep(Duration::from_millis(2100));
    settle();
    let open =
        |keeps| builder(folder.set()).cache_bytes(AMPLE).keep_cache(keeps).cache_folder(kept.root()).build();
    let running = [false, true].map(|keeps| open(keeps).unwrap());
    let misses = |number| running.each_ref().map(|loader| misses_in(loader, number, folder.set()));
    assert_eq!([misses(0), misses(1)], [[2, 2], [0, 0]]);
    write("a/0.pgm", 3);
    assert_eq!(misses(2), [1, 1]);
    write("a/0.pgm", 4);
    settle();
    assert_eq!(misses_in(&open(true).unwrap(), 0, folder.set()), 1);
    assert_eq!(misses(3), [1, 0]);
}

#[test]
fn a_source_is_read_each_time_unless_it_tells_its_versions() {
    #[derive(Default)]
    struct Database {
        value: AtomicUsize,
        reads: AtomicUsize,
        has_versions: bool,
    }
    struct Connection(Arc<Database>);
    impl Source for Connection {
        fn len(&self) -> usize {
            1
        }

        fn read(&self, _: usize) -> anyhow::Result<SourceImage> {
            self.0.reads.fetch_add(1, SeqCst);
            Ok(SourceImage::file([&b"P5 1 1 255 "[..], &[self.0.value.load(SeqCst) as u8]].concat()))
        }

        fn version(&self, _: usize) -> Option<u64> {
            self.0.has_versions.then(|| self.0.value.load(SeqCst) as u64)
        }
    }
    for (has_versions, reads) in [(false, 3), (true, 2)] {
        let database = Arc::new(Database { has_versions, ..Database::default() });
        let set = ImageSet::new(Connection(database.clone())).unwrap();
        let loader = ImageReader::eval(set, 1).format(raw()).loader().cache_bytes(AMPLE).build().unwrap();
        for value in [5, 5, 6] {
            database.value.store(value, SeqCst);
            assert_eq!(ints(&images(&loader, 0))[0], value as i64);
        }
        assert_eq!((database.reads.load(SeqCst), loader.stats().cache_hits), (reads, 1));
    }
}

#[test]
fn equal_versions_never_give_the_image_of_another_row_or_source() {
    struct Unchanging(u8);
    impl Source for Unchanging {
        fn len(&self) -> usize {
            2
        }

        fn read(&self, index: usize) -> anyhow::Result<SourceImage> {
            Ok(SourceImage::file([&b"P5 1 1 255 "[..], &[self.0 + index as u8]].concat()))
        }

        fn version(&self, _: usize) -> Option<u64> {
            Some(0)
        }
    }
    let [low, high] = [10, 100].map(|first| ImageSet::new(Unchanging(first)).unwrap());
    let both = ImageSet::concat([low.clone(), high.clone()]).unwrap();
    let loaders = [low, high, both]
        .map(|set| ImageReader::eval(set, 1).format(raw()).loader().cache_bytes(AMPLE).build().unwrap());
    for number in 0..2 {
        let values = loaders
            .each_ref()
            .map(|loader| ints(&epoch(loader, number)[0].images.select(1, 0).flatten(0, -1)));
        assert_eq!(values, [vec![10, 11], vec![100, 101], vec![10, 11, 100, 101]]);
    }
}

#[test]
fn a_dark_image_of_16_bits_is_judged_by_the_set_that_it_is_read_with() {
    let folder = Folder::new();
    for (n, value) in [1000u16, 60_000].into_iter().enumerate() {
        folder.write(&format!("a/{n}.pgm"), [&b"P5 1 1 65535 "[..], &value.to_be_bytes()].concat());
    }
    let loader = |set| ImageReader::eval(set, 1).loader().cache_bytes(AMPLE).build().unwrap();
    let with_bright = loader(folder.set());
    assert!(images(&with_bright, 0).equal(&images(&with_bright, 1)) && with_bright.stats().cache_hits == 2);
    refused(loader(folder.set().subset(&[0]).unwrap()).epoch(0).next().unwrap(), &["nearly black"]);
}

#[test]
fn a_kept_cache_starts_warm_and_may_be_cut_or_removed_under_a_running_loader() {
    let folder = smooth_photos();
    for budget in [AMPLE, PIXELS / 2] {
        let kept = Folder::new();
        let open =
            || builder(folder.set()).cache_bytes(budget).keep_cache(true).cache_folder(kept.root()).build();
        assert_eq!(misses_in(&open().unwrap(), 0, folder.set()), 40);
        let loader = open().unwrap();
        assert!(misses_in(&loader, 0, folder.set()) < 40);

        let [cache] = <[_; 1]>::try_from(KeptCache::list(Some(kept.root()))).unwrap();
        for file in fs::read_dir(cache.folder()).unwrap() {
            let file = fs::File::options().write(true).open(file.unwrap().path()).unwrap();
            file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        }
        assert!(misses_in(&loader, 1, folder.set()) >= 15);
        cache.remove().unwrap();
        assert!(misses_in(&loader, 2, folder.set()) < 40);
        assert_eq!(misses_in(&open().unwrap(), 0, folder.set()), 40);
    }
}

#[test]
fn keeping_is_refused_where_it_could_not_be_done() {
    let folder = Folder::photos(2, 2);
    let kept = || builder(folder.set()).keep_cache(true);
    refused(kept().build().map(drop), &["keep_cache needs a budget", "cache_bytes"]);
    refused(
        kept().cache_bytes(1).cache_folder(folder.path("c0/00.jpg")).build().map(drop),
        &["00.jpg", "cache_folder"],
    );
    let dataset = tch_feed::dataset::DatasetReader::eval(numbers(3)).loader();
    refused(dataset.cache_bytes(1).keep_cache(true).build().map(drop), &["only for images and episodes"]);
}

#[cfg(feature = "cli")]
mod processes {
    use std::process::{Child, Stdio};

    use super::*;
    use crate::command::*;

    const TRAIN: &str = "images . --train --size 16 --batch-size 5";

    fn dumped(folder: &Folder, shell: &str, flags: &str, expected: &[&str]) -> Vec<(String, Tensor)> {
        run_telling(folder, shell, &format!("dump {TRAIN} --out .d.npz {flags}"), expected);
        Tensor::read_npz(folder.path(".d.npz")).unwrap()
    }

    fn misses(folder: &Folder, flags: &str) -> u64 {
        json(folder, "", &format!("bench {TRAIN} --epochs 1 {flags}"))["cache_misses"].as_u64().unwrap()
    }

    fn endless(folder: &Folder, flags: &str) -> Child {
        let mut command = command(folder, "", &format!("bench {TRAIN} --epochs 1000000 {flags}"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    fn kill(mut process: Child) {
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// Whether the loader's cache comes to hold more than so many bytes.
    fn grows_past(loader: &Loader<ImageBatch>, bytes: usize) -> bool {
        (0..300_000).any(|_| {
            std::thread::sleep(Duration::from_micros(200));
            loader.stats().cache_bytes > bytes
        })
    }

    #[test]
    fn a_cache_in_memory_outlives_the_process_that_filled_it_and_goes_with_the_last() {
        let folder = smooth_photos();
        let filler = endless(&folder, "--cache-mb 100 --threads 1");
        let watcher = builder(folder.set()).cache_bytes(1).build().unwrap();
        let was_filled = grows_past(&watcher, PIXELS);
        kill(filler);
        // The last entry may have been written without its index.
        assert!(was_filled && misses_in(&watcher, 0, folder.set()) <= 1);
        drop(watcher);
        assert!(misses(&folder, "--cache-mb 100") >= 40);
        assert!(!folder.path(".cache").exists());
    }

    #[test]
    fn processes_that_are_stopped_or_killed_while_they_fill_a_cache_spoil_nothing() {
        let folder = smooth_photos();
        let expected = dumped(&folder, "", "", &[]);
        for flags in ["--cache-mb 100", "--cache-mb 100 --keep-cache"] {
            let watcher = builder(folder.set()).cache_bytes(1).keep_cache(flags.ends_with("keep-cache"));
            let watcher = watcher.cache_folder(folder.path(".cache/tch-feed")).build().unwrap();
            let [stopped, killed] = [0, 1].map(|seed| endless(&folder, &format!("{flags} --seed {seed}")));
            let had_begun = grows_past(&watcher, 0);
            // SAFETY: the process is our child.
            unsafe { libc::kill(stopped.id() as _, libc::SIGSTOP) };
            kill(killed);
            let batches = dumped(&folder, "", flags, &[]);
            let later_misses = misses(&folder, flags);
            kill(stopped);
            assert!(had_begun && batches == expected && later_misses == 0, "{flags}");
        }
    }

    #[test]
    fn limits_on_files_and_addresses_cost_only_speed() {
        let folder = smooth_photos();
        let expected = dumped(&folder, "", "", &[]);
        assert!(dumped(&folder, "ulimit -f 500", "--cache-mb 100", &[]) == expected);
        assert!(dumped(&folder, "ulimit -v 30000000", "--cache-mb 100", &[]) == expected);
        assert!(dumped(&folder, "ulimit -f 200", "--cache-mb 100 --keep-cache", &[]) == expected);
    }

    #[test]
    fn a_full_disk_costs_only_speed() {
        let folder = smooth_photos();
        let expected = dumped(&folder, "", "", &[]);
        let flags = "--cache-mb 100 --keep-cache";
        assert!(dumped(&folder, "", flags, &[]) == expected);
        for full in ["entries", "index"] {
            let kept = KeptCache::list(Some(&folder.path(".cache/tch-feed"))).remove(0);
            for file in fs::read_dir(kept.folder()).unwrap().map(|file| file.unwrap().path()) {
                fs::remove_file(&file).unwrap();
                if file.file_name().unwrap().to_string_lossy().starts_with(full) {
                    std::os::unix::fs::symlink("/dev/full", file).unwrap();
                }
            }
            assert!(dumped(&folder, "", flags, &["nothing more is added to the cache"]) == expected);
        }
    }

    #[test]
    fn only_a_run_that_finds_its_kept_cache_full_says_so() {
        let folder = smooth_photos();
        let flags = "--cache-mb 1 --keep-cache --no-own-jpeg";
        assert!(
            dumped(&folder, "", flags, &[]) == dumped(&folder, "", flags, &["the kept cache of . is full"])
        );
    }

    #[test]
    fn the_command_shows_what_is_kept_and_clears_it() {
        let folder = smooth_photos();
        let cache = |flags: &str| {
            let output =
                command_as_given(&folder, "", &format!("cache --cache-folder .kept {flags}")).output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        };
        let flags = "--cache-mb 100 --keep-cache --cache-folder .kept";
        assert_eq!(cache(""), "nothing is kept\n");
        assert!(misses(&folder, flags) >= 40 && misses(&folder, flags) == 0);
        let shown = cache("");
        let set = folder.root().canonicalize().unwrap();
        assert!(
            shown.contains("MiB  decoded     used today") && shown.contains(set.to_str().unwrap()),
            "{shown}"
        );
        assert!(cache("--clear").ends_with("MiB  removed\n"));
        assert!(cache("") == "nothing is kept\n" && misses(&folder, flags) >= 40);
    }
}

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::Rng;

const AMPLE: u64 = 1 << 30;

fn key(number: usize) -> Key {
    Key::of(number.to_le_bytes())
}

fn entry(number: usize) -> Vec<u8> {
    let mut rng = Rng::new(number as u64);
    (0..rng.below(3000)).map(|_| rng.bits() as u8).collect()
}

fn offer(cache: &SharedCache, number: usize) -> bool {
    let bytes = entry(number);
    let (first, second) = bytes.split_at(bytes.len() / 3);
    cache.offer(&[key(number)], &[first, second], cache.budget())
}

/// How many of the first entries it has. None may be wrong.
fn found(cache: &SharedCache, count: usize) -> usize {
    let has =
        |&number: &usize| cache.get(key(number)).inspect(|bytes| assert!(*bytes == entry(number))).is_some();
    (0..count).filter(has).count()
}

/// The name keeps tests that run at the same time apart.
fn in_memory(name: &str, budget: u64) -> SharedCache {
    SharedCache::in_memory(Key::of(name).and_numbers(&[std::process::id().into()]), budget).unwrap()
}

fn on_disk(folder: &Path) -> SharedCache {
    SharedCache::on_disk(Some(folder), Contents::Decoded, key(0), Path::new("photos"), AMPLE)
        .unwrap()
        .unwrap()
}

fn file_of(cache: &SharedCache, kind: &str) -> PathBuf {
    cache.folder().unwrap().join(format!("{kind}-{VERSION}"))
}

#[test]
fn what_one_user_adds_all_have_until_the_last_has_gone() {
    let first = in_memory("shared", AMPLE);
    let second = in_memory("shared", AMPLE);
    assert!((0..50).all(|number| offer(&first, number)));
    assert_eq!(found(&second, 100), 50);
    assert_eq!(found(&in_memory("another", AMPLE), 100), 0);
    drop(first);
    assert_eq!(found(&in_memory("shared", AMPLE), 100), 50);
    drop(second);
    assert_eq!(found(&in_memory("shared", AMPLE), 100), 0);
}

#[test]
fn budgets_add_up_while_their_owners_live_and_are_never_passed() {
    let [first, second] = [10_000, 20_000].map(|budget| in_memory("pool", budget));
    assert_eq!(in_memory("pool", 5).budget(), 30_005);
    drop(first);
    let third = in_memory("pool", 30_000);
    assert_eq!(third.budget(), 50_000);
    let kept = (0..100).filter(|&number| offer(&third, number)).count();
    assert!((47_000..=50_000).contains(&third.bytes()), "{}", third.bytes());
    assert_eq!(found(&second, 100), kept);
}

#[test]
fn users_that_start_and_fill_at_once_have_one_cache() {
    let fill = |user: usize| {
        let cache = in_memory("at once", AMPLE);
        assert!((user..400).step_by(8).all(|number| offer(&cache, number)));
        cache
    };
    let caches = std::thread::scope(|scope| {
        Vec::from_iter((0..8).map(|user| scope.spawn(move || fill(user))))
            .into_iter()
            .map(|user| user.join().unwrap())
            .collect::<Vec<_>>()
    });
    assert!(caches.iter().all(|cache| found(cache, 400) == 400));
}

#[test]
fn any_damage_to_the_files_costs_only_misses_and_is_mended_by_adding_again() {
    let mut rng = Rng::new(1);
    let mut lost = 0;
    for _ in 0..100 {
        let folder = tempfile::tempdir().unwrap();
        let running = on_disk(folder.path());
        assert!((0..20).all(|number| offer(&running, number)));
        assert_eq!(found(&running, 20), 20);

        let file =
            File::options().write(true).open(file_of(&running, ["index", "entries"][rng.below(2)])).unwrap();
        let at = rng.below(file.metadata().unwrap().len() as usize) as u64;
        match rng.below(3) {
            0 => file.set_len(at).unwrap(),
            1 => file.write_all_at(&[rng.bits() as u8], at).unwrap(),
            _ => file.write_all_at(&entry(1000 + rng.below(1000)), at).unwrap(),
        }
        let later = on_disk(folder.path());
        lost += 20 - found(&later, 20);
        for cache in [&later, &running] {
            assert!((0..20).all(|number| cache.get(key(number)).is_some() || offer(cache, number)));
            assert_eq!(found(cache, 20), 20);
        }
        assert_eq!(found(&on_disk(folder.path()), 20), 20);
    }
    assert!(lost > 200, "{lost}");
}

#[test]
fn a_record_that_was_cut_anywhere_and_filled_up_gives_no_other_entry() {
    for kept_bytes in 0..32 {
        let folder = tempfile::tempdir().unwrap();
        let cache = on_disk(folder.path());
        assert!(offer(&cache, 0));
        File::options().write(true).open(file_of(&cache, "index")).unwrap().set_len(kept_bytes).unwrap();
        assert!(offer(&cache, 1));
        assert_eq!(found(&on_disk(folder.path()), 2), 1, "{kept_bytes}");
    }
}

#[test]
fn entries_whose_index_is_lost_give_back_their_room() {
    let folder = tempfile::tempdir().unwrap();
    let cache = on_disk(folder.path());
    assert!((0..10).all(|number| offer(&cache, number)));
    let half = cache.bytes();
    assert!((10..20).all(|number| offer(&cache, number)));
    File::options().write(true).open(file_of(&cache, "index")).unwrap().set_len(10 * 32).unwrap();
    drop(cache);
    let later = on_disk(folder.path());
    assert_eq!((later.bytes(), found(&later, 20)), (half, 10));
}

#[test]
fn the_files_of_another_version_are_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let cache = on_disk(folder.path());
    assert!(offer(&cache, 0));
    let others = ["index", "entries"].map(|kind| {
        let other = cache.folder().unwrap().join(format!("{kind}-0-0.0.1"));
        fs::rename(file_of(&cache, kind), &other).unwrap();
        other
    });
    assert_eq!(found(&on_disk(folder.path()), 1), 0);
    assert!(!others.iter().any(|other| other.exists()));
}

#[test]
fn a_kept_cache_is_listed_and_removed_without_the_users_files() {
    let folder = tempfile::tempdir().unwrap();
    let cache = on_disk(folder.path());
    assert!(offer(&cache, 0));
    let own = [cache.folder().unwrap().join("notes.txt"), folder.path().join("decoded/mine/index-1")];
    for file in &own {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "mine").unwrap();
    }
    let [kept] = <[_; 1]>::try_from(KeptCache::list(Some(folder.path()))).unwrap();
    assert!(kept.set == "photos" && kept.bytes >= cache.bytes() && kept.is_in_use());
    drop(cache);
    assert!(!kept.is_in_use());
    kept.remove().unwrap();
    assert!(KeptCache::list(Some(folder.path())).is_empty() && own.iter().all(|file| file.exists()));
}

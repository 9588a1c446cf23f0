//! An index never gives the labels of a shard that has been replaced.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use tch_feed::Shuffle;
use tch_feed::images::ImageReader;

use crate::fixtures::archives::{Members, tar};
use crate::fixtures::*;

/// Samples of one pixel whose labels are in JSON of 20 kB, which is too far from the image to be read with it.
fn far_labels(labels: &[i64]) -> Members {
    let notes = "x".repeat(20_000);
    let sample = |(id, label)| {
        let json = format!(r#"{{"label": {label}, "notes": "{notes}"}}"#);
        [(format!("{id}.pgm"), b"P5 1 1 255 a".into()), (format!("{id}.json"), json.into_bytes())]
    };
    labels.iter().enumerate().flat_map(sample).collect()
}

fn write_at(folder: &Folder, name: &str, members: &Members, seconds: u64) {
    let file = File::open(folder.write(name, tar(members))).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

fn delivered(folder: &Folder, shuffle: Shuffle) -> tch_feed::Result<i64> {
    let loader =
        ImageReader::eval(folder.listing("s.tar").read()?, 1).loader().shuffle_by(shuffle).build()?;
    loader.epoch(0).map(|batch| Ok(ints(&batch?.labels).iter().sum::<i64>())).sum()
}

#[test]
fn a_shard_that_is_replaced_with_its_size_and_time_is_indexed_again() {
    for (samples, is_beside) in [(4, false), (4, true), (100, false), (100, true)] {
        let folder = Folder::new();
        write_at(&folder, "s.tar", &far_labels(&vec![1; samples]), 7);
        if is_beside {
            folder.listing("s.tar").write_indexes().unwrap();
        }
        assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), samples as i64);
        write_at(&folder, "s.tar", &far_labels(&vec![2; samples]), 7);
        assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), 2 * samples as i64);
    }
}

#[test]
fn one_label_that_the_digest_misses_is_found_by_the_time_or_when_it_is_read() {
    let folder = Folder::new();
    let mut labels = vec![0; 100];
    write_at(&folder, "s.tar", &far_labels(&labels), 7);
    assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), 0);
    labels[3] = 1;
    write_at(&folder, "s.tar", &far_labels(&labels), 8);
    assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), 1);

    labels[3] = 2;
    write_at(&folder, "s.tar", &far_labels(&labels), 8);
    refused(delivered(&folder, Shuffle::Window), &["s.tar", "does not match its index"]);
    let told =
        refused(delivered(&folder, Shuffle::Global), &["s.tar", "does not match its index"]).to_string();
    fs::remove_file(told.split(' ').find(|word| word.ends_with(".index")).unwrap()).unwrap();
    assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), 2);

    for label in [3, 4] {
        labels[3] = label;
        write_at(&folder, "s.tar", &far_labels(&labels), 8);
        folder.listing("s.tar").write_indexes().unwrap();
        assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), label);
    }
}

#[test]
fn a_copy_of_a_shard_keeps_its_index() {
    let folder = Folder::new();
    write_at(&folder, "first.tar", &far_labels(&[1, 2]), 7);
    folder.listing("first.tar").write_indexes().unwrap();
    fs::copy(folder.path("first.tar"), folder.path("s.tar")).unwrap();
    fs::copy(folder.path("first.tar.index"), folder.path("s.tar.index")).unwrap();
    assert_eq!(delivered(&folder, Shuffle::Global).unwrap(), 3);
    assert!(!folder.path(".cache").exists());
}

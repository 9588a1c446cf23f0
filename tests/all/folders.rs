//! Folders of classes and of splits, as data sets really lay them out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use tch_feed::Phase;
use tch_feed::episodes::EpisodeReader;
use tch_feed::images::{ImageReader, ImageSet, Listing};

use crate::fixtures::*;

fn labels(set: tch_feed::Result<ImageSet>) -> Vec<i64> {
    set.unwrap().labels().collect()
}

fn validation(folder: &Folder) -> Vec<i64> {
    labels(Listing::new(folder.root()).phase(Phase::Eval).read())
}

#[test]
fn splits_are_known_by_their_usual_names_and_numbered_as_for_training() {
    let names = [
        ("train", "valid"),
        ("Train", "VAL"),
        ("Training", "Validation"),
        ("training_set", "dev set"),
        ("train2017", "val2017"),
        ("data/train", "data/eval"),
    ];
    for (train, val) in names {
        let classes = ["ant", "bee", "cat"].map(|class| format!("{train}/{class}/0.png")).join(" ");
        let folder = Folder::pictures(&classes);
        for class in ["ant", "cat"] {
            folder.write(&format!("{val}/{class}/0.png"), "");
        }
        assert_eq!(labels(Listing::new(folder.root()).read()), [0, 1, 2], "{train}");
        assert_eq!(validation(&folder), [0, 2], "{val}");
        std::fs::create_dir(folder.path(&format!("{val}/bee"))).unwrap();
        std::fs::create_dir(folder.path(&format!("{val}/aardvark"))).unwrap();
        assert_eq!(labels(ImageSet::split(folder.root(), "val")), [0, 2], "{val}");
        assert_eq!(labels(Listing::new(folder.path(val)).read()), [0, 2], "{val}");
    }
}

#[test]
fn a_class_called_train_or_valid_is_a_class() {
    assert_eq!(validation(&Folder::pictures("bus/0.png train/0.png")), [0, 1]);
    assert_eq!(validation(&Folder::pictures("invalid/0.png valid/0.png")), [0, 1]);
}

#[test]
fn classes_that_training_lacks_come_last_unless_all_are_new() {
    assert_eq!(validation(&Folder::pictures("train/b/0.png train/c/0.png val/a/0.png val/c/0.png")), [2, 1]);
    assert_eq!(validation(&Folder::pictures("train/b/0.png train/c/0.png val/x/0.png val/y/0.png")), [0, 1]);
}

#[test]
fn a_table_of_names_is_numbered_by_the_training_table() {
    let folder = Folder::pictures("a.png");
    folder.write("train.csv", "path,label\na.png,ant\na.png,bee\na.png,cat\n");
    folder.write("Valid.CSV", "path,label\na.png,cat\n");
    assert_eq!(validation(&folder), [2]);
}

#[test]
fn episodes_that_were_saved_with_a_splits_own_numbers_name_the_setting_that_resumes_them() {
    let folder = Folder::pictures(
        "train/a/0.png train/b/0.png train/c/0.png val/a/0.png val/a/1.png val/c/0.png val/c/1.png",
    );
    let reader = |set| EpisodeReader::eval(set, 4).ways(2).shots(1).queries(1).allow_training_classes(true);
    let loader = |set| reader(set).loader().build().unwrap();
    let position = loader(folder.listing("val").number_alone(true).read().unwrap()).position();
    refused(loader(ImageSet::split(folder.root(), "val").unwrap()).resume(&position), &["number_alone"]);
    assert_eq!(
        loader(folder.listing("val").number_alone(true).read().unwrap()).resume(&position).unwrap(),
        0
    );
}

#[test]
fn a_container_or_a_split_is_no_class() {
    for (paths, word) in [
        ("images/0.png", "give the table"),
        ("Test/0.png", "give the table"),
        ("pets/ant/0.png pets/bee/0.png", "give that folder"),
    ] {
        let folder = Folder::pictures(paths);
        refused(ImageReader::eval(folder.set(), 4).loader().build(), &[word]);
        refused(ImageReader::train(folder.set(), 4).loader().build(), &[word]);
    }
    let lone = Folder::pictures("ant/0.png ant/nest/1.png");
    assert_eq!(ints(&first(ImageReader::eval(lone.set(), 4).loader()).labels), [0, 0]);
}

#[test]
fn a_label_table_under_a_known_name_is_used() {
    let tables = [
        ("val_annotations.txt", "a.png\tn02\t0\t3\t9\t9\nb.png\tn01\t1\t1\t5\t5\n"),
        ("metadata.csv", "file_name,label\nimages/a.png,n02\nimages/b.png,n01\n"),
        ("labels.csv", "a.png,n02\nb.png,n01\n"),
        (
            "metadata.jsonl",
            "{\"file_name\": \"images/a.png\", \"label\": \"n02\"}\n{\"label\": \"n01\", \"file_name\": \"images/b.png\"}\n",
        ),
    ];
    for (name, text) in tables {
        let folder = Folder::pictures(
            "train/n00/0.png train/n01/0.png train/n02/0.png val/images/a.png val/images/b.png",
        );
        folder.write(&format!("val/{name}"), text);
        assert_eq!(labels(ImageSet::folder(folder.path("val"))), [2, 1], "{name}");
        assert_eq!(validation(&folder), [2, 1], "{name}");
    }
    let captioned = Folder::pictures("images/a.png");
    captioned.write("metadata.csv", "file_name,text\nimages/a.png,a cat\n");
    assert_eq!(captioned.set().classes(), ["images"]);
}

#[test]
fn cub_is_read_from_its_four_lists() {
    let folder = Folder::pictures("images/001.Auk/a.jpg images/001.Auk/b.jpg images/002.Jay/c.jpg");
    let images = folder.write("images.txt", "1 001.Auk/a.jpg\n2 001.Auk/b.jpg\n3 002.Jay/c.jpg\n");
    folder.write("image_class_labels.txt", "1 1\n2 1\n3 2\n");
    folder.write("train_test_split.txt", "1 0\n2 1\n3 0\n");
    let classes = folder.write("classes.txt", "1 001.Auk\n2 002.Jay\n");
    assert_eq!(labels(Listing::new(images).path_column("2").read()), [0, 0, 1]);
    assert_eq!(labels(Listing::new(folder.root()).read()), [0]);
    assert_eq!(validation(&folder), [0, 1]);
    assert_eq!(labels(Listing::new(folder.path("images")).classes_from(classes).read()), [0, 0, 1]);
}

#[test]
fn numerals_are_sorted_as_text_until_a_first_label_is_given() {
    let folder = Folder::pictures("1/0.png 10/0.png 2/0.png");
    assert_eq!(labels(Ok(folder.set())), [0, 1, 2]);
    assert_eq!(labels(folder.set().with_first_label(1)), [0, 9, 1]);
    refused(folder.set().with_first_label(2), &["\"1\"", "from 2"]);
}

#[test]
fn two_spellings_of_an_accent_are_one_class_and_two_foreign_bytes_are_two() {
    let folder = Folder::pictures("cafe\u{301}/0.png caf\u{e9}/0.png tea/0.png");
    assert_eq!(labels(Ok(folder.set())), [0, 0, 1]);
    assert_eq!(labels(folder.set().with_classes(&["tea", "caf\u{e9}"])), [1, 1, 0]);
    let list = folder.write("list.txt", "tea/0.png caf\u{e9}\ntea/0.png cafe\u{301}\n");
    assert_eq!(labels(ImageSet::list(list)), [0, 0]);

    let foreign = Folder::pictures("a/0.png b/0.png");
    for (from, to) in [("a", b"\xE8"), ("b", b"\xE9")] {
        std::fs::rename(foreign.path(from), foreign.root().join(OsStr::from_bytes(to))).unwrap();
    }
    assert_eq!(labels(foreign.set().with_classes(&["\\xe9", "\\xe8"])), [1, 0]);
}

#[test]
fn a_given_class_count_is_the_width_of_mixed_labels() {
    let folder = Folder::pictures("a/0.png b/0.png");
    let loader = ImageReader::train(folder.set().with_class_count(1000).unwrap(), 4).loader();
    assert_eq!(first(loader.map(|batch, rng| Ok(batch.mixup(1.0, rng)?))).labels.size(), [2, 1000]);
    refused(folder.set().with_class_count(1), &["given as 1", "own 2"]);
}

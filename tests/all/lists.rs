//! Lists and tables, as people really save them.

use std::path::PathBuf;

use tch_feed::images::ImageSet;
use tch_feed::provider::read_file_list;

use crate::fixtures::*;

fn read(text: impl AsRef<[u8]>) -> tch_feed::Result<Vec<(PathBuf, i64)>> {
    let folder = Folder::new();
    for name in ["a/my cat.jpg", "1,x.jpg", "c.jpg"] {
        folder.write(name, "");
    }
    let set = ImageSet::list(folder.write("list.txt", text))?;
    Ok((0..set.len())
        .map(|id| (set.path(id).strip_prefix(folder.root()).unwrap().into(), set.label(id)))
        .collect())
}

#[test]
fn every_way_of_saving_a_list_gives_the_same_set() {
    let spellings = [
        "a/my cat.jpg 900\nb/Größe.PNG 2\n",
        "\u{feff}path,label\na/my cat.jpg,900\n\u{feff}path,label\nb/Größe.PNG,2\n",
        "\u{feff}a/my cat.jpg 900\r\n\r\n  b\\Größe.PNG   2  \r\n\r\n",
        "a/my cat.jpg\t900\rb/Größe.PNG\t2",
        "Photos of 2024\n\npath label\n\"a/my cat.jpg\" 900\nb/Größe.PNG 2\n",
        "a/my cat.jpg,900\nb/Größe.PNG,2\n",
        "path,label\na/my cat.jpg,900.0\n,\nb/Größe.PNG,2.0\n",
        "\u{feff}\"File Name\";\" LABEL \"\r\n\"a\\my cat.jpg\";\"900,0\"\r\n;\r\n\"b\\Größe.PNG\";2\r\n",
        "sep=;\nMy \"export, v2;;\n;;\nLabel;Note;Path\n900;\"two\nlines\";a/my cat.jpg\n2;;b/Größe.PNG\n",
        ",path,label\n0,a/my cat.jpg,900\n1,b/Größe.PNG,2\n",
        "Unnamed: 0\timage\tclass\t\n0\ta/my cat.jpg\t9e2\t\n1\tb/Größe.PNG\t+2\t\n",
        "path, label\na/my cat.jpg, 900\npath, label\nb/Größe.PNG, \"2\"\n",
        "label,photo,split\n900,a/my cat.jpg,train\n2,b/Größe.PNG,train\n",
        ",0,1\n0,a/my cat.jpg,900\n1,b/Größe.PNG,2\n",
    ];
    for text in spellings {
        assert_eq!(
            read(text).unwrap(),
            [("a/my cat.jpg".into(), 900), ("b/Größe.PNG".into(), 2)],
            "{text:?}"
        );
    }
}

#[test]
fn names_are_numbered_in_sorted_order_and_bare_paths_have_no_label() {
    assert_eq!(read("1,x.jpg dog\n2.jpg cat\n").unwrap(), [("1,x.jpg".into(), 1), ("2.jpg".into(), 0)]);
    assert_eq!(read("a b.jpg\nc.jpg\n").unwrap(), [("a b.jpg".into(), -1), ("c.jpg".into(), -1)]);
    assert_eq!(read("id,path\n7,c.jpg\n").unwrap(), [("c.jpg".into(), -1)]);
}

#[test]
fn what_is_ambiguous_is_refused_with_file_line_and_cause() {
    let long = format!("a.jpg 1\n{}.jpg 1\n", "x".repeat(2 << 20));
    let cases: [(&[u8], &[&str]); 18] = [
        (b"", &["empty"]),
        (b"a.jpg,1\nb.jpg,2\nc.jpg,about 3\n", &["line 3", "not a number"]),
        (b"a.jpg,1 200\nb.jpg,1 200\n", &["line 1", "thousands"]),
        (b"a.jpg cat\nb.jpg Cat\n", &["line 2", "\"cat\" and \"Cat\""]),
        (b"a.jpg 1\r\n\r\nb.jpg\r\n", &["line 3", "no label"]),
        (b"a.jpg 1\nb.jpg -1\n", &["line 2", "\"-1\""]),
        (b"a.jpg 1\nb.jpg 0.5\n", &["line 2", "whole", "Listing::targets to values"]),
        ("a.jpg cat\nb.jpg ｃａｔ\n".as_bytes(), &["line 2", "one class or two"]),
        (b"path,label\na.jpg,1\nb.jpg,NaN\n", &["line 3", "NaN"]),
        (b"path;label\na.jpg;1.000\n", &["line 2", "thousands"]),
        (b"title\npath,label\n\na.jpg,\n", &["line 4", "label is missing"]),
        (b"path,label\na,b.jpg,1\n", &["line 2", "3 fields"]),
        (b"path,label,class\na.jpg,1,2\n", &["line 1", "\"label\" and \"class\""]),
        (b"path,breed\na.jpg,pug\n", &["line 1", "breed"]),
        (b"a.jpg golden retriever\n", &["line 1", "several words"]),
        (b"path,label,note\na.jpg,1,\"open\nb.jpg,2,x\n", &["line 2", "quote"]),
        (b"a.jpg 1\n\xE9.jpg 2\n", &["line 2", "UTF-8"]),
        (long.as_bytes(), &["line 2", "limit"]),
    ];
    for (text, words) in cases {
        refused(read(text), &[&["list.txt"], words].concat());
    }
}

#[test]
fn a_paddlehub_folder_has_phases_and_class_names() {
    let folder = Folder::pictures("img/1.jpg img/2.jpg img/3.jpg img/4.jpg");
    folder.write("label_list.txt", "\u{feff}roses\r\n\r\ntulips, wild\r\ndaisy\r\n\r\n");
    folder.write("train_list.txt", "img/1.jpg 1\n\nimg/2.jpg 0\n\n");
    folder.write("validate_list.txt", "img/3.jpg daisy\n");
    folder.write("test_list.txt", "img/4.jpg 3\n");
    let train = ImageSet::split(folder.root(), "train").unwrap();
    assert_eq!(
        (train.len(), train.classes()),
        (2, &["roses", "tulips, wild", "daisy"].map(String::from)[..])
    );
    assert_eq!(["val", "dev"].map(|name| ImageSet::split(folder.root(), name).unwrap().label(0)), [2, 2]);
    refused(ImageSet::split(folder.root(), "test"), &["test_list.txt", "label 3", "3 class names"]);
    refused(ImageSet::split(folder.root(), "other"), &["other_list.txt"]);
    refused(ImageSet::read_classes(folder.write("names.txt", "Label\nroses\n")), &["line 1", "header"]);
}

#[test]
fn both_mini_imagenet_layouts_are_found() {
    let folder = Folder::new();
    let flat = folder.write("images/n1_1.jpg", "");
    let nested = folder.write("data/test/n2/1.jpg", "");
    folder.write("val.csv", "filename,label\nn1_1.jpg,n1\n");
    assert_eq!(
        ["val", "test"].map(|name| ImageSet::split(folder.root(), name).unwrap().path(0)),
        [flat, nested]
    );
    let moved = folder.write("elsewhere/n1_1.jpg", "");
    assert_eq!(ImageSet::list_in(folder.path("val.csv"), folder.path("elsewhere")).unwrap().path(0), moved);
}

#[test]
fn a_file_list_names_files_that_exist() {
    let folder = Folder::new();
    let part = folder.write("parts/a 1.txt", "");
    assert_eq!(read_file_list(folder.write("list", "\u{feff}parts\\a 1.txt\r\n\r\n")).unwrap(), [part]);
    refused(read_file_list(folder.write("list", "\nparts/b.txt\n")), &["line 2", "b.txt"]);
}

#[test]
fn numerals_and_punctuation_as_class_names_shift_no_class() {
    let folder = Folder::pictures("a.jpg b.jpg");
    let set = ImageSet::list(folder.write("train_list.txt", "a.jpg 2\nb.jpg 1\n")).unwrap();
    let labels = |set: tch_feed::Result<ImageSet>| set.unwrap().labels().collect::<Vec<_>>();
    assert_eq!(labels(set.clone().with_classes(&["0", "1", "10", "2"])), [3, 1]);
    assert_eq!(labels(set.clone().with_classes(set.classes())), [2, 1]);
    folder.write("label_list.txt", "1\n2\n3\n");
    assert_eq!(labels(ImageSet::split(folder.root(), "train")), [2, 1]);
    assert_eq!(
        ImageSet::read_classes(folder.write("names", "a\n,\n\"\nb\n")).unwrap(),
        ["a", ",", "\"", "b"]
    );
}

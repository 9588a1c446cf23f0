//! Each piece of advice, followed, gives the right result.

use crate::command::*;
use crate::fixtures::*;

const SMALL: &str = "--size 4 --stretch --out d.npz";

fn data() -> Folder {
    let folder = Folder::pictures(
        "train/a.jpg train/b.jpg nest/pets/ant/0.png nest/pets/bee/0.png \
         s/train/ant/0.png s/train/bee/0.png s/test/bee/0.png bad/a/0.png",
    );
    folder.write("bad/a/1.png", "?");
    for (name, text) in [
        ("train_labels.csv", "train/a.jpg,pug\ntrain/b.jpg,dingo\n"),
        ("ids.csv", "id,breed\na,pug\nb,dingo\n"),
        ("bare.csv", "image_id,label\na,pug\nb,dingo\n"),
        ("moved.txt", "a.jpg 1\nb.jpg 0\n"),
        ("last.csv", "species,id\npug,train/a.jpg\ndingo,train/b.jpg\n"),
        ("breed.csv", "path,Breed\ntrain/a.jpg,pug\ntrain/b.jpg,dingo\n"),
        ("two.csv", "path,label,class\ntrain/a.jpg,1,7\ntrain/b.jpg,0,7\n"),
        ("wide.csv", "train/a.jpg,9,1\ntrain/b.jpg,9,0\n"),
        ("wide.txt", "train/a.jpg 9 1\ntrain/b.jpg 9 0\n"),
        ("person.csv", "path,id\ntrain/a.jpg,1\ntrain/b.jpg,0\n"),
        ("one.txt", "train/a.jpg 2\ntrain/b.jpg 1\n"),
        ("names.txt", "dingo\npug\n"),
    ] {
        folder.write(name, text);
    }
    folder
}

#[test]
fn advice_about_sets_leads_to_their_labels() {
    let folder = data();
    // The arguments, whether they are refused, the advice, the arguments that follow it, and the labels.
    let cases: [(&str, bool, &str, &str, &[i64]); 18] = [
        ("train", true, "such as ./train_labels.csv", "train_labels.csv", &[1, 0]),
        (
            "train",
            true,
            "read train without labels, with --split predict",
            "train --split predict",
            &[-1, -1],
        ),
        (
            "ids.csv",
            true,
            "give --extension jpg and give --root ./train",
            "ids.csv --extension jpg --root ./train",
            &[1, 0],
        ),
        (
            "bare.csv --root train",
            true,
            "give --extension jpg",
            "bare.csv --root train --extension jpg",
            &[1, 0],
        ),
        ("moved.txt", true, "give --root ./train", "moved.txt --root ./train", &[1, 0]),
        ("last.csv", true, "give --path-column 2", "last.csv --path-column 2 --label-column 1", &[1, 0]),
        (
            "last.csv --path-column 2 --train",
            true,
            "[\"species\"]",
            "last.csv --path-column 2 --label-column species",
            &[1, 0],
        ),
        ("breed.csv", true, "with --label-column", "breed.csv --label-column Breed", &[1, 0]),
        ("breed.csv", true, "with --split predict", "breed.csv --split predict", &[-1, -1]),
        ("two.csv", true, "choose one with --label-column", "two.csv --label-column label", &[1, 0]),
        ("wide.csv", true, "with --label-column", "wide.csv --label-column 3", &[1, 0]),
        ("wide.txt", true, "with --label-column", "wide.txt --label-column 3", &[1, 0]),
        ("person.csv --train", true, "with --label-column", "person.csv --label-column id", &[1, 0]),
        (
            "one.txt --classes names.txt",
            true,
            "give --first-label 1",
            "one.txt --classes names.txt --first-label 1",
            &[1, 0],
        ),
        ("nest", true, "in nest/pets are the classes", "nest/pets", &[0, 1]),
        ("s", true, "[\"test\", \"train\"] with --split", "s --split test", &[1]),
        ("bad", true, "give --skip-errors", "bad --skip-errors", &[0]),
        ("nest/pets --max-pixels 63", true, "raise --max-pixels", "nest/pets --max-pixels 64", &[0, 1]),
    ];
    for (arguments, is_refused, advice, followed, labels) in cases {
        let (has_run, told) = attempt(&folder, "", &format!("dump images {arguments} {SMALL}"));
        assert!(
            has_run != is_refused && told.contains(advice) && !told.contains("::"),
            "{arguments}: {told}"
        );
        let notice: &[&str] =
            if followed == "s --split test" { &["numbered as those of s/train"] } else { &[] };
        run_telling(&folder, "", &format!("dump images {followed} {SMALL}"), notice);
        assert_eq!(ints(&saved(&folder)["labels"]), labels, "{followed}");
    }
}

#[test]
fn skipping_is_not_advised_when_nothing_can_be_read() {
    let folder = Folder::new();
    folder.write("a/0.heic", "?");
    folder.write("a/1.heic", "?");
    let (has_run, told) = attempt(&folder, "", &format!("dump images . {SMALL}"));
    assert!(!has_run && told.contains("no sample of its batch") && !told.contains("skip"), "{told}");
}

#[test]
fn what_may_not_be_meant_is_refused_until_it_is_said() {
    let folder = Folder::pictures("a.png lone/b/0.png");
    save_model(&folder);
    folder.write("words.csv", "a.png,haze primary\na.png,clear primary\na.png,clear water\n");
    folder.write("dogs.csv", "a.png,golden retriever\na.png,labrador retriever\na.png,pug\n");
    folder.write("three", "a\nb\nc\n");
    let cases = [
        ("dump images words.csv --out d.npz", "lists of several labels"),
        ("dump images dogs.csv --out d.npz", ""),
        ("dump images words.csv --targets class --out d.npz", ""),
        ("eval images lone --model m.pt", "give the model's classes with --classes"),
        ("eval images lone --model m.pt --classes three", ""),
    ];
    for (arguments, cause) in cases {
        let (has_run, told) = attempt(&folder, "", arguments);
        assert!(
            has_run == cause.is_empty() && has_run == told.is_empty() && told.contains(cause),
            "{arguments}: {told}"
        );
    }
}

#[test]
fn a_flat_deep_image_names_the_range_that_restores_it() {
    let folder = Folder::new();
    let ramp = image::ImageBuffer::from_fn(4, 4, |x, _| image::Luma([x as u16 * 1365]));
    std::fs::create_dir(folder.path("a")).unwrap();
    ramp.save(folder.path("a/0.png")).unwrap();
    let (_, told) = attempt(&folder, "", &format!("dump images . {SMALL}"));
    assert!(told.contains("0 to 4095") && told.contains("--value-range"), "{told}");
    let images = &dump(&folder, "images . --size 4 --stretch --dtype u8 --value-range 0,4095")["images"];
    assert_eq!(ints(images)[..4], [0, 85, 170, 255]);
}

#[test]
fn advice_about_libsvm_leads_to_the_right_score() {
    let folder = Folder::new();
    save_traced(&folder, &[1, 2], |rows| rows.narrow(1, 0, 1));
    folder.write("rows", "1 0:-1 1:9\n2 0:3\n");
    let mut arguments = "eval libsvm rows --model m.pt --dim 300000 --max-batch-mb 1".to_owned();
    for (advice, flag) in [
        ("give --zero-based", " --zero-based"),
        ("lower --batch-size or raise --max-batch-mb", " --batch-size 1 --dim 2"),
        ("give --first-label 1", " --first-label 1"),
    ] {
        let (has_run, told) = attempt(&folder, "", &arguments);
        assert!(!has_run && told.contains(advice), "{told}");
        if flag.contains("--dim") {
            arguments = arguments.replace(" --dim 300000", "");
        }
        arguments += flag;
    }
    assert_eq!(json(&folder, "", &arguments)["top1"], 1.0);
}

#[test]
fn a_std_leaves_the_presets_mean_alone() {
    let folder = Folder::photos(2, 2);
    let arguments = "episodes . --ways 2 --shots 1 --queries 1 --episodes 1 --mini-imagenet --subtract-mean";
    let scaled = &dump(&folder, &format!("{arguments} --std 1"))["query"] * 255.0;
    assert!(gap(&scaled, &dump(&folder, arguments)["query"]) < 1e-3);
}

/// Were the library to reword a phrase, the command would go back to naming functions.
#[test]
fn every_phrase_that_gets_a_flag_is_in_the_library() {
    fn sources(folder: &std::path::Path) -> String {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let text = |path: std::path::PathBuf| {
            if path.is_dir() { sources(&path) } else { std::fs::read_to_string(path).unwrap() }
        };
        paths.filter(|path| !path.ends_with("bin")).map(text).collect()
    }
    let library = sources(concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref());
    let table = include_str!("../../src/bin/tch-feed/advice.rs");
    let phrases: Vec<_> = table.split('"').skip(1).step_by(4).collect();
    assert!(phrases.len() > 20);
    for phrase in phrases {
        assert!(library.contains(phrase), "{phrase}");
    }
}

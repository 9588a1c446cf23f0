//! Each piece of advice, followed, gives the right result.

use tch_feed::Setting;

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

#[test]
fn a_file_whose_name_reads_like_advice_is_printed_unchanged() {
    const NAME: &str = "set on_error(Skip) with Listing::root.png";
    let folder = Folder::pictures("bad/a/0.png");
    folder.write(&format!("bad/a/{NAME}"), "?");
    let (has_run, told) = attempt(&folder, "", &format!("dump images bad {SMALL}"));
    assert!(!has_run && told.contains(NAME) && told.contains("give --skip-errors"), "{told}");
    // A skip is a warning, and past the limit it is nested in an error.
    run_telling(&folder, "", &format!("dump images bad --skip-errors {SMALL}"), &[NAME]);
    fails(
        &folder,
        &format!("dump images bad --skip-errors --max-skips 0 {SMALL}"),
        &[NAME, "raise --max-skips"],
    );
}

#[test]
fn the_cures_of_an_error_can_be_followed_without_reading_its_text() {
    let folder = data();
    let listing = || folder.listing("bare.csv");
    let error = listing().read().unwrap_err();
    let cures: Vec<_> = error.cures().collect();
    let [extension, root] = cures[..] else { panic!("{cures:?}") };
    assert_eq!([extension.setting, root.setting], [Setting::Extension, Setting::Root]);
    assert!(error.to_string().contains("set Listing::extension to jpg and set Listing::root to"), "{error}");
    let set = listing().extension(&extension.values[0]).root(&root.values[0]).read().unwrap();
    assert_eq!(set.len(), 2);
    assert_eq!(folder.listing("absent.csv").read().unwrap_err().cures().count(), 0);
}

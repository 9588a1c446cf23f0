//! Several classes or values for each image.

use tch_feed::images::{ImageReader, ImageSet, Listing, Mix, Targets};
use tch_feed::tch::Tensor;

use crate::fixtures::*;

fn listing(folder: &Folder, table: &str, targets: Targets) -> Listing {
    Listing::new(folder.write("t.csv", table)).targets(targets)
}

fn rows(set: &ImageSet) -> Vec<Vec<f32>> {
    let labels = first(ImageReader::eval(set.clone(), 4).loader()).labels;
    let rows: Vec<Vec<f32>> = labels.try_into().unwrap();
    assert!((0..set.len()).all(|id| set.label_vector(id).unwrap() == rows[id]));
    rows
}

fn folder() -> Folder {
    Folder::pictures("a.png b.png c.png")
}

const FLAGS: [[f32; 3]; 3] = [[1.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.0, 1.0, 0.0]];

#[test]
fn lists_and_flags_in_any_usual_form_give_the_same_labels() {
    let named = ["cat", "dog", "owl"];
    let spaced = ["a cat", "dog", "the owl"];
    let cases: [(&str, &[&str]); 14] = [
        ("image_name,tags\na.png,owl cat\nb.png,\nc.png,dog\n", &named),
        ("Birds\n\npath;age;labels\na.png;3;a cat|the owl\nb.png;4;\nc.png;5;dog\n", &spaced),
        ("path,labels\na.png,\"a cat, the owl\"\nb.png,\nc.png,dog\n", &spaced),
        ("path,labels\na.png,\"['a cat', 'the owl']\"\nb.png,[]\nc.png,['dog']\n", &spaced),
        ("path,labels\na.png,['a cat' 'the owl']\nb.png,[]\nc.png,['dog']\n", &spaced),
        ("path\tlabels\na.png\t[\"cat\", \"owl\"]\nb.png\t[]\nc.png\t[\"dog\"]\n", &named),
        ("path,label\na.png,\"0,2\"\nb.png,\nc.png,1\n", &[]),
        ("path,label\na.png,[0 2]\nb.png,[]\nc.png,[1]\n", &[]),
        ("a.png 2 0\nb.png\nc.png 1\n", &[]),
        ("a.png,cat,owl\nb.png\nc.png,dog\n", &named),
        (",path,cat,dog,owl\n0,a.png,1,0,1\n1,b.png,0,0,0\n2,c.png,0,1.0,0\n", &named),
        ("path;cat;dog;owl\na.png;TRUE;False;yes\nb.png;no;0;0,0\nc.png;0;1;0\n", &named),
        ("image_id,cat,dog,owl\na.png,1,-1,1\nb.png,-1,-1,-1\nc.png,-1,1,-1\n", &named),
        ("path,owl,dog,cat\na.png,1,0,1\nb.png,0,0,0\nc.png,0,1,0\n", &["owl", "dog", "cat"]),
    ];
    let folder = folder();
    for (table, classes) in cases {
        let set = listing(&folder, table, Targets::MultiLabel).read().expect(table);
        assert_eq!(rows(&set), FLAGS, "{table}");
        assert_eq!(set.classes(), classes, "{table}");
    }
}

#[test]
fn values_in_any_usual_form_give_the_same_labels() {
    let tables = [
        "path,age,height\na.png,31,1.5\nb.png,-2,1e3\nc.png,0,0.125\n",
        "id;path;age;height\n1;a.png;31;1,5\n2;b.png;-2;1000\n3;c.png;0;0,125\n",
        "path,label\na.png,\"[31, 1.5]\"\nb.png,\"[-2, 1000]\"\nc.png,\"[0, 0.125]\"\n",
        "a.png 31 1.5\nb.png -2 1000\nc.png 0 .125\n",
        "a.png;31;1,5\nb.png;-2;1000\nc.png;0;0,125\n",
    ];
    let folder = folder();
    for table in tables {
        let set = listing(&folder, table, Targets::Values).read().expect(table);
        assert_eq!(rows(&set), [[31.0, 1.5], [-2.0, 1000.0], [0.0, 0.125]], "{table}");
    }
    let chosen = listing(&folder, tables[0], Targets::Values).label_columns(["Height", "2"]).read().unwrap();
    assert_eq!(rows(&chosen.subset(&[1, 0]).unwrap()), [[1000.0, -2.0], [1.5, 31.0]]);
}

#[test]
fn doubtful_cells_are_refused_with_their_line() {
    let cases: [(&str, Targets, &[&str]); 9] = [
        ("path,x,y\na.png,1,0\nb.png,-1,1\n", Targets::MultiLabel, &["3", "x is \"-1\""]),
        ("path,x,y\na.png,1,0\nb.png,1,\n", Targets::MultiLabel, &["3", "y is \"\""]),
        ("path,x,x\na.png,1,0\n", Targets::MultiLabel, &["twice"]),
        ("path,label\na.png,0 1\nb.png,1 0\n", Targets::MultiLabel, &["flag for each class"]),
        ("path,label\na.png,0 4\nb.png,NaN\n", Targets::MultiLabel, &["3", "NaN"]),
        ("path,age\na.png,3\nb.png,\n", Targets::Values, &["3", "not a number"]),
        ("path,age,remark\na.png,3,seen\n", Targets::Values, &["2", "remark", "Listing::label_columns"]),
        ("path;age\na.png;1,024\n", Targets::Values, &["2", "thousands"]),
        ("a.png 1 2\nb.png 1\n", Targets::Values, &["2", "the first has 2"]),
    ];
    let folder = folder();
    for (table, targets, words) in cases {
        refused(listing(&folder, table, targets).read(), &[&["t.csv"], words].concat());
    }
    refused(
        listing(&folder, "path,x,y\na.png,1,0\n", Targets::Class).label_columns(["x", "y"]).read(),
        &["Listing::targets"],
    );
    refused(Listing::new(Folder::photos(2, 1).root()).targets(Targets::Values).read(), &["no values"]);
}

#[test]
fn a_split_that_lacks_a_class_is_numbered_as_its_training_split() {
    let folder = folder();
    folder.write("train.csv", "path,labels\na.png,cat owl\nb.png,dog\n");
    folder.write("val.csv", "path,labels\nc.png,owl dog\n");
    let set = Listing::new(folder.root()).targets(Targets::MultiLabel).split("val").read().unwrap();
    assert_eq!(rows(&set), [[0.0, 1.0, 1.0]]);
    assert_eq!(rows(&set.with_classes(&["owl", "emu", "cat", "dog"]).unwrap()), [[1.0, 0.0, 0.0, 1.0]]);
}

#[test]
fn any_set_takes_them_and_they_are_mixed_and_fingerprinted() {
    let folder = folder();
    let set = ImageSet::unlabelled(folder.root()).unwrap();
    let lists =
        set.clone().with_multi_labels([vec![3, 1], vec![], vec![2]]).unwrap().with_first_label(1).unwrap();
    assert_eq!(rows(&lists), FLAGS);
    let values = set.clone().with_value_rows(FLAGS).unwrap();
    refused(set.clone().with_value_rows([[1.0]; 2]), &["3 images", "2 labels"]);
    refused(set.clone().with_value_rows([[f32::NAN]; 3]), &["finite"]);

    let loader = |set: &ImageSet| ImageReader::eval(set.clone(), 4).loader();
    let smoothed = |set| first(loader(set)).mix(Mix::new().label_smoothing(0.2), &mut tch_feed::Rng::new(0));
    assert!(gap(&smoothed(&lists).unwrap().labels, &(Tensor::from_slice2(&FLAGS) * 0.8 + 0.1)) < 1e-6);
    refused(smoothed(&values), &["values"]);
    let position = loader(&values).build().unwrap().position();
    refused(
        loader(&set.with_value_rows([[0.0; 3]; 3]).unwrap()).build().unwrap().resume(&position),
        &["targets"],
    );
}

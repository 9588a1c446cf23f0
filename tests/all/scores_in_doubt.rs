//! Scores with no settings. The library and the command line give the right one, or both refuse.

use tch_feed::Device;
use tch_feed::eval::{Model, Outputs, Report, Validation};
use tch_feed::images::{ImageReader, ImageSet, Targets};
use tch_feed::tch::{Kind, Tensor};

use crate::command::*;
use crate::fixtures::*;

fn scored(folder: &Folder, set: ImageSet, validation: Validation) -> tch_feed::Result<Report> {
    let loader = ImageReader::eval(set, 224).loader().batch_size(4).build()?;
    Model::load(folder.path("m.pt"), Device::Cpu)?.validation(validation).classify(&loader)
}

fn save(folder: &Folder, head: impl Fn(Tensor) -> Tensor) {
    save_traced(folder, &[2, 3, 4, 4], |images| head(images.mean_dim(&[2, 3][..], false, Kind::Float)));
}

/// Saves a model that has so many classes, and always answers with one.
fn save_constant(folder: &Folder, classes: i64, answer: i64) {
    let scores = Tensor::from(answer).one_hot(classes) * 5.0;
    save(folder, |means| means.narrow(1, 0, 1) * 0.0 + &scores);
}

const EVAL: &str = "eval images . --model m.pt --batch-size 4";

#[test]
fn probabilities_get_the_loss_of_their_logits() {
    let folder = Folder::photos(3, 3);
    let loss = || scored(&folder, folder.set(), Validation::new()).unwrap().loss();
    save(&folder, |means| means * 9.0);
    let of_logits = loss();
    save(&folder, |means| (means * 9.0).softmax(1, None));
    assert!((loss() - of_logits).abs() < 1e-4);
    assert!((json(&folder, "", EVAL)["loss"].as_f64().unwrap() - of_logits).abs() < 1e-4);
}

#[test]
fn sigmoids_are_refused_until_they_are_named() {
    let folder = Folder::photos(2, 12);
    save(&folder, |means| means.select(1, 0) * 9.0 - 2.0);
    let of_logits = scored(&folder, folder.set(), Validation::new()).unwrap();
    for outputs in [2, 1] {
        save(&folder, |means| (means.narrow(1, 0, outputs) * 9.0 - 2.0).sigmoid());
        refused(scored(&folder, folder.set(), Validation::new()), &["Validation::outputs"]);
    }
    fails(&folder, EVAL, &["--outputs"]);
    let named = scored(&folder, folder.set(), Validation::new().outputs(Outputs::Probabilities)).unwrap();
    assert!(named.top1() == of_logits.top1() && (named.loss() - of_logits.loss()).abs() < 1e-3);
    assert_eq!(json(&folder, "", &format!("{EVAL} --outputs probabilities"))["top1"], of_logits.top1());
}

#[test]
fn a_model_with_more_classes_than_a_sorted_set_needs_their_names() {
    let folder = Folder::pictures("bee/0.png");
    save_constant(&folder, 2, 1);
    refused(scored(&folder, folder.set(), Validation::new()), &["scores 2 classes", "with_classes"]);
    fails(&folder, EVAL, &["--classes"]);
    let named = folder.set().with_classes(&["ant", "bee"]).unwrap();
    assert_eq!(scored(&folder, named, Validation::new()).unwrap().top1(), 1.0);
    run(&folder, "", &format!("{EVAL} --split predict --predictions p.csv"));
}

#[test]
fn numerals_whose_two_orders_differ_are_refused_with_both_cures() {
    let paths: Vec<_> = (0..12).map(|class| format!("d/{class}/0.png")).collect();
    let folder = Folder::pictures(&format!("{} d/2/1.png d/2/2.png", paths.join(" ")));
    save_constant(&folder, 12, 2);
    let set = || ImageSet::folder(folder.path("d")).unwrap();
    refused(scored(&folder, set(), Validation::new()), &["first label to 0", "with_classes"]);
    assert_eq!(
        scored(&folder, set().with_first_label(0).unwrap(), Validation::new()).unwrap().top1(),
        3.0 / 14.0
    );

    let arguments = "eval images d --model m.pt";
    fails(&folder, arguments, &["--first-label 0", "--classes"]);
    assert_eq!(json(&folder, "", &format!("{arguments} --first-label 0"))["top1"], 3.0 / 14.0);
    // As text the third class is 10.
    assert_eq!(json(&folder, "", &format!("{arguments} --classes d"))["top1"], 1.0 / 14.0);
}

#[test]
fn too_many_scores_cost_auroc_with_a_reason_and_refuse_average_precision() {
    let folder = Folder::photos(3, 3);
    save(&folder, |means| means * 9.0);
    let few = Validation::new().max_scores(5);
    assert!(scored(&folder, folder.set(), few).unwrap().to_string().contains("raise Validation::max_scores"));
    let report = json(&folder, "", &format!("{EVAL} --max-scores 5"));
    assert!(report["no_auroc"].as_str().unwrap().contains("--max-scores"));

    folder.write("t.csv", "path,a,b,c\nc0/00.jpg,1,0,1\nc0/01.jpg,0,1,1\n");
    let set = folder.listing("t.csv").targets(Targets::MultiLabel).read().unwrap();
    let loader = ImageReader::eval(set, 4).loader().build().unwrap();
    let mut model = Model::load(folder.path("m.pt"), Device::Cpu).unwrap().validation(few);
    refused(model.multi_label(&loader), &["average precision", "Validation::max_scores"]);
    fails(&folder, "eval images t.csv --targets multi-label --model m.pt --max-scores 5", &["--max-scores"]);
}

#[test]
fn the_advice_for_masks_that_count_from_one_gives_their_score() {
    let folder = Folder::pictures("i/a.png");
    let mask = image::GrayImage::from_fn(8, 8, |x, _| [if x < 4 { 0 } else { 2 }].into());
    std::fs::create_dir(folder.path("m")).unwrap();
    mask.save(folder.path("m/a.png")).unwrap();
    let second_class = Tensor::from_slice(&[-5.0f32, 5.0]).view([1, 2, 1, 1]);
    save_traced(&folder, &[1, 3, 8, 8], |images| images.narrow(1, 0, 2) * 0.0 + &second_class);
    let arguments = "eval images i --masks m --size 8 --model m.pt";
    fails(&folder, arguments, &["give --masks-from-one"]);
    assert_eq!(json(&folder, "", &format!("{arguments} --masks-from-one"))["miou"], 1.0);
}

#[test]
fn the_resize_follows_the_size() {
    let folder = Folder::photos(1, 2);
    let own = first(ImageReader::eval(folder.set(), 56).loader()).images;
    assert_eq!(dump(&folder, "images . --size 56")["images"], own);
    assert_eq!(dump(&folder, "images . --size 56 --resize 64")["images"], own);
}

#[test]
fn ranks_of_the_command_with_different_models_are_not_merged() {
    let folder = Folder::photos(3, 2);
    save(&folder, |means| means * 9.0);
    std::fs::rename(folder.path("m.pt"), folder.path("other.pt")).unwrap();
    save(&folder, |means| means * -9.0);
    let port = free_port();
    let rank = |rank, model| {
        let variables = format!("export RANK={rank} WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={port}");
        attempt(&folder, &variables, &format!("eval images . --model {model}"))
    };
    let (has_run, told) = std::thread::scope(|scope| {
        scope.spawn(|| rank(1, "other.pt"));
        rank(0, "m.pt")
    });
    assert!(!has_run && told.contains("rank 1 has other weights"), "{told}");
}

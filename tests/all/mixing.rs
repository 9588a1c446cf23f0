//! Mixup and CutMix with a switch, and label smoothing.

use tch_feed::images::{ImageReader, ImageSet, Mix};
use tch_feed::pixels::{Picture, PixelFormat};
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::*;

/// A black image of class 0 and a white one of class 1, among 4 classes, with values of 0 and 1.
fn black_and_white() -> ImageReader {
    let set =
        ImageSet::from_pixels([0, 1], |index| Ok(Picture::from_fn(16, 16, |_, _| [255 * index as u8; 3])));
    ImageReader::train(set.unwrap().with_class_count(4).unwrap(), 16)
        .format(PixelFormat::new().normalize([0.0; 3], [1.0; 3]))
}

#[test]
fn each_kind_comes_as_often_as_asked_and_the_labels_follow_the_pixels() {
    let mix =
        Mix::new().mixup(20.0).cutmix(20.0).switch_probability(0.25).probability(0.8).label_smoothing(0.1);
    let loader = black_and_white().loader().map(move |batch, rng| Ok(batch.mix(mix, rng)?)).build().unwrap();
    let mut counts = [0i32; 3];
    for batch in loader.endless().take(1000).map(Result::unwrap) {
        let white = batch.images.mean_dim(&[1, 2, 3][..], false, Kind::Float);
        let shares = Tensor::stack(&[1.0 - &white, white.copy(), white.zeros_like(), white.zeros_like()], 1);
        assert!(gap(&batch.labels, &(shares * 0.9 + 0.025)) < 1e-5);
        let is_flat = batch.images.get(0).std(false).double_value(&[]) < 1e-6;
        let is_pure = gap(&white, &white.round()) < 1e-6;
        counts[if is_pure {
            0
        } else if is_flat {
            1
        } else {
            2
        }] += 1;
    }
    assert!(
        counts.iter().zip([200, 600, 200]).all(|(count, expected)| (count - expected).abs() < 50),
        "{counts:?}"
    );
}

#[test]
fn wrong_numbers_are_refused_whatever_is_drawn() {
    let mixed =
        |mix: Mix| first(black_and_white().loader()).mix(mix.probability(0.0), &mut tch_feed::Rng::new(0));
    refused(mixed(Mix::new().cutmix(0.0)), &["alpha is 0"]);
    refused(mixed(Mix::new().label_smoothing(2.0)), &["label smoothing is 2"]);
}

#[test]
fn an_image_is_mixed_with_another_and_not_with_its_own_repeat() {
    let set = ImageSet::from_pixels(0..12, |_| Ok(Picture::from_fn(4, 4, |_, _| [0; 3]))).unwrap();
    let mix = Mix::new().mixup(20.0);
    let loader = ImageReader::train(set, 4).loader().repeats(3).batch_size(12);
    let batch = first(loader.map(move |batch, rng| Ok(batch.mix(mix, rng)?)));
    assert_eq!(ints(&batch.labels.gt(0.0).sum_dim_intlist(1, false, Kind::Int64)), [2; 12]);
}

//! Episodes over a labelled image set.

use std::collections::HashSet;

use tch_feed::episodes::EpisodeReader;
use tch_feed::images::ImageReader;
use tch_feed::pixels::{Augment, Geometry};
use tch_feed::tch::Tensor;
use tch_feed::{OnError, Phase, Rng};

use crate::fixtures::*;

#[test]
fn episodes_have_distinct_classes_distinct_images_and_true_pixels() {
    let folder = Folder::photos(6, 7);
    let mut rng = Rng::new(1);
    let set = folder.set();
    let all = ImageReader::new(folder.set(), Phase::Eval, Geometry::stretch(8, 8));
    let all = first(all.loader().batch_size(42)).images;
    for seed in 0..25 {
        let ways = 1 + rng.below(6);
        let shots = 1 + rng.below(3);
        let queries = 1 + rng.below(4);
        let shuffled = rng.chance(0.5);
        let reader = EpisodeReader::train(set.clone(), 8)
            .ways(ways)
            .shots(shots)
            .queries(queries)
            .shuffle_queries(shuffled);
        let batch = first(reader.on_device(rng.chance(0.5)).loader().seed(seed).batch_size(3));
        assert_eq!(batch.support.size(), [3, ways as i64, shots as i64, 3, 8, 8]);
        assert!(
            shuffled
                || ints(&batch.query_labels.get(1))
                    == (0..ways * queries).map(|i| (i / queries) as i64).collect::<Vec<_>>()
        );
        let batch = batch.flat();
        for b in 0..3 {
            let both = |support: &tch_feed::tch::Tensor, query: &tch_feed::tch::Tensor| {
                tch_feed::tch::Tensor::cat(&[support.get(b), query.get(b)], 0)
            };
            let ids = both(&batch.support_ids, &batch.query_ids);
            let labels = ints(&both(&batch.support_labels, &batch.query_labels));
            assert_eq!(both(&batch.support, &batch.query), all.index_select(0, &ids));
            assert_eq!(ints(&ids).iter().collect::<HashSet<_>>().len(), ways * (shots + queries));
            let pairs: HashSet<_> =
                ints(&ids).into_iter().map(|id| set.label(id as usize)).zip(labels).collect();
            assert!(
                pairs.len() == ways && pairs.iter().map(|pair| pair.0).collect::<HashSet<_>>().len() == ways
            );
        }
    }
}

#[test]
fn evaluation_repeats_its_episodes_and_training_draws_all_images_evenly() {
    let folder = Folder::photos(4, 5);
    let loader = |reader: EpisodeReader| {
        reader
            .ways(2)
            .shots(1)
            .queries(1)
            .episodes(2000)
            .on_device(true)
            .loader()
            .batch_size(2000)
            .build()
            .unwrap()
    };
    let train = loader(EpisodeReader::train(folder.set(), 2));
    let eval = loader(EpisodeReader::eval(folder.set(), 2));
    assert_eq!(epoch(&eval, 0)[0].query_ids, epoch(&eval, 3)[0].query_ids);
    assert_ne!(epoch(&train, 0)[0].query_ids, epoch(&train, 3)[0].query_ids);
    let ids = ints(&epoch(&train, 0)[0].query_ids);
    assert!((0..20).all(|id| ids.iter().filter(|&&own| own == id).count().abs_diff(200) < 55));
}

#[test]
fn the_mini_imagenet_preset_has_raw_values_less_the_mean() {
    let folder = Folder::new();
    (0..2).for_each(|i| drop(folder.write(&format!("a/{i}.png"), encode(&photo(168, 84, 1), "png"))));
    let image = |subtract| {
        first(
            EpisodeReader::mini_imagenet(folder.set(), Phase::Eval, subtract)
                .ways(1)
                .shots(1)
                .queries(1)
                .loader(),
        )
        .query
        .get(0)
        .view([3, 84, 84])
    };
    let expected = chw(&photo(168, 84, 1)).slice(2, 0, 168, 2);
    assert_eq!(gap(&image(false), &expected), 0.0);
    assert!(gap(&(image(true).get(2) + 102.781_867_57), &expected.get(2)) < 1e-4);
}

#[test]
fn a_bad_image_is_replaced_from_its_class_or_drops_its_episode() {
    let folder = Folder::photos(2, 5);
    folder.write("c1/02.jpg", "broken");
    for on_device in [false, true] {
        let builder = |reader: EpisodeReader| {
            reader.ways(2).shots(1).queries(2).episodes(30).on_device(on_device).loader().batch_size(30)
        };
        let train = builder(EpisodeReader::train(folder.set(), 4)).on_error(OnError::Skip).build().unwrap();
        let ids = ints(&epoch(&train, 0)[0].query_ids);
        assert!(
            ids.len() == 120
                && !ids.contains(&7)
                && ids.chunks(2).all(|pair| pair[0] / 5 == pair[1] / 5 && pair[0] != pair[1])
        );
        assert_eq!(train.stats().skips[0].path, Some(folder.path("c1/02.jpg")));
        let eval = builder(EpisodeReader::eval(folder.set(), 4)).on_error(OnError::Skip).build().unwrap();
        let kept = epoch(&eval, 0)[0].query.size()[0] as u64;
        assert!(kept < 30 && kept + eval.stats().skipped == 30);
        refused(
            builder(EpisodeReader::eval(folder.set(), 4))
                .build()
                .and_then(|loader| loader.epoch(0).next().unwrap()),
            &["c1/02.jpg"],
        );
    }
}

#[test]
fn impossible_episodes_are_refused_with_the_numbers() {
    let folder = Folder::photos(3, 4);
    let reader = || EpisodeReader::train(folder.set(), 8).ways(3).shots(1).queries(3);
    refused(reader().ways(5).loader().build(), &["need 5 classes with at least 4 images", "has 3"]);
    refused(reader().queries(15).loader().build(), &["at least 16 images", "largest with 4"]);
    refused(reader().shots(0).loader().build(), &["shots is 0"]);
    refused(
        reader().on_device(true).augment(Augment::horizontal_flip(0.5)).loader().build(),
        &["augmentations"],
    );
    folder.write("few/1.jpg", "");
    refused(reader().loader().build(), &["need 4 images", "few with 1"]);
    assert!(ints(&first(reader().skip_small_classes(true).loader()).support_ids).iter().all(|&id| id < 12));
}

#[test]
fn rotations_make_four_classes_of_each() {
    let folder = Folder::photos(2, 3);
    let stretched = tch_feed::pixels::Geometry::stretch(6, 6);
    let upright = first(
        tch_feed::images::ImageReader::new(folder.set(), Phase::Eval, stretched).format(raw()).loader(),
    )
    .images;
    let reader = EpisodeReader::train(folder.set(), 6).shots(1).queries(2).rotations(true).format(raw());
    for on_device in [false, true] {
        let batch = first(reader.clone().ways(8).on_device(on_device).loader());
        let images = Tensor::cat(&[batch.support, batch.query], 2).flatten(0, 1).unbind(0);
        let ids = Tensor::cat(&[batch.support_ids, batch.query_ids], 2).flatten(0, 1).unbind(0);
        let class_and_turns = |(images, ids): (&Tensor, &Tensor)| {
            let turns = (0..4).find(|&turns| upright.index_select(0, ids).rot90(turns, [2, 3]) == *images);
            4 * (ints(ids)[0] / 3) + turns.unwrap()
        };
        for episode in images.iter().zip(&ids).map(class_and_turns).collect::<Vec<_>>().chunks_mut(8) {
            episode.sort();
            assert_eq!(episode, [0, 1, 2, 3, 4, 5, 6, 7]);
        }
    }
    refused(reader.ways(9).loader().build(), &["9-way", "has 8"]);
}

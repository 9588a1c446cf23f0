//! Sets that are joined end to end, or mixed in shares.

use std::collections::BTreeSet;

use tch_feed::images::{Column, ImageBatch, ImageReader, ImageSet};
use tch_feed::pixels::Picture;
use tch_feed::{Loader, LoaderBuilder, OnError, Rng, Shard, Shuffle};

use crate::fixtures::archives::{samples, tar};
use crate::fixtures::*;

fn plain(len: usize) -> ImageSet {
    ImageSet::from_pixels(vec![0; len], |_| Ok(Picture::from_fn(2, 2, |_, _| [0; 3]))).unwrap()
}

fn named(labels: &[i64], names: &[&str]) -> ImageSet {
    plain(labels.len()).with("labels", Column::classes(labels.iter().copied(), names).unwrap()).unwrap()
}

fn training(set: &ImageSet) -> LoaderBuilder<ImageBatch> {
    ImageReader::train(set.clone(), 2).loader().seed(4).drop_last(false)
}

/// The id and the part of each sample.
fn rows(batches: impl IntoIterator<Item = ImageBatch>) -> Vec<(i64, i64)> {
    batches.into_iter().flat_map(|batch| ints(&batch.ids).into_iter().zip(ints(&batch["parts"]))).collect()
}

fn epochs(loader: &Loader<ImageBatch>, count: u64) -> Vec<(i64, i64)> {
    rows((0..count).flat_map(|number| epoch(loader, number)))
}

#[test]
fn a_concatenation_of_any_formats_gives_the_batches_of_one_folder() {
    let photos = Folder::photos(4, 5);
    let all = photos.set();
    let ids = |range: std::ops::Range<usize>| Vec::from_iter(range);
    let out = Folder::new();
    let last = all.subset(&ids(8..20)).unwrap();
    out.write("s.tar", tar(&samples(&last, "cls", |label| all.classes()[label as usize].clone())));
    let shard = out.listing("s.tar").read().unwrap();
    assert_eq!(shard.class_count(), 3);

    let both = ImageSet::concat([all.subset(&ids(0..8)).unwrap(), shard]).unwrap();
    assert_eq!(both.classes(), all.classes());
    let batches = |set: &ImageSet| {
        epoch(&ImageReader::train(set.clone(), 8).loader().batch_size(5).build().unwrap(), 0)
    };
    assert_eq!(gap(&joined(&batches(&both)), &joined(&batches(&all))), 0.0);
    assert!(rows(batches(&both)).into_iter().all(|(id, part)| part == i64::from(id >= 8)));
    let by_windows = epochs(&training(&both).shuffle_by(Shuffle::Window).build().unwrap(), 1);
    assert_eq!(BTreeSet::from_iter(by_windows).len(), 20);
}

#[test]
fn classes_are_joined_by_name() {
    let join = |sets: [ImageSet; 2]| {
        ImageSet::concat(sets).map(|set| (set.classes().join(" "), Vec::from_iter(set.labels())))
    };
    let sorted = join([named(&[0, 1], &["cat", "owl"]), named(&[0, 1], &["ant", "owl"])]);
    assert_eq!(sorted.unwrap(), ("ant cat owl".into(), vec![1, 2, 0, 2]));
    let given = join([named(&[0, 1], &["owl", "cat"]), named(&[0, 1], &["ant", "owl"])]);
    assert_eq!(given.unwrap(), ("owl cat ant".into(), vec![0, 1, 2, 0]));
    assert_eq!(join([named(&[0, 5], &[]), named(&[2], &[])]).unwrap(), (String::new(), vec![0, 5, 2]));
    refused(join([named(&[0], &["cat"]), named(&[0], &[])]), &["only numbers", "with_classes"]);
    refused(join([named(&[0], &["cat"]), named(&[0], &["Cat"])]), &["one class or two"]);
    refused(join([named(&[0], &["cat"]), named(&[-1], &[])]), &["classes", "no labels"]);
}

#[test]
fn columns_follow_their_samples_through_joins_and_subsets() {
    let part = |texts: [&str; 2], weights: Column, corner: f32| {
        let set = plain(2).with("text", Column::text(texts))?.with("weight", weights)?;
        set.with_boxes([vec![([corner, 0.0, 2.0, 2.0], 7)], vec![]])
    };
    let a = part(["a0", "a1"], Column::integers([1, 2]), 0.0).unwrap();
    let b = part(["b0", "b1"], Column::values([0.5, 0.25]).unwrap(), 1.0).unwrap();
    let inner =
        ImageSet::concat([a.subset(&[1, 0]).unwrap(), b.clone()]).unwrap().subset(&[3, 1, 0]).unwrap();
    let batch = first(ImageReader::eval(ImageSet::concat([inner, b]).unwrap(), 2).loader());
    assert_eq!(batch.text("text").unwrap(), ["b1", "a0", "a1", "b0", "b1"]);
    assert_eq!(floats(&batch["weight"]), [0.25, 1.0, 2.0, 0.5, 0.25]);
    assert_eq!(ints(&batch["boxes.offsets"]), [0, 0, 1, 1, 2, 2]);
    assert_eq!(floats(&batch["boxes"].select(1, 0)), [0.0, 1.0]);
    assert_eq!(ints(&batch["parts"]), [0, 0, 0, 1, 1]);
    refused(ImageSet::concat([a.clone(), plain(2)]), &["same columns", "\"weight\""]);
    refused(
        ImageSet::concat([a.clone(), a.with("text", Column::integers([1, 2])).unwrap()]),
        &["text", "different kinds"],
    );
}

#[test]
fn shares_hold_in_every_stretch_and_each_part_is_shuffled_afresh() {
    let mut rng = Rng::new(1);
    for _ in 0..4 {
        let lens = [0; 2].map(|_| 8 + rng.below(20));
        let share = (2 + rng.below(7)) as f64 / 10.0;
        let set = ImageSet::mixture([(plain(lens[0]), share), (plain(lens[1]), 1.0 - share)]).unwrap();
        let order = epochs(&training(&set).batch_size(7).build().unwrap(), 8);
        assert_eq!(order.len(), 8 * set.len());
        for start in 0..order.len() {
            let mut count = 0.0;
            for (len, &(_, part)) in (1..).zip(&order[start..]) {
                count += f64::from(part == 0);
                assert!((count - share * f64::from(len)).abs() <= 1.0 + 1e-9);
            }
        }
        for (part, len) in (0..).zip(lens) {
            let ids: Vec<_> = order.iter().filter(|row| row.1 == part).map(|row| row.0).collect();
            let passes: BTreeSet<_> = ids.chunks_exact(len).collect();
            assert_eq!(passes.len(), ids.len() / len);
            assert!(passes.iter().all(|pass| BTreeSet::from_iter(*pass).len() == len));
        }
    }
}

#[test]
fn a_mixture_shards_and_resumes_on_any_number_of_ranks() {
    for shares in [[4.0, 1.0], [1.0, 1.0]] {
        let set = ImageSet::mixture([plain(100), plain(20)].into_iter().zip(shares)).unwrap();
        let rank = |rank, world: usize| {
            training(&set).batch_size(12 / world).shard(Shard::new(rank, world).unwrap()).build().unwrap()
        };
        let sorted = |mut rows: Vec<(i64, i64)>| {
            rows.sort_unstable();
            rows
        };
        let steps: Vec<_> = epoch(&rank(0, 1), 1).into_iter().map(|batch| sorted(rows([batch]))).collect();
        let stopped = rank(1, 2);
        assert_eq!(stopped.epoch(1).take(3).count(), 3);
        for world in [1, 2, 3, 4, 6] {
            let mut resumed = vec![Vec::new(); steps.len() - 3];
            for loader in (0..world).map(|number| rank(number, world)) {
                assert_eq!(loader.resume(&stopped.position()).unwrap(), 1);
                let own: Vec<_> = epoch(&loader, 1).into_iter().map(|batch| rows([batch])).collect();
                let parts = BTreeSet::from_iter(own.concat().into_iter().map(|row| row.1));
                assert_eq!(parts.len(), 2, "a rank of {world} got only one part");
                resumed.iter_mut().zip(own).for_each(|(all, own)| all.extend(own));
            }
            assert_eq!(Vec::from_iter(resumed.into_iter().map(sorted)), steps[3..]);
        }
        let other = ImageSet::mixture([(plain(100), 3.0), (plain(20), 1.0)]).unwrap();
        refused(training(&other).build().unwrap().resume(&stopped.position()), &["order"]);
    }
}

#[test]
fn a_bad_sample_is_replaced_from_its_own_part() {
    let flawed =
        ImageSet::from_bytes([0; 6], |index| Ok(if index < 3 { &b"P5 1 1 255 x"[..] } else { b"" })).unwrap();
    let set = ImageSet::mixture([(plain(94), 1.0), (flawed, 1.0)]).unwrap();
    let order = epochs(&training(&set).on_error(OnError::Skip).max_skips(1000).build().unwrap(), 1);
    assert_eq!(order.iter().filter(|row| row.1 == 1).count(), 50);
}

#[test]
fn a_mixture_is_refused_where_its_shares_would_be_lost() {
    let set = ImageSet::mixture([(plain(3), 1.0), (plain(3), 2.0)]).unwrap();
    refused(ImageReader::eval(set.clone(), 2).loader().build(), &["shares are for training"]);
    refused(training(&set).balanced().build(), &["by its shares"]);
    refused(training(&set.subset(&[0, 1]).unwrap()).build(), &["part 1", "no samples"]);
    refused(ImageSet::concat([set, plain(1)]), &["is a mixture"]);
    refused(ImageSet::concat([]), &["no sets"]);
    for share in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        refused(ImageSet::mixture([(plain(3), 1.0), (plain(3), share)]), &["shares"]);
    }
}

#[test]
#[cfg(feature = "cli")]
fn the_command_joins_or_mixes_its_paths() {
    use crate::command::{dump, fails};
    let folder = Folder::pictures("a/cat/0.png a/owl/0.png b/ant/0.png b/owl/0.png b/owl/1.png");
    let arrays = dump(&folder, "images a b --size 4");
    assert_eq!((ints(&arrays["labels"]), ints(&arrays["parts"])), (vec![1, 2, 0, 2, 2], vec![0, 0, 1, 1, 1]));
    let mixed = dump(&folder, "images a b --shares 0.8,0.2 --train --size 4 --batch-size 5");
    assert_eq!(ints(&mixed["parts"]).iter().sum::<i64>(), 1);
    fails(&folder, "dump images a b --shares 1 --train --out d.npz", &["one number for each PATH"]);
}

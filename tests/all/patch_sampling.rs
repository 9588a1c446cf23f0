//! Random positions and concentric patches.

use std::collections::HashSet;

use tch_feed::pixels::Augment;
use tch_feed::slides::{Annotations, Grid, Patch, PatchSet, Slide, SlideReader};
use tch_feed::tch::Tensor;

use crate::annotations::classed;
use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;
use crate::resume::resumes_exactly;

/// Two slides, whose tissue begins at x = 200 and x = 400.
fn grid(folder: &Folder) -> PatchSet {
    let slide = |glass| {
        Slide::open(folder.write(&format!("{glass}.svs"), Pyramid { glass, ..Pyramid::default() }.bytes()))
            .unwrap()
    };
    PatchSet::grid(&[slide(200), slide(400)], &Grid::new(32).min_tissue(0.5)).unwrap()
}

#[test]
fn random_positions_are_fresh_equally_many_for_each_slide_and_in_tissue() {
    let folder = Folder::new();
    let set = grid(&folder);
    let reader = SlideReader::train(set.clone(), 32).random_positions(300).format(raw());
    let loader = reader.clone().loader().batch_size(600).build().unwrap();
    let mut seen = HashSet::new();
    for number in 0..2 {
        let batch = epoch(&loader, number).remove(0);
        let slides = ints(&batch.slides);
        assert_eq!(slides.iter().sum::<i64>(), 300);
        let coords = ints(&batch.coords);
        let drawn = slides
            .iter()
            .zip(coords.chunks(2))
            .map(|(&slide, xy)| Patch::new(slide as usize, xy[0] as usize, xy[1] as usize));
        let drawn = PatchSet::new(set.slides(), drawn).unwrap();
        assert_eq!(
            first(SlideReader::eval(drawn.clone(), 32).format(raw()).loader().batch_size(600)).images,
            batch.images
        );
        for Patch { slide, x, y, .. } in drawn.patches() {
            assert!(x + 17 >= [200, 400][slide] && x + 32 <= 512 && y + 32 <= 384, "{slide} {x} {y}");
            seen.insert((slide, x, y));
        }
    }
    assert!(seen.len() > 1150, "{}", seen.len());
    resumes_exactly(|| reader.clone().random_positions(4).loader().batch_size(4), |batch| batch.coords);
}

#[test]
fn a_moved_patch_keeps_a_true_label_or_is_refused() {
    let folder = Folder::new();
    let set = grid(&folder);
    let annotations =
        Annotations::load(folder.write("a.json", classed(250, 50, 170, "inside").to_string())).unwrap();
    let labelled = set.label_by(&[annotations.clone(), annotations.clone()], Some("outside")).unwrap();
    let batch = first(SlideReader::train(labelled, 32).random_positions(1000).loader().batch_size(2000));
    for (corner, label) in ints(&batch.coords).chunks(2).zip(ints(&batch.labels)) {
        assert_eq!(
            annotations.class_at(corner[0] as f64 + 16.0, corner[1] as f64 + 16.0).is_none(),
            label == 1,
            "{corner:?}"
        );
    }
    let own = set.clone().with_labels((0..set.len() as i64).map(|id| id % 2)).unwrap();
    refused(
        SlideReader::train(own, 32).random_positions(99).loader().build(),
        &["200.svs", "labels of their own"],
    );
    let by_slide = set.clone().with_labels(set.patches().map(|patch| patch.slide as i64)).unwrap();
    let batch = first(SlideReader::train(by_slide, 32).random_positions(99).loader().balanced());
    assert_eq!(batch.labels, batch.slides);
}

#[test]
fn concentric_patches_share_their_centre_and_flips_and_reach_past_the_edge() {
    let folder = Folder::new();
    let path = folder.write("a.svs", Pyramid { levels: 3, ..Pyramid::default() }.bytes());
    let reader = |corners: &[[usize; 2]]| {
        let set = PatchSet::new([&path], corners.iter().map(|&[x, y]| Patch::new(0, x, y))).unwrap();
        SlideReader::eval(set, 32).format(raw())
    };
    let read = |level, corner| first(reader(&[corner]).level(level).loader()).images.get(0);
    let concentric = reader(&[[200, 100], [8, 352]]).concentric([1.0, 2.0, 4.0]);
    let scales = first(concentric.clone().loader()).views.remove(0);
    assert_eq!(
        scales.get(0),
        Tensor::stack(&[read(0, [200, 100]), read(1, [184, 84]), read(2, [152, 52])], 0)
    );
    // It begins 40 pixels left of the slide, and ends 48 below it.
    let widest = scales.get(1).get(2);
    assert_eq!(widest.narrow(2, 10, 22), read(2, [0, 304]).narrow(2, 0, 22));
    assert_eq!(
        [widest.narrow(2, 0, 10), widest.narrow(1, 20, 12)].map(|part| ints(&part.min())[0]),
        [255; 2]
    );

    let flipped = first(
        reader(&[[200, 100]; 9]).concentric([1.0, 2.0, 4.0]).augment(Augment::horizontal_flip(0.5)).loader(),
    );
    let are_flipped: Vec<_> = flipped.views[0]
        .unbind(0)
        .iter()
        .map(|own| (*own == scales.get(0), *own == scales.get(0).flip([3])))
        .collect();
    assert_eq!(are_flipped.into_iter().collect::<HashSet<_>>(), [(true, false), (false, true)].into());
    refused(concentric.clone().concentric([0.5]).loader().build(), &["from 1 to 1024"]);
    refused(concentric.resize(512).concentric([2000.0]).loader().build(), &["from 1 to 1024"]);
}

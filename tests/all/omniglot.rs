//! Omniglot sequences, and translation.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use tch_feed::omniglot::{
    OmniglotBatch, OmniglotReader, OmniglotSet, Protocol, translate, translate_by, translation_range,
};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{OnError, Rng};

use crate::fixtures::*;

/// The plain version: one pixel at a time.
fn shifted(image: &[i64], width: i64, (tx, ty): (i64, i64), background: i64) -> Vec<i64> {
    let height = image.len() as i64 / width;
    let pixel = |x: i64, y: i64| {
        if (0..width).contains(&x) && (0..height).contains(&y) {
            image[(y * width + x) as usize]
        } else {
            background
        }
    };
    (0..height * width).map(|i| pixel(i % width - tx, i / width - ty)).collect()
}

/// Every offset that loses no ink, found by trying them all.
fn allowed(image: &[i64], width: i64, background: i64) -> Vec<(i64, i64)> {
    let ink = |image: &[i64]| image.iter().filter(|&&value| value != background).count();
    let height = image.len() as i64 / width;
    let offsets = (-height..=height).flat_map(|ty| (-width..=width).map(move |tx| (tx, ty)));
    offsets
        .filter(|&offset| {
            if ink(image) == 0 {
                offset == (0, 0)
            } else {
                ink(&shifted(image, width, offset, background)) == ink(image)
            }
        })
        .collect()
}

#[test]
fn translation_is_a_plain_shift_over_exactly_the_allowed_range() {
    let mut rng = Rng::new(1);
    for case in 0..80 {
        let width = 1 + rng.below(7) as i64;
        let height = 1 + rng.below(6) as i64;
        let background = [0, 255, 9][case % 3];
        let density = [0.0, 1.0, 0.06, 0.15][case % 4];
        let image: Vec<_> = (0..width * height)
            .map(|_| if rng.chance(density) { 10 + rng.below(200) as i64 } else { background })
            .collect();
        let tensor = Tensor::from_slice(&image)
            .view([height, width])
            .to_kind([Kind::Uint8, Kind::Float][case / 4 % 2]);
        let offsets = allowed(&image, width, background);
        let least = offsets[0];
        let most = offsets[offsets.len() - 1];
        assert_eq!(
            ints(&translation_range(&tensor, background as f64).unwrap()),
            [least.0, most.0, least.1, most.1]
        );
        for &(tx, ty) in offsets.iter().chain(&[(2, -1), (-99, 0)]) {
            let moved = translate_by(&tensor, &Tensor::from_slice(&[tx, ty]), background as f64).unwrap();
            assert_eq!(
                (moved.kind(), ints(&moved)),
                (tensor.kind(), shifted(&image, width, (tx, ty), background))
            );
        }
        let moved =
            ints(&translate(&tensor.expand([20, 30, -1, -1], false), background as f64, &mut rng).unwrap());
        let expected: HashSet<_> =
            offsets.iter().map(|&offset| shifted(&image, width, offset, background)).collect();
        assert_eq!(moved.chunks(image.len()).map(Vec::from).collect::<HashSet<_>>(), expected);
    }
    refused(translate(&Tensor::from_slice(&[1f32]), 0.0, &mut rng), &["[1]"]);
}

fn reader(folder: &Folder) -> OmniglotReader {
    OmniglotReader::train(OmniglotSet::folder(folder.root()).unwrap(), 10).ways(3).shots(2)
}

/// For each episode, the id and true label of each row.
fn episodes(batch: &OmniglotBatch) -> Vec<Vec<(i64, i64)>> {
    let labels = batch.y.where_self(&batch.target.eq(-100), &batch.target);
    let rows: Vec<_> = ints(&batch.ids.tr()).into_iter().zip(ints(&labels.tr())).collect();
    rows.chunks(batch.y.size()[0] as usize).map(Vec::from).collect()
}

#[test]
fn sequences_keep_to_their_protocol_and_split() {
    let folder = Folder::omniglot();
    let within = reader(&folder).protocol(Protocol::WithinAlphabet);
    let first_three =
        |alphabets: std::ops::Range<i64>| alphabets.flat_map(|a| 6 * a..6 * a + 3).collect::<HashSet<_>>();
    let cases: [(OmniglotReader, HashSet<i64>, bool); 7] = [
        (reader(&folder), (0..22).collect(), false),
        (reader(&folder).classes_used(4), (0..4).collect(), false),
        (reader(&folder).for_eval(), (22..30).collect(), false),
        (reader(&folder).split_by_half(true).for_eval(), (18..30).collect(), false),
        (within.clone(), first_three(0..3), true),
        (within.for_eval(), first_three(3..5), true),
        (within.clone().first_characters(false), (0..18).collect(), true),
    ];
    for (reader, characters, one_alphabet) in cases {
        let batch = first(reader.loader().batch_size(900));
        assert_eq!((batch.x.size(), ints(&batch.y.get(6))), (vec![7, 900, 100], vec![0; 900]));
        assert_eq!(ints(&batch.target.narrow(0, 0, 6)), [-100; 5400]);
        assert_eq!(ints(&batch.ids).iter().map(|id| id / 7).collect::<HashSet<_>>(), characters);
        assert!((0..3).all(|label| {
            ints(&batch.target.get(6)).iter().filter(|&&own| own == label).count().abs_diff(300) < 55
        }));
        let mut grouped = true;
        for rows in episodes(&batch) {
            let distinct =
                |key: fn(&(i64, i64)) -> (i64, i64)| rows.iter().map(key).collect::<HashSet<_>>().len();
            assert_eq!(
                [distinct(|r| (r.0, 0)), distinct(|r| (r.0 / 7, 0)), distinct(|r| (r.0 / 7, r.1))],
                [7, 3, 3]
            );
            assert!((0..3).all(|label| rows[..6].iter().filter(|row| row.1 == label).count() == 2));
            assert!(!one_alphabet || distinct(|r| (r.0 / 42, 0)) == 1);
            grouped &= rows[..6].is_sorted_by_key(|row| row.1);
        }
        assert_eq!(grouped, one_alphabet);
    }
    let fixed = |reader: OmniglotReader| {
        episodes(&first(reader.loader()))
            .iter()
            .all(|rows| rows[..6].iter().all(|row| row.0 % 7 < 2) && rows[6].0 % 7 >= 2)
    };
    assert!(fixed(within.for_eval()) && !fixed(within.for_eval().fixed_support(false)) && !fixed(within));
}

#[test]
fn drawings_share_their_class_turn_and_move_over_their_whole_range() {
    let folder = Folder::omniglot();
    let batch = |rotate, translate, kind| {
        first(
            reader(&folder)
                .classes_used(3)
                .rotate(rotate)
                .translate(translate)
                .kind(kind)
                .loader()
                .batch_size(300),
        )
    };
    let plain = batch(false, false, Kind::Uint8);
    let upright: HashMap<_, _> =
        ints(&plain.ids).into_iter().zip(plain.x.view([-1, 10, 10]).unbind(0)).collect();

    let turned = batch(true, false, Kind::Uint8);
    let mut seen = HashSet::new();
    for (b, rows) in episodes(&turned).into_iter().enumerate().take(40) {
        let turn = |(step, &(id, label)): (usize, &(i64, i64))| {
            (
                label,
                (0..4)
                    .find(|&turns| {
                        upright[&id].rot90(turns, [0, 1])
                            == turned.x.get(step as i64).get(b as i64).view([10, 10])
                    })
                    .unwrap(),
            )
        };
        let turns: HashSet<_> = rows.iter().enumerate().map(turn).collect();
        assert_eq!(turns.len(), 3);
        seen.extend(turns.into_iter().map(|turn| turn.1));
    }
    assert_eq!(seen.len(), 4);

    let moved = batch(true, true, Kind::Float);
    let mut reached = HashSet::new();
    let mut candidates = HashMap::new();
    for (id, drawing) in &upright {
        for image in (0..4).map(|turns| ints(&drawing.rot90(turns, [0, 1]))) {
            let offsets = allowed(&image, 10, 0);
            let ends = |offset| [offset == offsets[0], offset == offsets[offsets.len() - 1]];
            candidates
                .extend(offsets.iter().map(|&offset| ((*id, shifted(&image, 10, offset, 0)), ends(offset))));
        }
    }
    for (id, image) in ints(&moved.ids).into_iter().zip(ints(&(moved.x * 255).round()).chunks(100)) {
        reached.insert(candidates[&(id, image.to_vec())]);
    }
    assert!(reached.contains(&[true, false]) && reached.contains(&[false, true]));
}

#[test]
fn zips_give_what_folders_give() {
    let folder = Folder::omniglot();
    let zipped = Folder::new();
    let set = OmniglotSet::folder(folder.root()).unwrap();
    for (half, ids) in [("background", 0..126), ("evaluation", 126..210)] {
        let mut zip =
            zip::ZipWriter::new(std::fs::File::create(zipped.path(&format!("images_{half}.zip"))).unwrap());
        for path in ids.rev().map(|id| set.path(id)) {
            let name = path.strip_prefix(folder.root()).unwrap().to_str().unwrap();
            for name in [name.to_owned(), format!("__MACOSX/{name}")] {
                zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
                zip.write_all(&std::fs::read(&path).unwrap()).unwrap();
            }
        }
        zip.finish().unwrap();
    }
    assert_eq!(first(reader(&zipped).loader()).x, first(reader(&folder).loader()).x);
}

#[test]
fn a_bad_drawing_follows_the_error_policy() {
    let folder = Folder::omniglot();
    folder.write("images_evaluation/a4/c5/209.png", "broken");
    let reader = reader(&folder).for_eval().steps(1);
    refused(reader.clone().loader().build(), &["209.png"]);
    let loader = reader.loader().on_error(OnError::Skip).build().unwrap();
    let kept = episodes(&epoch(&loader, 0)[0]);
    assert!(kept.len() < 100 && kept.len() as u64 + loader.stats().skipped == 100);
    assert!(kept.iter().all(|rows| rows.iter().all(|row| row.0 != 209)
        && rows.iter().map(|r| (r.0 / 7, r.1)).collect::<HashSet<_>>().len() == 3));
}

#[test]
fn impossible_settings_are_refused_with_the_numbers() {
    let folder = Folder::omniglot();
    assert_eq!(first(reader(&folder).sequence(9, 36, 4).unwrap().loader()).x.size(), [9, 100, 36]);
    refused(reader(&folder).sequence(26, 780, 5), &["780", "square"]);
    refused(reader(&folder).sequence(25, 784, 5), &["25", "5"]);
    refused(reader(&folder).sequence(1, 784, 5), &["seq_len is 1"]);
    refused(reader(&folder).shots(7).loader().build(), &["at least 8", "largest with 7"]);
    refused(reader(&folder).classes_used(23).loader().build(), &["23", "22"]);
    refused(
        reader(&folder).protocol(Protocol::WithinAlphabet).ways(7).loader().build(),
        &["7 characters", "a0 has 6"],
    );
    std::fs::remove_dir_all(folder.path("images_evaluation")).unwrap();
    refused(OmniglotSet::folder(folder.root()), &["2 halves", "1 found", "images_evaluation"]);
}

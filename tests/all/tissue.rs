//! Which patches a grid takes for tissue.

use tch_feed::pixels::Picture;
use tch_feed::slides::{Grid, PatchSet, Slide};

use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;

/// A slide with a square of 64 pixels for each letter, and its map again with `#` for each that is kept.
fn kept(map: &str, grid: impl Fn(Grid) -> Grid) -> String {
    let rows: Vec<&[u8]> = map.split(' ').map(str::as_bytes).collect();
    let image = image::RgbImage::from_fn(64 * rows[0].len() as u32, 64 * rows.len() as u32, |x, y| {
        image::Rgb(match rows[y as usize / 64][x as usize / 64] {
            b'E' => [230, 100, 125],
            b'H' => [90, 50, 130],
            b'p' => [240, 226, 236],
            b'g' => [20, 130, 100],
            b'b' => [30, 70, 170],
            b'r' => [210, 35, 45],
            b'k' => [45, 38, 50],
            _ => [242, 241, 243],
        })
    });
    let folder = Folder::new();
    let slide = Slide::open(
        folder.write("a.svs", Pyramid { levels: 1, variant: 1, ..Pyramid::default() }.bytes_of(&image)),
    )
    .unwrap();
    let set = PatchSet::grid(&[slide], &grid(Grid::new(64).min_tissue(0.5))).unwrap();
    let letter =
        |x, y| if set.patches().any(|patch| (patch.x, patch.y) == (64 * x, 64 * y)) { '#' } else { '.' };
    (0..rows.len())
        .map(|y| (0..rows[0].len()).map(|x| letter(x, y)).collect::<String>())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn pen_of_each_colour_goes_and_both_stains_stay() {
    assert_eq!(kept("EH.gbrk", |grid| grid), "##.####");
    assert_eq!(kept("EH.gbrk", |grid| grid.remove_pen(true)), "##.....");
}

#[test]
fn a_lower_threshold_keeps_pale_tissue() {
    assert_eq!(kept("Ep.", |grid| grid), "#..");
    assert_eq!(kept("Ep.", |grid| grid.tissue_threshold(8)), "##.");
}

#[test]
fn holes_are_filled_up_to_a_size_but_not_bays_or_pen() {
    let map = "EEEEEEEEE. E.E..EgE.. EEEEEEEEE.";
    assert_eq!(kept(map, |grid| grid.fill_holes(1.5)), "#########. ###..###.. #########.");
    assert_eq!(
        kept(map, |grid| grid.fill_holes(f64::INFINITY).remove_pen(true)),
        "#########. ######.#.. #########."
    );
}

#[test]
fn a_users_mask_stands_in_for_the_thumbnail() {
    let folder = Folder::new();
    let slide =
        Slide::open(folder.write("a.svs", Pyramid { glass: 512, ..Pyramid::default() }.bytes())).unwrap();
    let grid = |width, height| {
        let mask = folder.path("mask.png");
        Picture::from_fn(width, height, |x, y| [u8::from(x >= 30 && y < 10); 3]).save(&mask).unwrap();
        PatchSet::grid(&[slide.clone().with_tissue_mask(mask)], &Grid::new(128))
    };
    assert_eq!(
        grid(40, 30).unwrap().patches().map(|patch| (patch.x, patch.y)).collect::<Vec<_>>(),
        [(384, 0)]
    );
    refused(grid(30, 40), &["mask.png", "30 x 40", "512 x 384"]);
}

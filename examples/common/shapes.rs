//! A small image set that needs no download.

use std::path::Path;

use tch_feed::Rng;
use tch_feed::pixels::Picture;

/// Whether a shape of radius 1 covers a point.
type Covers = fn(f64, f64) -> bool;

pub const SHAPES: [(&str, Covers); 4] = [
    ("cross", |x, y| x.abs().min(y.abs()) < 0.28 && x.abs().max(y.abs()) < 1.0),
    ("disc", |x, y| x.hypot(y) < 0.9),
    ("ring", |x, y| (0.6..1.0).contains(&x.hypot(y))),
    ("triangle", |x, y| y < 0.8 && x.abs() < 0.55 * (y + 1.0)),
];

/// A picture of one shape, and its mask: 0 for the ground, and 1 to 4 for the shapes.
pub fn picture(shape: usize, rng: &mut Rng) -> (Picture, Picture) {
    let width = 64 + rng.below(32);
    let height = 64 + rng.below(32);
    let radius = rng.uniform(16.0, 24.0);
    let [centre_x, centre_y] = [width, height].map(|side| side as f64 / 2.0 + rng.uniform(-6.0, 6.0));
    let [ground, ink] = [0, 130].map(|base| [0; 3].map(|_| base + rng.below(110) as u8));
    let is_inside =
        |x: usize, y: usize| SHAPES[shape].1((x as f64 - centre_x) / radius, (y as f64 - centre_y) / radius);
    let colour = |x, y| if is_inside(x, y) { ink } else { ground }.map(|value| value + rng.below(12) as u8);
    let id = |x, y| [if is_inside(x, y) { shape as u8 + 1 } else { 0 }; 3];
    (Picture::from_fn(width, height, colour), Picture::from_fn(width, height, id))
}

/// Draws `count` pictures of each shape into class folders.
pub fn draw(folder: &Path, count: usize, seed: u64) -> anyhow::Result<()> {
    let mut rng = Rng::new(seed);
    for (shape, (name, _)) in SHAPES.iter().enumerate() {
        for i in 0..count {
            picture(shape, &mut rng).0.save(folder.join(format!("{name}/{i:04}.png")))?;
        }
    }
    Ok(())
}

//! A small image set that needs no download.

use std::path::Path;

use tch_feed::Rng;
use tch_feed::pixels::Picture;

/// Draws `count` pictures of each of four shapes into class folders.
pub fn draw(folder: &Path, count: usize, seed: u64) -> anyhow::Result<()> {
    type Covers = fn(f64, f64) -> bool;
    let shapes: [(&str, Covers); 4] = [
        ("cross", |x, y| x.abs().min(y.abs()) < 0.28 && x.abs().max(y.abs()) < 1.0),
        ("disc", |x, y| x.hypot(y) < 0.9),
        ("ring", |x, y| (0.6..1.0).contains(&x.hypot(y))),
        ("triangle", |x, y| y < 0.8 && x.abs() < 0.55 * (y + 1.0)),
    ];
    let mut rng = Rng::new(seed);
    for (name, covers) in shapes {
        for i in 0..count {
            let width = 64 + rng.below(32);
            let height = 64 + rng.below(32);
            let radius = rng.uniform(16.0, 24.0);
            let [centre_x, centre_y] = [width, height].map(|side| side as f64 / 2.0 + rng.uniform(-6.0, 6.0));
            let [ground, ink] = [0, 130].map(|base| [0; 3].map(|_| base + rng.below(110) as u8));
            let colour = |x: usize, y: usize| {
                let inside = covers((x as f64 - centre_x) / radius, (y as f64 - centre_y) / radius);
                if inside { ink } else { ground }.map(|value| value + rng.below(12) as u8)
            };
            Picture::from_fn(width, height, colour).save(folder.join(format!("{name}/{i:04}.png")))?;
        }
    }
    Ok(())
}

//! Small files of each kind, in a temporary folder.

use std::path::PathBuf;

use anyhow::Result;
use tch_feed::Rng;
use tch_feed::pixels::Picture;
use tempfile::TempDir;

pub const CLASSES: usize = 3;
/// Of the official Omniglot, since a reader warns of any other number.
const CHARACTERS: usize = 1623;

pub struct Data(TempDir);

impl Data {
    pub fn new() -> Result<Self> {
        let data = Self(tempfile::tempdir()?);
        let mut rng = Rng::new(1);
        for i in 0..CLASSES * 6 {
            let noise = Picture::from_fn(40 + i, 50 - i, |_, _| [0; 3].map(|_| rng.bits() as u8));
            noise.save(data.photos().join(format!("{}/{i}.png", i % CLASSES)))?;
        }
        data.draw_characters()?;
        let rows: String = (0..20).map(|i| format!("{} {}:0.{i}\n", i % 2, 1 + i % 7)).collect();
        std::fs::write(data.rows(), rows)?;
        #[cfg(feature = "slides")]
        std::fs::write(data.slide(), one_tile_tiff(&mut rng))?;
        Ok(data)
    }

    /// Two drawings of each character: a short stroke, as a PGM file.
    fn draw_characters(&self) -> Result<()> {
        for character in 0..CHARACTERS {
            let half = if character < CHARACTERS / 2 { "background" } else { "evaluation" };
            let folder = self.drawings().join(format!("images_{half}/alphabet/{character:04}"));
            std::fs::create_dir_all(&folder)?;
            for drawing in 0..2 {
                let mut pixels = [255; 12 * 12];
                pixels[38 + character % 5 + 12 * drawing..][..3].fill(0);
                std::fs::write(
                    folder.join(format!("{drawing}.pgm")),
                    [&b"P5 12 12 255\n"[..], &pixels].concat(),
                )?;
            }
        }
        Ok(())
    }

    pub fn photos(&self) -> PathBuf {
        self.0.path().join("photos")
    }

    pub fn drawings(&self) -> PathBuf {
        self.0.path().join("drawings")
    }

    pub fn rows(&self) -> PathBuf {
        self.0.path().join("rows")
    }

    #[cfg(feature = "slides")]
    pub fn slide(&self) -> PathBuf {
        self.0.path().join("slide.tif")
    }
}

/// The least that OpenSlide takes for a slide: one uncompressed RGB tile.
#[cfg(feature = "slides")]
fn one_tile_tiff(rng: &mut Rng) -> Vec<u8> {
    const SIDE: u32 = 128;
    const TILE_BYTES: u32 = SIDE * SIDE * 3;
    const HEADER_BYTES: u32 = 8;
    const LONG: u32 = 4;
    let tags = [
        (256, SIDE),         // width
        (257, SIDE),         // height
        (258, 8),            // bits in a sample
        (259, 1),            // no compression
        (262, 2),            // RGB
        (277, 3),            // samples in a pixel
        (284, 1),            // interleaved
        (322, SIDE),         // tile width
        (323, SIDE),         // tile height
        (324, HEADER_BYTES), // where the tile is
        (325, TILE_BYTES),   // its length
    ];
    let mut file = b"II*\0".to_vec();
    file.extend((HEADER_BYTES + TILE_BYTES).to_le_bytes());
    file.extend((0..TILE_BYTES).map(|_| rng.bits() as u8));
    file.extend((tags.len() as u16).to_le_bytes());
    for (tag, value) in tags {
        file.extend([tag | LONG << 16, 1, value].map(u32::to_le_bytes).as_flattened());
    }
    file.extend([0; 4]);
    file
}

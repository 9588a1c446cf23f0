//! Small files of each kind, for a temporary folder.

use std::path::Path;

use anyhow::Result;
use tch_feed::Rng;
use tch_feed::pixels::Picture;

pub const CLASSES: usize = 3;
/// Of the official Omniglot, since a reader warns of any other number.
const CHARACTERS: usize = 1623;

pub fn write_all(folder: &Path) -> Result<()> {
    let mut rng = Rng::new(1);
    for i in 0..CLASSES * 6 {
        let noise = Picture::from_fn(40 + i, 50 - i, |_, _| [0; 3].map(|_| rng.bits() as u8));
        noise.save(folder.join(format!("photos/{}/{i}.png", i % CLASSES)))?;
    }
    #[cfg(feature = "slides")]
    write_slide(&folder.join("slide.tif"), &mut rng)?;
    let rows: String = (0..20).map(|i| format!("{} {}:0.{i}\n", i % 2, 1 + i % 7)).collect();
    std::fs::write(folder.join("rows"), rows)?;
    draw_characters(&folder.join("drawings"))
}

/// Two drawings of each character: a short stroke, as a PGM file.
fn draw_characters(root: &Path) -> Result<()> {
    for character in 0..CHARACTERS {
        let half = if character < CHARACTERS / 2 { "background" } else { "evaluation" };
        let folder = root.join(format!("images_{half}/alphabet/{character:04}"));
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

/// The least that OpenSlide takes for a slide: one uncompressed RGB tile.
#[cfg(feature = "slides")]
fn write_slide(path: &Path, rng: &mut Rng) -> Result<()> {
    use tiff::tags::{CompressionMethod, PhotometricInterpretation, PlanarConfiguration, Tag};
    const SIDE: u32 = 128;
    let tile: Vec<u8> = (0..SIDE * SIDE * 3).map(|_| rng.bits() as u8).collect();
    let mut file = tiff::encoder::TiffEncoder::new(std::fs::File::create(path)?)?;
    let mut image = file.image_directory()?;
    let offset = image.write_data(&tile[..])?;
    for tag in [Tag::ImageWidth, Tag::ImageLength, Tag::TileWidth, Tag::TileLength] {
        image.write_tag(tag, SIDE)?;
    }
    image.write_tag(Tag::BitsPerSample, 8u16)?;
    image.write_tag(Tag::SamplesPerPixel, 3u16)?;
    image.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
    image.write_tag(Tag::PhotometricInterpretation, PhotometricInterpretation::RGB.to_u16())?;
    image.write_tag(Tag::PlanarConfiguration, PlanarConfiguration::Chunky.to_u16())?;
    image.write_tag(Tag::TileOffsets, offset as u32)?;
    image.write_tag(Tag::TileByteCounts, tile.len() as u32)?;
    Ok(image.finish()?)
}

//! Damage on which OpenSlide would end the process, found before it gets there.
//!
//! OpenSlide allocates the memory that a slide's tags ask for, and aborts if there is not that much.

use openslide_rs::OpenSlide;

use super::direct::SlideTiff;
use crate::error::{Result, bad_data};

const MOST_TILE_PIXELS: u64 = 1 << 27;

/// OpenSlide may decode the first tile when it opens a slide.
pub(super) fn check_before_opening(tiff: &SlideTiff) -> Result<()> {
    if let Some([width, height]) = tiff.first_tile_size() {
        check_tile_size(width, height)?;
    }
    if tiff.has_boundless_tile() {
        bad_data!("the slide is damaged: a tile claims a length of over 4 GiB");
    }
    if tiff.begins_with_damaged_jpeg2000() {
        bad_data!("the JPEG 2000 data of its first tile is damaged, so OpenSlide cannot open it");
    }
    Ok(())
}

/// Checks the tile sizes that OpenSlide reports, which also covers formats that are not TIFF.
pub(super) fn check_before_reading(handle: &OpenSlide) -> Result<()> {
    for level in 0..handle.all_level_dimensions().len() {
        let side = |name: &str| {
            let value = handle.property_value(&format!("openslide.level[{level}].tile-{name}")).ok()?;
            value.parse::<u64>().ok()
        };
        if let Some((width, height)) = side("width").zip(side("height")) {
            check_tile_size(width, height)?;
        }
    }
    Ok(())
}

fn check_tile_size(width: u64, height: u64) -> Result<()> {
    if width.saturating_mul(height) > MOST_TILE_PIXELS {
        bad_data!(
            "the slide is damaged, or not cut into tiles: a tile has {width} × {height} pixels, and the limit is {MOST_TILE_PIXELS}"
        );
    }
    Ok(())
}

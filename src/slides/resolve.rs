//! Turns a reader's patches into regions to read, and finds every mistake before the first batch.

use std::sync::Arc;

use super::info::Info;
use super::region::{ReadOptions, Region};
use super::{Patch, Slide, SlideReader};
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::parallel;
use crate::pixels::check_size;

/// The width and height at level 0 of a patch that has a size of its own.
pub(super) fn extent(info: &Info, patch: &Patch) -> Result<[f64; 2]> {
    let size = patch.size.ok_or_else(|| {
        Error::settings("the patch has no size of its own; give it one, or the table a size column")
    })?;
    let downsample = info.level(patch.level.unwrap_or(0))?.downsample;
    Ok(size.map(|side| side as f64 * downsample))
}

pub(super) struct Resolved {
    /// The slides that have patches. A region's `slide` counts among these.
    pub slides: Vec<Arc<Info>>,
    pub regions: Vec<Region>,
    /// The width and height in a batch.
    pub output: (usize, usize),
}

impl Resolved {
    pub(super) fn new(reader: &SlideReader, threads: usize) -> Result<Self> {
        let set = &reader.set;
        check_size("patch size", reader.size)?;
        reader.resize.map_or(Ok(()), |size| check_size("size to resize to", size))?;
        let mut numbers = vec![None; set.slides.len()];
        let mut first_patches = Vec::new();
        for (id, entry) in set.entries.iter().enumerate() {
            numbers[entry.slide as usize].get_or_insert_with(|| {
                first_patches.push(id);
                first_patches.len() as u32 - 1
            });
        }
        let open = |&id: &usize| {
            Slide::open(&set.slides[set.entries[id].slide as usize])
                .map(|slide| slide.info)
                .map_err(|e| set.blame(id, e))
        };
        let slides = parallel::map(threads, &first_patches, open).into_iter().collect::<Result<Vec<_>>>()?;

        let mut regions = Vec::with_capacity(set.len());
        let mut output = None;
        let mut outside = Vec::new();
        for (id, patch) in set.patches().enumerate() {
            let number = numbers[patch.slide].unwrap_or(0);
            let info = &slides[number as usize];
            let mut place = || {
                let (region, size) = place(reader, info, number, &patch)?;
                let first = *output.get_or_insert(size);
                require!(
                    size == first,
                    "the patch is {size:?}, but the first is {first:?}; set SlideReader::resize to bring all to one size"
                );
                Ok(region)
            };
            regions.push(place().map_err(|e| set.blame(id, e))?);
            if patch.x >= info.levels[0].width || patch.y >= info.levels[0].height {
                outside.push(id);
            }
        }
        if let Some(&first) = outside.first() {
            warning!(
                "{}",
                set.blame(
                    first,
                    Error::data(format!(
                        "{} patches lie wholly outside their slide, and are blank",
                        outside.len()
                    ))
                )
            );
        }
        let [width, height] = output.unwrap_or([reader.size; 2]);
        Ok(Self { slides, regions, output: (width, height) })
    }

    /// Marks the regions that need a tile which the one before or after needs too.
    pub(super) fn mark_neighbours(&mut self, options: &ReadOptions) {
        let locate = |region: &Region| options.locate(&self.slides[region.slide as usize], region);
        for i in 1..self.regions.len() {
            let pair = &mut self.regions[i - 1..=i];
            if locate(&pair[0]).zip(locate(&pair[1])).is_some_and(|(a, b)| a.shares_a_tile_with(&b)) {
                pair.iter_mut().for_each(|region| region.shares_tiles = true);
            }
        }
    }
}

/// A patch's region, and its size in a batch.
fn place(reader: &SlideReader, info: &Info, number: u32, patch: &Patch) -> Result<(Region, [usize; 2])> {
    let own = patch.size.unwrap_or([reader.size; 2]);
    let output = patch.resize.map_or(own, |side| [side; 2]);
    let (level, read) = match reader.mpp {
        None => (patch.level.unwrap_or(reader.level), own),
        Some(mpp) => {
            let downsample = info.downsample_for(mpp, reader.set.mpps[patch.slide])?;
            (info.best_level(downsample), output.map(|side| info.fit(side, downsample).1))
        }
    };
    let region = Region::new(info, number, [patch.x, patch.y], level, read)?;
    let ReadOptions { snap, direct, .. } = reader.options;
    require!(
        !snap || level == 0 || (direct && info.tiles[level].is_some()),
        "snapping needs the direct path, which cannot read level {level} here"
    );
    Ok((region, reader.resize.map_or(output, |side| [side; 2])))
}

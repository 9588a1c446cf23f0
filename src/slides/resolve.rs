//! Turns a reader's patches into regions to read, and finds every mistake before the first batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::colour::{Profiles, ToSrgb};
use super::file::{Info, ReadOptions, Region, are_one_magnification, one_scale};
use super::patches::{Patch, PatchSet, extent};
use super::reader::SlideReader;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::parallel;
use crate::pixels::check_size;
use crate::stats::Skip;

#[derive(Default)]
pub(super) struct Resolved {
    /// The sound slides that have patches. A region's `slide` counts among these.
    pub slides: Vec<Arc<Info>>,
    pub profiles: Vec<Option<ToSrgb>>,
    /// For each patch, unless its slide failed.
    pub regions: Vec<Option<Region>>,
    pub failures: Vec<Skip>,
    /// The width and height in a batch.
    pub output: (usize, usize),
}

impl Resolved {
    pub(super) fn new(reader: &SlideReader, threads: usize, skips_bad_slides: bool) -> Result<Self> {
        let set = &reader.set;
        check_size("patch size", reader.size)?;
        reader.resize.map_or(Ok(()), |size| check_size("size to resize to", size))?;
        reader.tolerance.check()?;
        let mut resolved = Self::default();
        let numbers = resolved.open_slides(reader, threads, skips_bad_slides)?;
        let mut output = None;
        for (id, patch) in set.patches().enumerate() {
            let locate = |number: u32| {
                let (region, size) = place(reader, &resolved.slides[number as usize], number, &patch)?;
                let first = *output.get_or_insert(size);
                require!(
                    size == first,
                    message!(
                        "the patch is {size:?}, but the first is {first:?}; {} to bring all to one size",
                        Setting::Resize.set()
                    )
                );
                Ok(region)
            };
            let region = numbers[patch.slide].map(locate).transpose().map_err(|e| set.blame(id, e))?;
            resolved.regions.push(region);
        }
        resolved.output = output.unwrap_or([reader.size; 2]).into();
        resolved.require_one_magnification(reader)?;
        resolved.require_inside(reader)?;
        resolved.require_annotated_scale(set)?;
        Ok(resolved)
    }

    /// Gives each of the set's slides its number among those opened.
    fn open_slides(
        &mut self,
        reader: &SlideReader,
        threads: usize,
        skips_bad_slides: bool,
    ) -> Result<Vec<Option<u32>>> {
        let set = &reader.set;
        let profiles = Profiles::default();
        let open = |&id: &usize| {
            let slide = set.slide_of(id);
            let info = set.info(slide)?;
            reader.mpp.map(|mpp| info.downsample_for(mpp, set.details[slide].mpp)).transpose()?;
            let profile = if reader.applies_icc { profiles.of_slide(&info.path)? } else { None };
            Result::<_>::Ok((info, profile))
        };
        let first_patches = set.first_patches();
        let threads = set.threads_to_open(threads);
        let mut numbers = vec![None; set.slides.len()];
        for (&id, outcome) in first_patches.iter().zip(parallel::map_waiting(threads, &first_patches, open)) {
            match outcome {
                Ok((info, profile)) => {
                    numbers[set.slide_of(id)] = Some(self.slides.len() as u32);
                    self.slides.push(info);
                    self.profiles.push(profile);
                }
                Err(error) if skips_bad_slides && error.is_skippable() => {
                    self.failures.push(Skip::new(&error.at(&set.slides[set.slide_of(id)])));
                }
                Err(error) => return Err(set.blame(id, error)),
            }
        }
        Ok(numbers)
    }

    /// The patches of sound slides: the id, the region and the slide of each.
    pub(super) fn kept(&self) -> impl Iterator<Item = (usize, Region, &Info)> {
        let regions = self.regions.iter().enumerate().filter_map(|(id, region)| Some((id, (*region)?)));
        regions.map(|(id, region)| (id, region, &*self.slides[region.slide as usize]))
    }

    fn require_one_magnification(&self, reader: &SlideReader) -> Result<()> {
        // The finest of each slide, since one slide may be read at several scales on purpose.
        let mut finest = BTreeMap::<usize, f64>::new();
        for (id, region, info) in self.kept() {
            let slide = reader.set.slide_of(id);
            if let Some(mpp) =
                info.plausible_mpp(reader.set.details[slide].mpp).filter(|_| !reader.is_scale_meant(slide))
            {
                let delivered = mpp * region.extent(info)[0] / self.output.0 as f64;
                finest.entry(slide).and_modify(|least| *least = least.min(delivered)).or_insert(delivered);
            }
        }
        let by_mpp = |a: &(&usize, &f64), b: &(&usize, &f64)| a.1.total_cmp(b.1);
        let Some((fine, coarse)) = finest.iter().min_by(by_mpp).zip(finest.iter().max_by(by_mpp)) else {
            return Ok(());
        };
        if are_one_magnification(*fine.1, *coarse.1) {
            return Ok(());
        }
        let message = format!(
            "the patches of {} have {:.3} microns a pixel, but those of {} have {:.3}",
            reader.set.slides[*fine.0].display(),
            fine.1,
            reader.set.slides[*coarse.0].display(),
            coarse.1
        );
        Err(Error::settings(message).hint(one_scale()))
    }

    fn require_inside(&self, reader: &SlideReader) -> Result<()> {
        let mut outside = self.kept().filter(|(_, region, info)| {
            region.x as usize >= info.levels[0].width || region.y as usize >= info.levels[0].height
        });
        let Some((first, ..)) = outside.next().filter(|_| !reader.allows_outside) else { return Ok(()) };
        let message = message!(
            "{} patches lie wholly outside their slide; check that they are its own and in pixels of \
             level 0, or to have them blank {}",
            1 + outside.count(),
            Setting::AllowOutside.set()
        );
        Err(reader.set.blame(first, Error::data(message)))
    }

    /// Warns of what is allowed, but seldom meant.
    pub(super) fn warn(&self, reader: &SlideReader) {
        let set = &reader.set;
        let mut is_named = vec![false; self.slides.len()];
        for (id, region, info) in self.kept() {
            let patch = set.entries[id].patch();
            let wanted = own_output(reader, &patch)[0];
            if usize::from(region.width) < wanted
                && !std::mem::replace(&mut is_named[region.slide as usize], true)
            {
                warn_of_enlarging(set, &patch, info, region.width.into(), wanted);
            }
        }
        let (width, height) = self.output;
        let size = reader.size;
        if reader.resize.is_none() && width != size {
            warning!(message!(
                "the patches' own size of {width} x {height} beats the size {size}; to change it, {}",
                Setting::Resize.set()
            ));
        }
    }

    /// Annotations were asked about each patch at its own size and level, before the reader had a say.
    fn require_annotated_scale(&self, set: &PatchSet) -> Result<()> {
        let is_elsewhere = |(id, region, info): &(usize, Region, &Info)| {
            let regions = &set.details[set.slide_of(*id)].regions;
            let read = region.extent(info)[0];
            !regions.path().as_os_str().is_empty()
                && extent(info, &set.entries[*id].patch())
                    .is_ok_and(|[own, _]| (own / read - 1.0).abs() > 0.05)
        };
        let Some((id, ..)) = self.kept().find(is_elsewhere) else { return Ok(()) };
        let message = "the patch is read at another scale than that at which annotations kept and labelled it; give the patches the level and size that are read";
        Err(set.blame(id, Error::settings(message)))
    }

    /// Marks the regions that need a tile which the one before or after needs too.
    pub(super) fn mark_neighbours(&mut self, options: &ReadOptions) {
        let locate = |region: &Region| options.locate(&self.slides[region.slide as usize], region);
        for i in 1..self.regions.len() {
            if let [Some(before), Some(after)] = &mut self.regions[i - 1..=i]
                && locate(before).zip(locate(after)).is_some_and(|(a, b)| a.shares_a_tile_with(&b))
            {
                before.shares_tiles = true;
                after.shares_tiles = true;
            }
        }
    }
}

fn warn_of_enlarging(set: &PatchSet, patch: &Patch, info: &Info, read: usize, wanted: usize) {
    let cause = match info.plausible_mpp(set.details[patch.slide].mpp) {
        Some(mpp) => {
            message!(
                ", as its mpp is {mpp:.3}; if that is wrong, give it with {} or in a table",
                Setting::SlideMpp
            )
        }
        None => Message::default(),
    };
    warning!(message!("{}: patches of {read} pixels are enlarged to {wanted}{}", info.path.display(), cause));
}

/// A patch's size before any resizing of the reader's.
fn own_output(reader: &SlideReader, patch: &Patch) -> [usize; 2] {
    patch.resize.map(|side| [side; 2]).or(patch.size).unwrap_or([reader.size; 2])
}

/// A patch's region, and its size in a batch.
fn place(reader: &SlideReader, info: &Info, number: u32, patch: &Patch) -> Result<(Region, [usize; 2])> {
    let output = own_output(reader, patch);
    let (level, read) = match reader.mpp {
        None => (patch.level.or(reader.level).unwrap_or(0), patch.size.unwrap_or([reader.size; 2])),
        Some(mpp) => {
            let downsample = info.downsample_for(mpp, reader.set.details[patch.slide].mpp)?;
            let [(level, width), (_, height)] =
                output.map(|side| info.fit(side, downsample, reader.tolerance));
            (level, [width, height])
        }
    };
    let region = Region::new(info, number, [patch.x, patch.y], level, read)?;
    require!(
        !reader.options.snap || level == 0 || reader.options.locate(info, &region).is_some(),
        "snapping needs the direct path, which cannot read level {level} here"
    );
    Ok((region, reader.resize.map_or(output, |side| [side; 2])))
}

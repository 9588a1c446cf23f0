//! One image's way from its store to its place in a batch: fetch, draw, render.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::cache::{ImageCache, Kept};
use super::rendering::Rendering;
use super::value_range::RangeJudge;
use crate::error::{Result, catch_panic};
use crate::loader::{Field, Settings};
use crate::order::Fingerprint;
use crate::packer::Packer;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::{Canvas, Decoded};
use crate::pixels::data::ImageData;
use crate::pixels::decode::depth::ValueRange;
use crate::pixels::decode::{Decoding, ImageHeader, Opened};
use crate::pixels::trail::Trail;
use crate::pixels::views::{Deliver, Outgoing};
use crate::pixels::{Chance, Draws, Packing, Recipe};
use crate::set::ImageSet;
use crate::set::columns::Column;
use crate::set::reads::{Read, SetReads};
use crate::stats::Stats;
use crate::storage::{Fetcher, Requests};
use crate::sync::lock;

pub(crate) struct Pipeline {
    fetcher: Fetcher<SetReads>,
    decoding: Decoding,
    pub recipe: Recipe,
    pub packer: Packer,
    cache: ImageCache,
    /// Held while a small file is decoded into very much memory.
    swelling: Mutex<()>,
    range_judge: RangeJudge,
    /// A bit for each image that has been read to its end and found sound. Its crops then read no more than they need.
    sound: Vec<AtomicU64>,
}

impl Pipeline {
    pub(crate) fn new(
        reads: SetReads,
        recipe: Recipe,
        decoding: Decoding,
        packing: Packing,
        settings: &Settings,
    ) -> Result<Self> {
        let set = &reads.set;
        Ok(Self {
            cache: ImageCache::new(&recipe, settings),
            sound: (0..set.len().div_ceil(64)).map(|_| AtomicU64::default()).collect(),
            fetcher: Fetcher::new(reads, settings.fetch),
            decoding,
            recipe,
            packer: Packer::new(packing, settings.fused, settings.device)?,
            swelling: Mutex::default(),
            range_judge: RangeJudge::default(),
        })
    }

    pub(crate) fn set(&self) -> &ImageSet {
        &self.fetcher.store().set
    }

    /// The field of a sample that is a block of images with these leading axes.
    pub(crate) fn field(&self, name: &str, axes: &[usize]) -> Field {
        let image = self.packer.host_shape(self.recipe.geometry.size());
        Field::of_kind(name, self.packer.host_kind(), &[axes, &image].concat())
    }

    /// How many samples are worth fetching ahead just now.
    pub(crate) fn images_ahead(&self) -> usize {
        if self.fetcher.store().may_wait() { self.fetcher.reads_ahead() } else { 0 }
    }

    /// Asks for what the samples will read: the images that the cache lacks, and the columns that are read with them.
    pub(crate) fn fetch(&self, ids: impl IntoIterator<Item = usize>) -> Requests<SetReads> {
        let SetReads { set, columns, .. } = self.fetcher.store();
        let mut reads = Vec::new();
        for id in ids {
            if !set.store.is_in_memory() && self.cache.pixels_at_any_scale(id).is_none() {
                reads.push(Read::Image { id });
            }
            let waiting = (0..columns.len()).filter(|&position| columns[position].may_wait());
            reads.extend(waiting.map(|position| Read::Column { id, position }));
        }
        self.fetcher.request(reads)
    }

    /// What the column at that position reads for a sample, whether or not it was fetched.
    pub(crate) fn read_column(
        &self,
        column: &Column,
        position: usize,
        id: usize,
        requests: &Requests<SetReads>,
    ) -> Result<ImageData> {
        if column.may_wait() {
            self.fetcher.take(Read::Column { id, position }, requests)
        } else {
            column.read(id, false)
        }
    }

    pub(crate) fn write(
        &self,
        id: usize,
        chance: Chance,
        requests: &Requests<SetReads>,
        out: &mut [u8],
    ) -> Result<()> {
        self.render(id, chance, requests, &mut |_, image| self.packer.write(image, out)).map(drop)
    }

    /// Gives the trail of the last view.
    pub(crate) fn render(
        &self,
        id: usize,
        chance: Chance,
        requests: &Requests<SetReads>,
        deliver: Deliver,
    ) -> Result<Trail> {
        let render = |scratch: &mut Scratch| {
            let (draws, motions) = match self.look_up(id, &chance) {
                Some((kept, draws)) => {
                    self.cache.hits.fetch_add(1, Relaxed);
                    let motions = self.render_kept(&kept.pixels, &draws, scratch, deliver)?;
                    (draws, motions)
                }
                None => {
                    self.cache.misses.fetch_add(1, Relaxed);
                    self.read_and_render(id, chance, requests, scratch, deliver)?
                }
            };
            Ok(draws.into_trail(motions))
        };
        catch_panic(|| Scratch::with(render)).map_err(|e| e.at(&self.set().path(id)).of_sample(id))
    }

    fn render_kept(
        &self,
        pixels: &Canvas,
        draws: &Draws,
        scratch: &mut Scratch,
        deliver: Deliver,
    ) -> Result<Vec<Motion>> {
        if !self.recipe.has_fixed_crop() {
            let mut rendering = Rendering::new(draws, &self.packer.packing, scratch, deliver);
            rendering.crop(Decoded::whole(pixels, draws.shrink));
            return rendering.finish();
        }
        let changes = &draws.views[0].changes;
        if changes.is_empty() {
            deliver(0, Outgoing::Finished(pixels));
            return Ok(Vec::new());
        }
        scratch.image.copy_from(pixels);
        changes.render(scratch).inspect(|_| deliver(0, Outgoing::Finished(&scratch.image)))
    }

    fn read_and_render(
        &self,
        id: usize,
        chance: Chance,
        requests: &Requests<SetReads>,
        scratch: &mut Scratch,
        deliver: Deliver,
    ) -> Result<(Draws<'_>, Vec<Motion>)> {
        let set = self.set();
        let data = if set.store.is_in_memory() {
            set.read(id)?
        } else {
            self.fetcher.take(Read::Image { id }, requests)?
        };
        let choose_range = |flat| self.range_judge.choose(flat, set, id, self.decoding);
        let (word, bit) = (&self.sound[id / 64], 1 << (id % 64));
        let is_sound = word.load(Relaxed) & bit != 0;
        let opened = self.decoding.open(&data)?.choosing_range(&choose_range).checking_all(!is_sound);
        let draws = self.recipe.draw(opened.header, chance)?;
        let mut rendering = Rendering::new(&draws, &self.packer.packing, scratch, deliver);
        let turn = swells(&data, opened.header).then(|| lock(&self.swelling));
        let decoded = self.decode_and_crop(id, opened, &draws, &mut rendering);
        if let Some(_until_freed) = turn {
            rendering.free_decoded();
        }
        decoded?;
        if !is_sound {
            word.fetch_or(bit, Relaxed);
        }
        // The changes may take long, and have no use for the file.
        drop(data);
        let motions = rendering.finish()?;
        Ok((draws, motions))
    }

    /// The draws, if the cache has the pixels that they need.
    fn look_up(&self, id: usize, chance: &Chance) -> Option<(Arc<Kept>, Draws<'_>)> {
        let kept = self.cache.pixels_at_any_scale(id)?;
        let draws = self.recipe.draw(kept.header, chance.clone()).ok()?;
        let kept = if self.recipe.dct_downscale { self.cache.pixels(id, draws.shrink)? } else { kept };
        Some((kept, draws))
    }

    /// Decodes once for all views, crops each, and offers the cache what can be used again.
    fn decode_and_crop(
        &self,
        id: usize,
        opened: Opened,
        draws: &Draws,
        rendering: &mut Rendering,
    ) -> Result<()> {
        if !self.cache.has_room_for_pixels(opened.header, draws.shrink) {
            return rendering.decode_and_crop(opened);
        }
        let header = opened.header;
        let pixels = if self.recipe.has_fixed_crop() {
            rendering.decode_and_copy_crop(opened)?
        } else {
            let mut pixels = Canvas::default();
            opened.decode(draws.shrink, None, &mut pixels)?;
            rendering.crop(Decoded::whole(&pixels, draws.shrink));
            pixels
        };
        self.cache.offer_pixels(id, draws.shrink, Kept { header, pixels });
        Ok(())
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("data", self.set().fingerprint());
        self.set().findings.earlier_numbering.inspect(|cure| fingerprint.advise("data", cure));
        self.recipe.fingerprint(fingerprint);
        self.packer.packing.fingerprint(fingerprint);
        if let Some(ValueRange { black, white }) = self.decoding.value_range {
            fingerprint.set("value_range", format!("{black} {white}"));
        }
        if !self.decoding.exif_orientation {
            fingerprint.set("exif_orientation", "off");
        }
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        self.cache.report(stats);
    }
}

/// Whether a file is far smaller than any photo of its many pixels. Each worker could meet one at once, so
/// they take turns.
fn swells(data: &ImageData, header: ImageHeader) -> bool {
    const MANY_PIXELS: usize = 1 << 25;
    const PIXELS_A_BYTE: usize = 32;
    let pixels = header.size.0 * header.size.1;
    pixels > MANY_PIXELS && pixels > PIXELS_A_BYTE * data.len()
}

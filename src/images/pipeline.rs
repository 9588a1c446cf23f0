//! One image's way from its file to its place in a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{ImageReader, ImageSet};
use crate::error::{Result, catch_panic, require};
use crate::loader::{Field, Settings};
use crate::order::Fingerprint;
use crate::packer::Packer;
use crate::pixels::cache::Cache;
use crate::pixels::canvas::{Canvas, Pixel, Rect};
use crate::pixels::decode::LARGEST_FILE;
use crate::pixels::scratch::Scratch;
use crate::random::Rng;
use crate::stats::Stats;
use crate::storage;

const SHRINKS: [usize; 4] = [1, 2, 4, 8];

/// What is known of an image before its first random draw: its pixels after a fixed geometry, or
/// the whole decoded image before a random one.
struct Kept {
    pixels: Canvas,
    size: (usize, usize),
    can_shrink: bool,
}

pub(crate) struct Pipeline {
    reader: ImageReader,
    pub packer: Packer,
    cache: Cache<Kept>,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Pipeline {
    pub(crate) fn new(reader: ImageReader, settings: &Settings) -> Result<Self> {
        reader.geometry.check()?;
        reader.augmentations.check(reader.geometry.size())?;
        require!(
            !reader.dct_downscale || cfg!(feature = "turbojpeg"),
            "DCT downscaling needs the turbojpeg feature"
        );
        let packing = reader.format.resolve(reader.set.mean_std.unwrap_or(reader.mean_std))?;
        let packer = Packer::new(packing, settings.fused, settings.device)?;
        Ok(Self { reader, packer, cache: Cache::new(settings.cache_bytes), hits: 0.into(), misses: 0.into() })
    }

    pub(crate) fn set(&self) -> &ImageSet {
        &self.reader.set
    }

    /// Whether an image can come out differently from one time to the next.
    pub(crate) fn is_random(&self) -> bool {
        self.reader.geometry.is_random() || !self.reader.augmentations.0.is_empty()
    }

    /// The field of a sample that is a block of images with these leading axes.
    pub(crate) fn field(&self, name: &str, axes: &[usize]) -> Field {
        Field::of_kind(
            name,
            self.packer.host_kind(),
            &[axes, &self.packer.host_shape(self.reader.geometry.size())].concat(),
        )
    }

    pub(crate) fn write(&self, id: usize, rng: &mut Rng, out: &mut [u8]) -> Result<()> {
        let write = |scratch: &mut Scratch| {
            let kept = self.place(id, rng, scratch)?;
            let Scratch { image, spare, .. } = scratch;
            let pixels = match &kept {
                Some(kept) if !self.is_random() => &kept.pixels,
                _ => {
                    kept.iter().for_each(|kept| image.copy_from(&kept.pixels));
                    self.reader.augmentations.apply(image, spare, rng)?;
                    image
                }
            };
            self.packer.write(pixels, out);
            Ok(())
        };
        catch_panic(|| Scratch::with(write)).map_err(|e| e.at(&self.set().path(id)).of_sample(id))
    }

    /// Applies the geometry into `scratch.image`, unless the cache has the result, which is returned.
    fn place(&self, id: usize, rng: &mut Rng, scratch: &mut Scratch) -> Result<Option<Arc<Kept>>> {
        let ImageReader { geometry, filter, decoding, dct_downscale, .. } = &self.reader;
        let Scratch { file, decoded, image, spare, resizer } = scratch;
        let key = |shrink: usize| id * SHRINKS.len() + shrink.ilog2() as usize;
        let draw = |size, can_shrink: bool, rng: &mut Rng| {
            geometry
                .draw(size, *filter, rng)
                .map(|mut crop| (if *dct_downscale && can_shrink { crop.shrink() } else { 1 }, crop))
        };

        let shrinks = &SHRINKS[..if *dct_downscale && geometry.is_random() { SHRINKS.len() } else { 1 }];
        if let Some(kept) = shrinks.iter().find_map(|&shrink| self.cache.get(key(shrink))) {
            if !geometry.is_random() {
                self.hits.fetch_add(1, Relaxed);
                return Ok(Some(kept));
            }
            // On a copy, because a miss at this scale has to make the same draws again.
            let mut ahead = rng.clone();
            let (shrink, crop) = draw(kept.size, kept.can_shrink, &mut ahead)?;
            if let Some(Kept { pixels, .. }) = self.cache.get(key(shrink)).as_deref() {
                self.hits.fetch_add(1, Relaxed);
                crop.apply(pixels, Rect::sized(pixels.width, pixels.height), resizer, spare, image);
                *rng = ahead;
                return Ok(None);
            }
        }

        self.misses.fetch_add(1, Relaxed);
        *file = storage::read(&self.set().path(id), LARGEST_FILE)?;
        decoding.open(file, |encoded| {
            let (size, can_shrink) = (encoded.size, encoded.can_shrink());
            let (shrink, crop) = draw(size, can_shrink, rng)?;
            let whole_bytes = size.0.div_ceil(shrink) * size.1.div_ceil(shrink) * size_of::<Pixel>();
            if geometry.is_random() && self.cache.has_room(whole_bytes) {
                let mut pixels = Canvas::default();
                let held = encoded.decode(shrink, None, &mut pixels)?;
                crop.apply(&pixels, held, resizer, spare, image);
                self.cache.offer(key(shrink), whole_bytes, || Arc::new(Kept { pixels, size, can_shrink }));
            } else {
                let held = encoded.decode(shrink, Some(crop.resampling.needs()), decoded)?;
                crop.apply(decoded, held, resizer, spare, image);
                if !geometry.is_random() {
                    self.cache.offer(key(1), size_of_val(image.pixels()), || {
                        Arc::new(Kept { pixels: image.compact(), size, can_shrink })
                    });
                }
            }
            Ok(None)
        })
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let reader = &self.reader;
        fingerprint.set("data", reader.set.fingerprint());
        fingerprint.set("geometry", format!("{} {}", reader.geometry, reader.filter));
        reader.augmentations.fingerprint(fingerprint);
        self.packer.packing.fingerprint(fingerprint);
        for (name, on) in
            [("dct_downscale", reader.dct_downscale), ("exif_orientation", reader.decoding.exif_orientation)]
        {
            if on {
                fingerprint.set(name, "on");
            }
        }
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        (stats.cache_hits, stats.cache_misses) = (self.hits.load(Relaxed), self.misses.load(Relaxed));
        stats.cache_bytes = self.cache.used();
    }
}

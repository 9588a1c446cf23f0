//! From a scanner's ICC profile to sRGB.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, Mutex};

use moxcms::{ColorProfile, Layout, ParsingOptions, Transform8BitExecutor, TransformOptions};

use crate::error::{Error, Result, blaming_the_data};
use crate::logging::warning;
use crate::order::Digest;
use crate::pixels::canvas::Canvas;
use crate::slides::file::{LARGEST_PROFILE, SlideTiff};
use crate::storage;
use crate::sync::lock;

#[derive(Clone)]
pub(crate) struct ToSrgb(Arc<Transform8BitExecutor>);

impl ToSrgb {
    fn new(profile: &[u8]) -> Result<Self> {
        let limits = ParsingOptions {
            max_profile_size: LARGEST_PROFILE,
            max_allowed_clut_size: LARGEST_PROFILE,
            max_allowed_trc_size: 1 << 17,
        };
        let options = TransformOptions { prefer_fixed_point: false, ..TransformOptions::default() };
        let transform = ColorProfile::new_from_slice_with_options(profile, limits).and_then(|own| {
            own.create_transform_8bit(Layout::Rgba, &ColorProfile::new_srgb(), Layout::Rgba, options)
        });
        transform.map(Self).map_err(|e| Error::data(format!("its ICC profile cannot be used: {e}")))
    }

    pub(crate) fn apply(&self, image: &mut Canvas, spare: &mut Canvas) -> Result<()> {
        std::mem::swap(image, spare);
        let out = bytemuck::cast_slice_mut(image.reshape(spare.width, spare.height));
        self.0.transform(bytemuck::cast_slice(spare.pixels()), out).map_err(Error::data)
    }
}

/// The conversions so far, by a hash of the profile. A scanner gives all its slides the same one, of megabytes.
#[derive(Default)]
pub(crate) struct Profiles(Mutex<HashMap<u64, ToSrgb>>);

impl Profiles {
    pub(crate) fn of_slide(&self, path: &Path) -> Result<Option<ToSrgb>> {
        let Some(profile) = SlideTiff::read(&storage::open(path)?.0).icc_profile() else {
            warning!(
                "{}: it has no ICC profile in a TIFF tag, so its colours stay as they are",
                path.display()
            );
            return Ok(None);
        };
        let key = Digest::default().bytes(&profile).value();
        let mut known = lock(&self.0);
        if let Entry::Vacant(place) = known.entry(key) {
            place.insert(blaming_the_data(|| ToSrgb::new(&profile))?);
        }
        Ok(known.get(&key).cloned())
    }
}

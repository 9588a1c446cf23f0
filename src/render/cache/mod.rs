//! A set's decoded images in the machine's cache, and in which form each is best kept.
//!
//! An entry is found by its file's content, so a file that was replaced has none. It is also found by its file's
//! [`Version`], if it has one, which spares reading the file.

mod entry;
mod keys;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use entry::{Entry, Facts, Form, Wanted};
use keys::{content_key, forms_for, full_origin};

use crate::cache::{Contents, Key, SharedCache};
use crate::cure::{Setting, message};
use crate::error::Result;
use crate::loader::Settings;
use crate::logging::{notice, warning};
use crate::memory;
use crate::pixels::Recipe;
use crate::pixels::canvas::Pixel;
use crate::pixels::data::ImageData;
use crate::pixels::decode::{Decoding, ImageHeader};
use crate::set::ImageSet;
use crate::stats::Stats;
use crate::storage::{Giver, Version};
use crate::sync::lock;

/// About how many times its file's size a JPEG's coefficients take.
const RECODED_SIZE: usize = 2;
/// About what an entry takes beyond its pixels.
const OVERHEAD: usize = 160;

/// What an image's entries are found by, in any process.
#[derive(Clone, Copy)]
pub(crate) struct Identity {
    content: Key,
    version: Option<Key>,
}

pub(crate) struct ImageCache {
    shared: SharedCache,
    /// As [`forms_for`] gives them.
    forms: Vec<(Form, Key)>,
    /// The size of the recipe's one crop, if that is the same every time.
    fixed_size: Option<(usize, usize)>,
    images: u64,
    /// How many images were weighed, and the bytes of their pixels.
    weighed: Mutex<(u64, u64)>,
    /// Pixels beyond it would be read from the disk, which takes longer than decoding coefficients.
    memory: u64,
    /// By id, the version that a source of the user's own gave last, and the content that it stood for.
    versions_of_source: Mutex<HashMap<usize, (Key, Key)>>,
    /// The set's path, if earlier runs have left its kept cache full and the user has not been told.
    began_full: Mutex<Option<PathBuf>>,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl ImageCache {
    /// It is `None` without a budget.
    pub(crate) fn open(
        set: &ImageSet,
        recipe: &Recipe,
        decoding: Decoding,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let Some(shared) = open_shared(set, settings)? else { return Ok(None) };
        let memory = if settings.keeps_cache { memory::room() as u64 } else { u64::MAX };
        let is_full = shared.bytes() > shared.budget() / 10 * 9;
        let began_full = (settings.keeps_cache && is_full && shared.is_alone()).then(|| set.origin.clone());
        Ok(Some(Self {
            shared,
            forms: forms_for(recipe, decoding),
            fixed_size: recipe.has_fixed_crop().then(|| recipe.geometry.size()),
            images: set.len() as u64,
            weighed: Mutex::default(),
            memory,
            versions_of_source: Mutex::default(),
            began_full: Mutex::new(began_full),
            hits: 0.into(),
            misses: 0.into(),
        }))
    }

    /// The quickest entry under that name, among the forms that `accepts` takes. It comes with its form's key.
    fn find(&self, name: Key, accepts: &dyn Fn(Form) -> bool) -> Option<(Entry, Key)> {
        let mut forms = self.forms.iter().filter(|(form, _)| accepts(*form));
        forms.find_map(|&(form, key)| Some((Entry::of_bytes(form, self.shared.get(name.and(key))?)?, key)))
    }

    pub(crate) fn find_by_version(
        &self,
        id: usize,
        version: Version,
        accepts: &dyn Fn(Form) -> bool,
    ) -> Option<Entry> {
        let name = match version.giver {
            Giver::Disk | Giver::Store => version.key,
            Giver::Source => {
                lock(&self.versions_of_source).get(&id).filter(|known| known.0 == version.key)?.1
            }
        };
        Some(self.find(name, accepts)?.0)
    }

    /// For an image that has just been read, at that version or a later one.
    pub(crate) fn identify(
        &self,
        set: &ImageSet,
        id: usize,
        data: &ImageData,
        version: Option<Version>,
    ) -> Identity {
        let content = content_key(&set.path(id), data);
        if let Some(Version { key, giver: Giver::Source }) = version {
            lock(&self.versions_of_source).insert(id, (key, content));
            return Identity { content, version: None };
        }
        Identity { content, version: version.map(|version| version.key) }
    }

    /// From then on, the entry is found by the file's version too.
    pub(crate) fn find_by_content(
        &self,
        identity: Identity,
        accepts: &dyn Fn(Form) -> bool,
    ) -> Option<Entry> {
        let (entry, form) = self.find(identity.content, accepts)?;
        if let Some(version) = identity.version {
            self.shared.offer_alias(identity.content.and(form), version.and(form));
        }
        Some(entry)
    }

    /// What is worth keeping of an image. Pixels are best if all of the set's fit, and else coefficients.
    pub(crate) fn wanted(
        &self,
        header: ImageHeader,
        shrink: usize,
        file_len: usize,
        may_recode: bool,
    ) -> Wanted {
        let (width, height) = header.size;
        let (width, height) = self.fixed_size.unwrap_or((width.div_ceil(shrink), height.div_ceil(shrink)));
        let pixel_bytes = width * height * size_of::<Pixel>() + OVERHEAD;
        let all_fit = self.weigh(pixel_bytes) <= self.shared.budget().min(self.memory);
        let form = if self.fixed_size.is_some() { Form::Crop } else { Form::Whole { shrink } };
        let pixels = self.shared.has_room(pixel_bytes).then_some(form);

        let prefers_pixels = pixels.is_some() && (all_fit || pixel_bytes <= RECODED_SIZE * file_len);
        let can_recode = may_recode && shrink == 1 && self.key_of(Form::Coefficients).is_some();
        let coefficients = can_recode && !prefers_pixels && self.shared.has_room(file_len);
        if !coefficients && pixels.is_none() {
            self.say_full();
        }
        Wanted { coefficients, pixels }
    }

    /// Takes in one more image, and gives the bytes of all the set's pixels if the others are like those so far.
    fn weigh(&self, pixel_bytes: usize) -> u64 {
        let (count, bytes) = &mut *lock(&self.weighed);
        *count += 1;
        *bytes += pixel_bytes as u64;
        (*bytes / *count).saturating_mul(self.images)
    }

    fn key_of(&self, form: Form) -> Option<Key> {
        self.forms.iter().find(|(own, _)| *own == form).map(|(_, key)| *key)
    }

    /// Keeps the entry if there is room.
    pub(crate) fn offer(&self, identity: Identity, form: Form, facts: Facts, body: &[u8]) {
        let Some(form) = self.key_of(form) else { return };
        let names = [identity.content].into_iter().chain(identity.version);
        let keys: Vec<_> = names.map(|name| name.and(form)).collect();
        self.shared.offer(&keys, &[bytemuck::bytes_of(&facts.prefix()), body], self.shared.budget());
    }

    /// What a column reads from an object store, as a caption or a mask's file.
    pub(crate) fn download(
        &self,
        version: Version,
        read: impl FnOnce() -> Result<ImageData>,
    ) -> Result<ImageData> {
        if let Some(bytes) = self.shared.get(version.key) {
            return Ok(ImageData::Encoded(bytes));
        }
        let data = read()?;
        if let ImageData::Encoded(bytes) = &data {
            self.shared.offer(&[version.key], &[bytes], self.shared.budget());
        }
        Ok(data)
    }

    /// Earlier runs may have filled it with images that the set no longer has, which only the user can know.
    fn say_full(&self) {
        let Some(set) = lock(&self.began_full).take() else { return };
        notice!(message!(
            "the kept cache of {} is full, so its other images are decoded each time; raise {}, or if images have \
             changed, remove their old entries with tch-feed cache --clear",
            set.display(),
            Setting::CacheBytes
        ));
    }

    pub(crate) fn count_hit(&self) {
        self.hits.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_miss(&self) {
        self.misses.fetch_add(1, Relaxed);
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        stats.cache_hits = self.hits.load(Relaxed);
        stats.cache_misses = self.misses.load(Relaxed);
        stats.cache_bytes = self.shared.bytes() as usize;
    }
}

/// Loaders share a cache if their sets came from the same path.
fn open_shared(set: &ImageSet, settings: &Settings) -> Result<Option<SharedCache>> {
    let budget = settings.cache_bytes as u64;
    if budget == 0 {
        return Ok(None);
    }
    let origin = full_origin(&set.origin);
    let name = Key::of_path(&origin).and(set.unlisted);
    if settings.keeps_cache {
        let folder = settings.cache_folder.as_ref().or(set.cache_folder.as_ref());
        return SharedCache::on_disk(folder.map(AsRef::as_ref), Contents::Decoded, name, &origin, budget);
    }
    let warn =
        |error: &_| warning!("there is no cache, because this machine lets no memory be shared: {error}");
    Ok(SharedCache::in_memory(name, budget).inspect_err(warn).ok())
}

//! Sets over a source of the user's own.

use std::borrow::Cow;
use std::path::PathBuf;

use bytes::Bytes;

use super::ImageSet;
use super::columns::Labels;
use super::store::SampleStore;
use crate::cache::Key;
use crate::error::{Error, Result, bad_data};
use crate::order::Digest;
use crate::pixels::Picture;
use crate::pixels::data::{ImageData, NumberType, RawImage};
use crate::storage::{Giver, Version};

const SOURCE: &str = "source";

/// Images that can be read by index, from a database, say. [`ImageSet::new`] makes a set of one.
///
/// ```
/// use tch_feed::images::{Column, ImageReader, ImageSet, Source, SourceImage};
///
/// struct Database(Vec<Vec<u8>>);
///
/// impl Source for Database {
///     fn len(&self) -> usize {
///         self.0.len()
///     }
///
///     fn read(&self, index: usize) -> anyhow::Result<SourceImage> {
///         Ok(SourceImage::file(self.0[index].clone()))
///     }
/// }
///
/// let set = ImageSet::new(Database(vec![b"P5 1 1 255 x".to_vec(); 3]))?
///     .with("labels", Column::classes([0, 1, 1], &["cat", "dog"])?)?
///     .with("weight", Column::values([1.0, 0.5, 0.5])?)?;
/// let batch = ImageReader::eval(set, 32).loader().build()?.epoch(0).next().unwrap()?;
/// assert_eq!(batch["weight"].size(), [3]);
/// # anyhow::Ok(())
/// ```
#[allow(clippy::len_without_is_empty)]
pub trait Source: Send + Sync + 'static {
    /// The number of images, which must not change.
    fn len(&self) -> usize;

    /// One image. It is called from many threads at once, and ahead of the workers if it has to wait. An error counts as
    /// a bad sample, unless a [`std::io::Error`] in it blames the machine or the network.
    fn read(&self, index: usize) -> anyhow::Result<SourceImage>;

    /// What messages and predictions call an image. The default is like `source[17]`. A saved position knows the source
    /// only by its length and columns, and not by these.
    fn name(&self, index: usize) -> Cow<'_, str> {
        format!("{SOURCE}[{index}]").into()
    }

    /// A number that changes whenever this image does, such as the time of its last change, or 0 if it never will. With
    /// one, a loader that has a cache reads each image only once. Without, a cache spares only the decoding.
    fn version(&self, _index: usize) -> Option<u64> {
        None
    }
}

/// What a [`Source`] gives: the contents of an image file, or a [`Picture`] of any size.
///
/// See the [example of `Source`](crate::images::Source).
pub struct SourceImage(ImageData);

impl SourceImage {
    /// The contents of an image file, in any format that a folder may hold.
    pub fn file(contents: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self(ImageData::Encoded(Bytes::from_owner(contents)))
    }

    /// For [`Bands`](crate::pixels::Bands): one plane of `width` by `height` values after the other, each row by row.
    pub fn bands(width: usize, height: usize, values: &[f32]) -> Result<Self> {
        let pixels = width.saturating_mul(height);
        if values.is_empty() || !values.len().is_multiple_of(pixels) {
            bad_data!("{} values are no bands of {width} x {height} pixels", values.len());
        }
        let bytes = Bytes::copy_from_slice(bytemuck::cast_slice(values));
        let channels = values.len() / pixels;
        Ok(Self(ImageData::Raw(RawImage {
            bytes,
            width,
            height,
            channels,
            number: NumberType::F32,
            is_planar: true,
        })))
    }
}

impl From<Picture> for SourceImage {
    fn from(picture: Picture) -> Self {
        Self(ImageData::Raw(picture.into_raw()))
    }
}

impl ImageSet {
    /// The images of a source, with no labels or other columns until [`with`](Self::with) adds them. Fails if it has none.
    pub fn new(source: impl Source) -> Result<Self> {
        let labels = Labels::none(source.len());
        Self::of_unlisted(SOURCE, OwnStore(source), labels)
    }

    /// A [`Source`] that is a closure. `read` gives the contents of the image file with that index. There is one image
    /// for each label, and labels are class numbers, or all -1.
    ///
    /// ```
    /// # use tch_feed::images::{ImageReader, ImageSet};
    /// # let database = vec![b"P5 1 1 255 x".to_vec(); 3];
    /// let set = ImageSet::from_bytes([0, 1, 1], move |index| Ok(database[index].clone()))?;
    /// let loader = ImageReader::train(set, 32).loader().build()?;
    /// assert_eq!(loader.epoch(0).next().unwrap()?.images.size(), [3, 3, 32, 32]);
    /// # anyhow::Ok(())
    /// ```
    pub fn from_bytes<B: AsRef<[u8]> + Send + 'static>(
        labels: impl IntoIterator<Item = i64>,
        read: impl Fn(usize) -> anyhow::Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::of_closure(Labels::of_numbers(labels)?, move |index| read(index).map(SourceImage::file))
    }

    /// As [`from_bytes`](Self::from_bytes), for a closure that gives pixels, of any size. See [`Picture::from_rgb`].
    pub fn from_pixels(
        labels: impl IntoIterator<Item = i64>,
        read: impl Fn(usize) -> anyhow::Result<Picture> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::of_closure(Labels::of_numbers(labels)?, move |index| read(index).map(SourceImage::from))
    }

    fn of_closure(
        labels: Labels,
        read: impl Fn(usize) -> anyhow::Result<SourceImage> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::of_unlisted(SOURCE, OwnStore(ClosureSource { len: labels.len(), read }), labels)
    }
}

struct ClosureSource<F> {
    len: usize,
    read: F,
}

impl<F: Fn(usize) -> anyhow::Result<SourceImage> + Send + Sync + 'static> Source for ClosureSource<F> {
    fn len(&self) -> usize {
        self.len
    }

    fn read(&self, index: usize) -> anyhow::Result<SourceImage> {
        (self.read)(index)
    }
}

struct OwnStore<S>(S);

impl<S: Source> SampleStore for OwnStore<S> {
    fn read(&self, index: usize, _: bool) -> Result<ImageData> {
        self.0.read(index).map(|image| image.0).map_err(Error::callback)
    }

    fn path(&self, index: usize) -> PathBuf {
        self.0.name(index).into_owned().into()
    }

    fn version(&self, index: usize) -> Option<Version> {
        Some(Version { key: Key::of(self.0.version(index)?.to_le_bytes()), giver: Giver::Source })
    }

    fn has_names(&self) -> bool {
        false
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        digest.number(index as u64)
    }
}

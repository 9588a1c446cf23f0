//! Image sets over a user's own source, and over tensors in memory.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tch::{Device, Kind, Tensor};

use super::ImageSet;
use super::array::{ArrayBytes, ArrayShape, PixelArray};
use super::images::NO_LABEL;
use super::store::ImageStore;
use crate::error::{Error, Result, require};
use crate::kinds;
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::pixels::{Layout, Picture};
use crate::table::LARGEST_LABEL;

impl ImageSet {
    /// Images from a source of your own, such as a database. `read` gives the contents of the image
    /// file with that index, in any format that a folder may hold. There is one image for each label,
    /// and labels are class numbers, or all -1.
    ///
    /// `read` is called from many threads at once, and ahead of the workers if it has to wait. An error
    /// of its counts as a bad sample, unless a [`std::io::Error`] in it blames the machine or the
    /// network. A saved position knows the source only by its labels.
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
        let source = OwnSource(move |index| Ok(ImageData::Encoded(Bytes::from_owner(read(index)?))));
        Self::new(Path::new(SOURCE), source, class_numbers(labels)?, Vec::new())
    }

    /// As [`from_bytes`](Self::from_bytes), for a source that gives pixels, of any size. See
    /// [`Picture::from_rgb`].
    pub fn from_pixels(
        labels: impl IntoIterator<Item = i64>,
        read: impl Fn(usize) -> anyhow::Result<Picture> + Send + Sync + 'static,
    ) -> Result<Self> {
        let source = OwnSource(move |index| Ok(ImageData::Raw(read(index)?.into_raw())));
        Self::new(Path::new(SOURCE), source, class_numbers(labels)?, Vec::new())
    }

    /// A copy of u8 `images` and their `[n]` integer `labels`, from any device. The images are
    /// `[n, C, H, W]`, or `[n, H, W, C]` for [`Layout::Hwc`], with 1, 3 or 4 channels, of which the
    /// fourth is dropped. `[n, H, W]` is grey in any layout.
    pub fn from_tensors(images: &Tensor, labels: &Tensor, layout: Layout) -> Result<Self> {
        let kind = labels.f_kind()?;
        require!(
            kinds::is_integer(kind) && labels.dim() == 1,
            "the labels are {kind:?} {:?}, but must be integers of shape [n]",
            labels.size()
        );
        let labels = Vec::<i64>::try_from(labels.f_to_device(Device::Cpu)?.f_to_kind(Kind::Int64)?)?;
        let array = copy_of(images, layout)?;
        require!(
            array.shape.len == labels.len(),
            "there are {} images, but {} labels",
            array.shape.len,
            labels.len()
        );
        Self::new(Path::new(TENSOR), array, class_numbers(labels)?, Vec::new())
    }
}

const SOURCE: &str = "source";
const TENSOR: &str = "tensor";

pub(crate) fn class_numbers(labels: impl IntoIterator<Item = i64>) -> Result<Vec<i32>> {
    let mut numbers = Vec::new();
    for (index, label) in labels.into_iter().enumerate() {
        let has_none = label == i64::from(NO_LABEL);
        let is_like_first = numbers.first().is_none_or(|&first| (first == NO_LABEL) == has_none);
        require!(
            is_like_first && (has_none || (0..=LARGEST_LABEL).contains(&label)),
            "image {index} has the label {label}, but labels must all be from 0 to {LARGEST_LABEL}, or all be -1"
        );
        numbers.push(label as i32);
    }
    Ok(numbers)
}

struct OwnSource<F>(F);

impl<F: Fn(usize) -> anyhow::Result<ImageData> + Send + Sync> ImageStore for OwnSource<F> {
    fn read(&self, index: usize) -> Result<ImageData> {
        (self.0)(index).map_err(Error::callback)
    }

    fn path(&self, index: usize) -> PathBuf {
        format!("{SOURCE}[{index}]").into()
    }

    fn has_names(&self) -> bool {
        false
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        digest.number(index as u64)
    }
}

fn copy_of(images: &Tensor, layout: Layout) -> Result<PixelArray> {
    let kind = images.f_kind()?;
    require!(kind == Kind::Uint8, "the images are {kind:?}, but must be Uint8, from 0 to 255");
    let shape = images.size();
    let channels_last = match shape.len() {
        3 => images.f_unsqueeze(-1)?,
        4 if layout == Layout::Hwc => images.shallow_clone(),
        4 => images.f_permute([0, 2, 3, 1])?,
        _ => return Err(Error::settings(format!("the images are {shape:?}, but must have 3 or 4 axes"))),
    };
    let [len, height, width, channels] = <[i64; 4]>::from(channels_last.size4()?).map(|size| size as usize);
    require!(
        matches!(channels, 1 | 3 | 4),
        "images of {shape:?} in Layout::{layout:?} have {channels} channels, but must have 1, 3 or 4; check the layout"
    );
    require!(!shape.contains(&0), "the images are {shape:?}, which is empty");
    let mut bytes = vec![0; images.numel()];
    channels_last.f_copy_data_u8(&mut bytes, images.numel())?;
    let shape = ArrayShape { len, height, width, channels, is_planar: false };
    Ok(PixelArray { name: TENSOR.into(), bytes: ArrayBytes::Memory(bytes.into()), shape, start: 0, gap: 0 })
}

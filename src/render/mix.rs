//! Mixup, CutMix and label smoothing, on a batch's device.

use tch::{Kind, Tensor};

use super::columns::BatchColumns;
use crate::error::{Result, require};
use crate::pixels::Layout;
use crate::random::Rng;
use crate::set::columns::Labels;

/// Mixup and CutMix with a switch between them, and label smoothing, as in timm. A new one does none of these.
///
/// An image's partner is the one at its place in the reversed batch, so repeats of one sample do not meet.
///
/// ```
/// # use tch_feed::images::{ImageReader, ImageSet, Mix};
/// # let set = ImageSet::from_bytes([0, 1, 2], |_| Ok(b"P5 1 1 255 x"))?;
/// let mix = Mix::new().mixup(0.8).cutmix(1.0).label_smoothing(0.1);
/// let loader = ImageReader::train(set, 32).loader().map(move |batch, rng| Ok(batch.mix(mix, rng)?)).build()?;
/// assert_eq!(loader.epoch(0).next().unwrap()?.labels.size(), [3, 3]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Mix {
    mixup: Option<f64>,
    cutmix: Option<f64>,
    switch: f64,
    /// With none, a batch is always mixed and nothing is drawn for that.
    probability: Option<f64>,
    smoothing: f64,
}

impl Default for Mix {
    fn default() -> Self {
        Self { mixup: None, cutmix: None, switch: 0.5, probability: Some(1.0), smoothing: 0.0 }
    }
}

impl Mix {
    /// One that only turns class numbers into shares.
    pub fn new() -> Self {
        Self::default()
    }

    /// Blends each image with its partner, by one share drawn from Beta(alpha, alpha).
    pub fn mixup(mut self, alpha: f64) -> Self {
        self.mixup = Some(alpha);
        self
    }

    /// Pastes one box from the partner, whose share of the area is drawn from Beta(alpha, alpha).
    pub fn cutmix(mut self, alpha: f64) -> Self {
        self.cutmix = Some(alpha);
        self
    }

    /// With both, the probability that a batch gets CutMix. The default is 0.5.
    pub fn switch_probability(mut self, probability: f64) -> Self {
        self.switch = probability;
        self
    }

    /// The probability that a batch is mixed at all. The default is 1. Its labels are shares either way.
    pub fn probability(mut self, probability: f64) -> Self {
        self.probability = Some(probability);
        self
    }

    /// Spreads this share of each label evenly over all classes, or with several labels over yes and no.
    pub fn label_smoothing(mut self, share: f64) -> Self {
        self.smoothing = share;
        self
    }

    /// One that mixes every batch, and makes no draw to decide that.
    pub(crate) fn always() -> Self {
        Self { probability: None, ..Self::default() }
    }

    pub(crate) fn apply(self, batch: Mixable, rng: &mut Rng) -> Result<()> {
        let Mixable { images, has_views, labels, columns, layout } = batch;
        self.check()?;
        require!(!has_views, "views cannot be mixed");
        let ((_, label_column), further) = columns.writer.columns.split_first().expect("a set has labels");
        require!(
            !further.iter().any(|(_, column)| column.kind().moves_with_pixels()),
            "masks and boxes cannot follow Mixup or CutMix"
        );
        let label_kind = label_column.of_kind::<Labels>().expect("a set has labels");
        let smoothed = label_kind.smoothed(labels, self.smoothing)?;
        let own_share = self.mix_images(images, layout, rng)?;
        *labels = label_column.kind().mixed(&smoothed, own_share)?;
        for (name, column) in further {
            if let Some(tensor) = columns.tensors.get_mut(name.as_str()) {
                *tensor = column.kind().mixed(tensor, own_share)?;
            }
        }
        Ok(())
    }

    fn check(self) -> Result<()> {
        let probability = self.probability.unwrap_or(1.0);
        for (what, value) in
            [("switch", self.switch), ("probability", probability), ("label smoothing", self.smoothing)]
        {
            require!((0.0..=1.0).contains(&value), "the {what} is {value}, but must be from 0 to 1");
        }
        self.mixup.into_iter().chain(self.cutmix).try_for_each(check_alpha)
    }

    /// Gives the share that each image keeps of itself.
    fn mix_images(self, images: &mut Tensor, layout: Layout, rng: &mut Rng) -> Result<f64> {
        if self.probability.is_some_and(|probability| !rng.chance(probability)) {
            return Ok(1.0);
        }
        match (self.mixup, self.cutmix) {
            (Some(_), Some(alpha)) if rng.chance(self.switch) => cutmix(images, layout, alpha, rng),
            (Some(alpha), _) => mixup(images, alpha, rng),
            (None, Some(alpha)) => cutmix(images, layout, alpha, rng),
            (None, None) => Ok(1.0),
        }
    }
}

/// The parts of a batch that are mixed.
pub(crate) struct Mixable<'a> {
    pub images: &'a mut Tensor,
    pub has_views: bool,
    pub labels: &'a mut Tensor,
    pub columns: &'a mut BatchColumns,
    pub layout: Layout,
}

fn mixup(images: &mut Tensor, alpha: f64, rng: &mut Rng) -> Result<f64> {
    require!(images.f_kind()? != Kind::Uint8, "Mixup needs float images, not Uint8");
    let own_share = rng.symmetric_beta(alpha);
    *images = images.f_lerp(&images.f_flip([0])?, 1.0 - own_share)?;
    Ok(own_share)
}

fn cutmix(images: &mut Tensor, layout: Layout, alpha: f64, rng: &mut Rng) -> Result<f64> {
    let reach = (1.0 - rng.symmetric_beta(alpha)).sqrt() / 2.0;
    let size = images.size4()?;
    let axes = if layout == Layout::Hwc { [(1, size.1), (2, size.2)] } else { [(2, size.2), (3, size.3)] };
    let mut copy = images.f_empty_like()?;
    copy.f_copy_(images)?;
    *images = copy;
    let mut area = images.shallow_clone();
    let mut pasted = 1.0;
    for (axis, len) in axes {
        let centre = rng.below(len as usize) as i64;
        let half = (reach * len as f64) as i64;
        let start = (centre - half).max(0);
        let end = (centre + half).min(len);
        area = area.f_narrow(axis, start, end - start)?;
        pasted *= (end - start) as f64 / len as f64;
    }
    area.f_copy_(&area.f_flip([0])?)?;
    Ok(1.0 - pasted)
}

fn check_alpha(alpha: f64) -> Result<()> {
    require!((1e-6..=1e6).contains(&alpha), "alpha is {alpha}, but must be from 0.000001 to 1000000");
    Ok(())
}

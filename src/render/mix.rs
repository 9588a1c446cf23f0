//! Mixup, CutMix and label smoothing, on a batch's device.

use tch::{Kind, Tensor};

use crate::error::{Error, Result, require};
use crate::pixels::Layout;
use crate::random::Rng;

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
    probability: f64,
    smoothing: f64,
}

impl Default for Mix {
    fn default() -> Self {
        Self { mixup: None, cutmix: None, switch: 0.5, probability: 1.0, smoothing: 0.0 }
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
        self.probability = probability;
        self
    }

    /// Spreads this share of each label evenly over all classes, or with several labels over yes and no.
    pub fn label_smoothing(mut self, share: f64) -> Self {
        self.smoothing = share;
        self
    }

    pub(crate) fn apply(self, mut batch: Mixable, rng: &mut Rng) -> Result<()> {
        for (what, value) in
            [("switch", self.switch), ("probability", self.probability), ("label smoothing", self.smoothing)]
        {
            require!((0.0..=1.0).contains(&value), "the {what} is {value}, but must be from 0 to 1");
        }
        self.mixup.into_iter().chain(self.cutmix).try_for_each(check_alpha)?;
        batch.smooth(self.smoothing)?;
        if !rng.chance(self.probability) {
            return Ok(());
        }
        match (self.mixup, self.cutmix) {
            (Some(_), Some(alpha)) if rng.chance(self.switch) => batch.cutmix(alpha, rng),
            (Some(alpha), _) => batch.mixup(alpha, rng),
            (None, Some(alpha)) => batch.cutmix(alpha, rng),
            (None, None) => Ok(()),
        }
    }
}

/// What a batch's labels mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LabelKind {
    None,
    Classes(usize),
    MultiLabel,
    Values,
}

/// The parts of a batch that are mixed.
pub(crate) struct Mixable<'a> {
    pub images: &'a mut Tensor,
    pub labels: &'a mut Tensor,
    pub layout: Layout,
    pub label_kind: LabelKind,
}

impl Mixable<'_> {
    pub(crate) fn mixup(mut self, alpha: f64, rng: &mut Rng) -> Result<()> {
        require!(self.images.f_kind()? != Kind::Uint8, "Mixup needs float images, not Uint8");
        check_alpha(alpha)?;
        let own = rng.symmetric_beta(alpha);
        *self.images = blend(self.images, own)?;
        self.mix_labels(own)
    }

    pub(crate) fn cutmix(mut self, alpha: f64, rng: &mut Rng) -> Result<()> {
        check_alpha(alpha)?;
        let reach = (1.0 - rng.symmetric_beta(alpha)).sqrt() / 2.0;
        let size = self.images.size4()?;
        let axes =
            if self.layout == Layout::Hwc { [(1, size.1), (2, size.2)] } else { [(2, size.2), (3, size.3)] };
        let mut copy = self.images.f_empty_like()?;
        copy.f_copy_(self.images)?;
        *self.images = copy;
        let mut area = self.images.shallow_clone();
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
        self.mix_labels(1.0 - pasted)
    }

    /// Turns class numbers into `[n, classes]`.
    fn make_shares(&mut self) -> Result<()> {
        if self.labels.dim() != 1 || self.label_kind == LabelKind::Values {
            return Ok(());
        }
        let LabelKind::Classes(classes) = self.label_kind else {
            return Err(Error::settings("Mixup and CutMix need labels"));
        };
        let all = Tensor::f_arange(classes as i64, (Kind::Int64, self.labels.device()))?;
        *self.labels = self.labels.f_unsqueeze(1)?.f_eq_tensor(&all)?.f_to_kind(Kind::Float)?;
        Ok(())
    }

    fn mix_labels(&mut self, own: f64) -> Result<()> {
        self.make_shares()?;
        *self.labels = blend(self.labels, own)?;
        Ok(())
    }

    fn smooth(&mut self, share: f64) -> Result<()> {
        self.make_shares()?;
        if share == 0.0 {
            return Ok(());
        }
        let outcomes = match self.label_kind {
            LabelKind::Values => {
                return Err(Error::settings("label smoothing is for classes, but the labels are values"));
            }
            LabelKind::MultiLabel => 2,
            _ => self.labels.size2()?.1,
        };
        *self.labels = self.labels.f_mul_scalar(1.0 - share)?.f_add_scalar(share / outcomes as f64)?;
        Ok(())
    }
}

fn check_alpha(alpha: f64) -> Result<()> {
    require!((1e-6..=1e6).contains(&alpha), "alpha is {alpha}, but must be from 0.000001 to 1000000");
    Ok(())
}

fn blend(rows: &Tensor, own: f64) -> Result<Tensor> {
    Ok(rows.f_lerp(&rows.f_flip([0])?, 1.0 - own)?)
}

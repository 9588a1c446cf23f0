//! Validation with a class for each pixel.

use std::cell::Cell;
use std::fmt;

use serde_json::json;
use tch::{Kind, Tensor};

use super::batches::{Scored, Segmentable, wrong_shape};
use super::class_count::ClassCount;
use super::outcome::{Outcome, percent, report_methods};
use super::outputs::FirstOutput;
use super::own_size::WholeMask;
use super::ranking::macro_average;
use super::totals::{Task, Totals};
use super::validation::Validation;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::kinds;
use crate::loader::Loader;
use crate::logging::warning;

/// After the classes come a bin for an id that is none of them or an output of NaN, and one for what is ignored.
const EXTRA_BINS: usize = 2;

impl Validation {
    /// Scores a model that gives `[n, classes, H, W]` logits, at the batch's size or at most half of it. With two classes, one
    /// logit a pixel will do. No predictions are kept.
    ///
    /// Where a batch holds its images whole, the logits are resized to each image's own mask. After a crop, a flip or a `map`
    /// hook, they are held against the batch's masks.
    pub fn segment<B: Segmentable>(
        &self,
        loader: &Loader<B>,
        mut model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<SegmentationReport> {
        let ignored = Cell::new(0);
        let whole_masks = Cell::new(None);
        let task = Task {
            sums: &|scored| sums(scored, whole_masks.take(), ignored.get()),
            are_yes_or_no: FirstOutput::has_one_channel,
            ranks: false,
        };
        let totals = self.predictions(false).total(loader, task, |batch, lend| {
            ignored.set(batch.ignored_id());
            if !loader.is_mapped() {
                whole_masks.set(batch.whole_masks()?);
            }
            let (images, masks) = batch.images_and_masks()?;
            Ok(scored(model(&lend(images)?)?, masks)?)
        })?;
        let report = SegmentationReport(totals);
        report.check()?;
        Ok(report)
    }
}

/// A model's outputs as `[n, classes, H, W]`. Smaller ones, as SegFormer's are, are enlarged bilinearly.
pub(super) fn enlarged(outputs: &Tensor, [samples, height, width]: [i64; 3]) -> Result<Tensor> {
    let outputs = if outputs.dim() == 3 { outputs.f_unsqueeze(1)? } else { outputs.shallow_clone() };
    // Those of a model that crops its borders, as the first U-Net does, cover only the middle.
    let is_shrunk = |own: i64, full: i64| own >= 1 && own <= (full + 1) / 2;
    match outputs.size()[..] {
        [n, (1..), h, w] if [n, h, w] == [samples, height, width] => Ok(outputs),
        [n, (1..), h, w] if n == samples && is_shrunk(h, height) && is_shrunk(w, width) => {
            Ok(outputs.f_to_kind(Kind::Float)?.f_upsample_bilinear2d([height, width], false, None, None)?)
        }
        _ => Err(wrong_shape(
            &outputs,
            format!("[{samples}, classes, {height}, {width}], or be at most half that size"),
        )),
    }
}

fn scored(logits: Tensor, masks: &Tensor) -> Result<Scored> {
    let kind = masks.f_kind()?;
    require!(
        kinds::is_integer(kind) && masks.dim() == 3,
        "the masks are {kind:?} {:?}, but must be integers of shape [n, H, W]",
        masks.size()
    );
    let (samples, height, width) = masks.size3()?;
    let logits = enlarged(&logits, [samples, height, width])?;
    Ok(Scored {
        logits: logits.f_to_device(masks.device())?,
        labels: masks.f_to_kind(Kind::Int64)?,
        ids: Tensor::new(),
    })
}

fn sums(
    Scored { logits, labels, .. }: &Scored,
    whole_masks: Option<Vec<WholeMask>>,
    ignored: i64,
) -> Result<Tensor> {
    let channels = logits.size4()?.1;
    let Some(masks) = whole_masks else {
        return count(logits.f_max_dim(1, false)?, labels, channels, ignored);
    };
    let mut of_each = Vec::new();
    for (logits, mask) in logits.f_unbind(0)?.iter().zip(masks) {
        of_each.push(count(mask.best(logits)?, &mask.ids.f_to_kind(Kind::Int64)?, channels, ignored)?);
    }
    Ok(Tensor::f_stack(&of_each, 0)?.f_sum_dim_intlist(0, false, Kind::Int64)?)
}

/// For each bin: its pixels, those that were found, and its predictions. It is given each pixel's highest logit and its class.
fn count((top, predicted): (Tensor, Tensor), labels: &Tensor, channels: i64, ignored: i64) -> Result<Tensor> {
    let width = labels.size3()?.2;
    let strange = channels.max(2);
    let uncounted = strange + 1;
    let predicted = if channels == 1 { top.f_gt(0.0)?.f_to_kind(Kind::Int64)? } else { predicted };

    let is_ignored = labels.f_eq(ignored)?;
    let truth =
        labels.f_clamp(-1, strange)?.f_remainder(strange + 1)?.f_masked_fill(&is_ignored, uncounted)?;
    let is_uncounted = is_ignored.f_logical_or(&predicted.f_eq(ignored)?)?;
    let predicted =
        predicted.f_masked_fill(&is_uncounted, uncounted)?.f_masked_fill(&top.f_isnan()?, strange)?;
    let found = truth.f_masked_fill(&truth.f_ne_tensor(&predicted)?, uncounted)?;

    // Each row of pixels has bins of its own, so that a GPU's threads do not queue for one.
    let bins = Tensor::f_stack(&[truth, found, predicted], 0)?.f_view([3, -1, width])?;
    let options = (Kind::Int64, bins.device());
    let mut counts = Tensor::f_zeros([3, bins.size3()?.1, uncounted + 1], options)?;
    let ones = Tensor::f_ones([1], options)?.f_expand_as(&bins)?;
    Ok(counts.f_scatter_add_(2, &bins, &ones)?.f_sum_dim_intlist(1, false, Kind::Int64)?)
}

/// The result of validating a segmentation. Printing it gives a summary.
///
/// Pixels are counted over the whole set. Means are of the classes that occur or were predicted.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// # let mut model: tch_feed::eval::Model = todo!();
/// let report = model.segment(&loader)?;
/// println!("mean intersection over union {:.3}", report.mean_iou());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct SegmentationReport(Outcome<Totals>);

report_methods!(SegmentationReport, samples);

impl SegmentationReport {
    fn check(&self) -> Result<()> {
        let bins = ClassCount::of_each(&self.0.counts.sums);
        let [classes @ .., strange, _uncounted] = &bins[..] else { return Ok(()) };
        if strange.samples > 0 {
            let message = format!(
                "the model scores {} classes, but {} pixels of the masks have other ids",
                classes.len(),
                strange.samples
            );
            return Err(Error::model(message).hint(message!(
                "if 0 is unlabelled and the classes count from 1, {}; else change those ids with {}, or \
                 name one that is no class with {}",
                Setting::MasksFromOne.set(),
                Setting::MaskRemap,
                Setting::MaskIgnore
            )));
        }
        if strange.predicted > 0 {
            warning!("the model's output holds NaN for {} pixels, which count as wrong", strange.predicted);
        }
        Ok(())
    }

    /// Each class's pixels.
    pub fn per_class(&self) -> Vec<ClassCount> {
        let mut bins = ClassCount::of_each(&self.0.counts.sums);
        bins.truncate(bins.len().saturating_sub(EXTRA_BINS));
        bins
    }

    /// The mean intersection over union.
    pub fn mean_iou(&self) -> f64 {
        macro_average(self.per_class().iter().map(ClassCount::iou))
    }

    /// The mean of Dice's coefficient, with the background as a class like any other.
    pub fn dice(&self) -> f64 {
        macro_average(self.per_class().iter().map(ClassCount::f1))
    }

    /// The share of the counted pixels that were right.
    pub fn pixel_accuracy(&self) -> f64 {
        let classes = self.per_class();
        classes.iter().map(|class| class.correct).sum::<u64>() as f64
            / classes.iter().map(|class| class.samples).sum::<u64>() as f64
    }

    /// One line of JSON with `samples`, `skipped`, `miou`, `dice`, `pixel_accuracy`, `iou_by_class` and `random`. NaN is `null`.
    pub fn to_json(&self) -> String {
        let metrics = json!({
            "miou": self.mean_iou(),
            "dice": self.dice(),
            "iou_by_class": Vec::from_iter(self.per_class().iter().map(ClassCount::iou)),
            "pixel_accuracy": self.pixel_accuracy(),
        });
        self.0.to_json("samples", metrics)
    }
}

impl fmt::Display for SegmentationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metrics = [
            ("mIoU", percent(self.mean_iou())),
            ("Dice", format!("{:.4}", self.dice())),
            ("pixels", percent(self.pixel_accuracy())),
        ];
        self.0.show(f, "samples", &metrics)?;
        let mut ious = self
            .per_class()
            .into_iter()
            .map(|class| class.iou())
            .enumerate()
            .filter(|(_, iou)| !iou.is_nan());
        ious.try_for_each(|(class, iou)| write!(f, "\nclass {class:<3} {}", percent(iou)))
    }
}

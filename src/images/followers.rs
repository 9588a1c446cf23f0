//! Masks and boxes on their way into a batch, behind their image.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::reader::ImageReader;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::{Field, Job, NamedTensors, Settings};
use crate::order::Fingerprint;
use crate::pixels::Augment;
use crate::pixels::decode::Decoding;
use crate::pixels::scratch::Scratch;
use crate::pixels::trail::{Trail, UNCOVERED};
use crate::set::boxes::Boxes;
use crate::set::drawn_on::{DrawnOn, upright_boxes, upright_mask};
use crate::set::paired_masks::PairedMasks;
use crate::set::targets::SampleBoxes;
use crate::storage::{FetchLimits, Fetcher, Requests};

const MASKS: &str = "masks";
const BOXES: &str = "boxes";
const BOX_LABELS: &str = "box_labels";

pub(super) struct Followers {
    masks: Option<Fetcher<PairedMasks>>,
    boxes: Option<Arc<SampleBoxes>>,
    size: (usize, usize),
    drawn_on: Option<DrawnOn>,
    decoding: Decoding,
    /// Workers write i64 on the CPU, and else half as many bytes to upload.
    mask_kind: Kind,
}

impl Followers {
    pub(super) fn new(reader: &ImageReader, settings: &Settings) -> Result<Self> {
        let ImageReader { set, recipe, .. } = reader;
        if set.targets.have_places() {
            require!(!recipe.has_views(), "masks and boxes cannot follow several views");
            require!(
                !recipe.augmentations.0.iter().any(Augment::hides_motion),
                "masks and boxes cannot follow a custom augmentation; if it moves no pixel, make it with Augment::custom_color"
            );
        }
        if let Some(masks) = &set.targets.masks
            && let Some(id) = masks.indices.iter().position(Option::is_none)
            && !settings.skips(&masks.missing())
        {
            let count = masks.indices.iter().filter(|index| index.is_none()).count();
            let message = message!(
                "{}, and {count} in all have none; {} to go on without them",
                masks.missing(),
                Setting::SkipErrors.set()
            );
            return Err(Error::data(message).at(&set.path(id)));
        }
        require!(
            reader.drawn_on != Some(DrawnOn::Upright) || reader.decoding.exif_orientation,
            "targets that were drawn on the upright picture need its EXIF orientation, which is turned off"
        );
        set.targets.masks.iter().try_for_each(|masks| masks.check_ignored_id(reader.decoding.max_pixels))?;
        let fetcher = |masks: PairedMasks| {
            let limits = if masks.store.is_in_memory() { FetchLimits::OFF } else { settings.fetch };
            Fetcher::new(masks, limits)
        };
        Ok(Self {
            masks: set.targets.masks.clone().map(fetcher),
            boxes: set.targets.boxes.clone(),
            size: recipe.geometry.size(),
            drawn_on: reader.drawn_on,
            decoding: reader.decoding,
            mask_kind: if settings.fused { Kind::Int64 } else { Kind::Int },
        })
    }

    pub(super) fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        if self.masks.is_some() {
            fields.push(Field::of_kind(MASKS, self.mask_kind, &[self.size.1, self.size.0]));
        }
        if self.boxes.is_some() {
            fields.extend([Field::ragged::<f32>(BOXES, &[4]), Field::ragged::<i64>(BOX_LABELS, &[])]);
        }
        fields
    }

    pub(super) fn samples_ahead(&self) -> usize {
        self.masks.as_ref().map_or(0, Fetcher::reads_ahead)
    }

    pub(super) fn fetch(&self, id: usize) -> Requests<PairedMasks> {
        self.masks
            .as_ref()
            .filter(|masks| masks.reads_ahead() > 0)
            .map_or_else(Requests::default, |masks| masks.request([id]))
    }

    pub(super) fn write(
        &self,
        id: usize,
        trail: &Trail,
        requests: &Requests<PairedMasks>,
        job: &mut Job,
    ) -> Result<()> {
        if let Some(fetcher) = &self.masks {
            let masks = fetcher.store();
            let mask = fetcher
                .take(id, requests)
                .and_then(|data| upright_mask(&data, trail, self.drawn_on, self.decoding));
            let mask =
                mask.map_err(|error| masks.path(id).iter().fold(error, |error, path| error.at(path)))?;
            Scratch::with(|scratch| {
                trail.render_mask(&mask, scratch);
                let ids = scratch.image.pixels();
                match self.mask_kind {
                    Kind::Int64 => write_ids::<i64>(masks, ids, job.cell(MASKS)),
                    _ => write_ids::<i32>(masks, ids, job.cell(MASKS)),
                }
            });
        }
        if let Some(all) = &self.boxes {
            for (corners, label) in upright_boxes(all, id, trail, self.drawn_on)? {
                if let Some(corners) = trail.follow_box(corners) {
                    job.push(BOXES, &corners);
                    job.push(BOX_LABELS, &[i64::from(label)]);
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.masks.iter().try_for_each(|_| tensors.update(MASKS, |masks| Ok(masks.f_to_kind(Kind::Int64)?)))
    }

    pub(super) fn take_masks(&self, tensors: &mut NamedTensors) -> Option<Tensor> {
        self.masks.as_ref().map(|_| tensors.take(MASKS))
    }

    pub(super) fn take_boxes(&self, tensors: &mut NamedTensors) -> Option<Boxes> {
        self.boxes.as_ref().map(|_| Boxes {
            values: tensors.take(BOXES),
            labels: tensors.take(BOX_LABELS),
            offsets: tensors.take_offsets(BOXES),
        })
    }

    pub(super) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        if self.drawn_on == Some(DrawnOn::Stored) {
            fingerprint.set("targets drawn on", "the stored picture");
        }
    }

    pub(super) fn ignored_id(&self) -> i64 {
        self.masks.as_ref().map_or(-1, |masks| masks.store().ignore.into())
    }
}

fn write_ids<T: From<i32>>(masks: &PairedMasks, ids: &[u32], out: &mut [T]) {
    let covered = |id: u32| if id == UNCOVERED { masks.ignore } else { id as i32 };
    let pairs = out.iter_mut().zip(ids);
    if masks.new_ids.is_empty() {
        pairs.for_each(|(to, &id)| *to = covered(id).into());
    } else {
        pairs.for_each(|(to, &id)| {
            *to = masks.new_ids.get(id as usize).copied().unwrap_or(covered(id)).into()
        });
    }
}

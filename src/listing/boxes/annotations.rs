//! What every format says of a set's objects, and how that becomes its columns.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use crate::error::{Error, Result, bad_data};
use crate::logging::warning;
use crate::pixels::outline::Outline;
use crate::set::ImageSet;
use crate::set::columns::{
    BOXES, BoxColumn, BoxNotes, Column, Instances, KeypointForm, Keypoints, LabelledBox, Pose,
};

/// How boxes' classes are numbered. It parses from `ids`, `from-0` or `from-1`. Saved results have the file's own ids again.
///
/// ```no_run
/// use tch_feed::images::{BoxLabels, Listing};
///
/// let set = Listing::new("coco").split("val").box_labels(BoxLabels::FromZero).read()?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BoxLabels {
    /// As the annotation file has them. COCO's run from 1 to 90 with gaps, as do those of torchvision's pretrained models.
    Ids,
    /// From 0 with no gap, in the order of the ids, as for YOLO's models.
    FromZero,
    /// From 1 with no gap, so that 0 is left for the background.
    FromOne,
}

impl FromStr for BoxLabels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_lowercase() {
            "ids" => Ok(Self::Ids),
            "from-0" => Ok(Self::FromZero),
            "from-1" => Ok(Self::FromOne),
            _ => Err(Error::settings(format!("the labels of boxes are ids, from-0 or from-1, not {text:?}"))),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct BoxSettings {
    pub clips: bool,
    pub keeps_crowds: bool,
    pub has_instances: bool,
    pub has_keypoints: bool,
    pub labels: Option<BoxLabels>,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub boxed: LabelledBox,
    /// It is read only if instances are wanted.
    pub outline: Option<Outline>,
    pub pose: Pose,
}

#[derive(Clone, Default)]
pub(crate) struct ImageObjects {
    pub objects: Vec<Object>,
    pub notes: BoxNotes,
}

impl ImageObjects {
    /// An object that cannot be right is a fault of its image alone.
    pub(super) fn add(&mut self, object: Result<Object, String>) {
        match object {
            Ok(object) => self.objects.push(object),
            Err(fault) => drop(self.notes.fault.get_or_insert(fault)),
        }
    }
}

#[derive(Default)]
pub(super) struct Annotations {
    /// For each image of the set. It is `None` for one that they do not know.
    pub images: Vec<Option<ImageObjects>>,
    /// By id. One that is not in use has an empty name, and there are none if the file names no class.
    pub classes: Vec<String>,
    pub keypoints: KeypointForm,
    /// What to say of images that they name, and that are not there.
    pub absent_images: Option<String>,
}

impl Annotations {
    /// Those of the images that they know, with their columns.
    pub(super) fn attach_to(
        mut self,
        images: &ImageSet,
        origin: &Path,
        settings: BoxSettings,
    ) -> Result<ImageSet> {
        let (known, unknown): (Vec<_>, Vec<_>) = (0..images.len()).partition(|&id| self.images[id].is_some());
        if known.is_empty() {
            bad_data!(
                "it has nothing for the images in {}, such as {}",
                images.origin.display(),
                images.path(0).display()
            );
        }
        if let Some(&first) = unknown.first() {
            let example = images.path(first);
            warning!(
                "{}: it does not list {} images, such as {}, so they are left out",
                origin.display(),
                unknown.len(),
                example.display()
            );
        }
        let mut set = if unknown.is_empty() { images.clone() } else { images.subset(&known)? };
        set.findings.absent_images = self.absent_images.take();

        let category_ids = settings.labels.map(|labels| self.renumber(labels));
        let mut rows: Vec<ImageObjects> = self.images.into_iter().flatten().collect();
        for ImageObjects { objects, notes } in &mut rows {
            notes.must_lie_inside = !settings.clips;
            let is_left_out = |object: &mut Object| object.boxed.stated.is_crowd && !settings.keeps_crowds;
            notes.crowds = objects.extract_if(.., is_left_out).map(|object| object.boxed).collect();
        }
        let boxes = rows.iter().map(|row| row.objects.iter().map(|object| object.boxed)).collect();
        let notes = rows.iter_mut().map(|row| std::mem::take(&mut row.notes)).collect();
        set = set.with(
            BOXES,
            Column::new(BoxColumn { boxes, notes, classes: self.classes.into(), category_ids }),
        )?;
        if settings.has_instances {
            let outlines = rows
                .iter_mut()
                .map(|row| row.objects.iter_mut().filter_map(|object| object.outline.take()))
                .collect();
            set = set.with("boxes.masks", Column::new(Instances(outlines)).per_item_of(BOXES))?;
        }
        if settings.has_keypoints {
            let longest =
                rows.iter().flat_map(|row| &row.objects).map(|object| object.pose.points.len()).max();
            let count = longest.unwrap_or(0).max(self.keypoints.count);
            if count == 0 {
                bad_data!("it has no keypoints");
            }
            let poses =
                rows.into_iter().map(|row| row.objects.into_iter().map(|object| object.pose)).collect();
            let keypoints = Keypoints { poses, form: KeypointForm { count, ..self.keypoints } };
            set = set.with("boxes.keypoints", Column::new(keypoints).per_item_of(BOXES))?;
        }
        Ok(set)
    }

    /// Gives each new label's id. The background of [`BoxLabels::FromOne`] has one that no file can.
    fn renumber(&mut self, labels: BoxLabels) -> Arc<[u32]> {
        let objects = self.images.iter().flatten().flat_map(|image| &image.objects);
        let count = objects.map(|object| object.boxed.label + 1).fold(self.classes.len() as u32, u32::max);
        let is_in_use = |id: &u32| self.classes.get(*id as usize).is_none_or(|name| !name.is_empty());
        let ids: Vec<u32> = match labels {
            BoxLabels::Ids => return (0..count).collect(),
            BoxLabels::FromZero => (0..count).filter(is_in_use).collect(),
            BoxLabels::FromOne => [u32::MAX].into_iter().chain((0..count).filter(is_in_use)).collect(),
        };
        let mut label_of = vec![0; count as usize];
        (0..).zip(&ids).filter(|(_, id)| **id < count).for_each(|(label, &id)| label_of[id as usize] = label);
        for object in self.images.iter_mut().flatten().flat_map(|image| &mut image.objects) {
            object.boxed.label = label_of[object.boxed.label as usize];
        }
        if !self.classes.is_empty() {
            self.classes =
                ids.iter().map(|&id| self.classes.get(id as usize).cloned().unwrap_or_default()).collect();
        }
        ids.into()
    }
}

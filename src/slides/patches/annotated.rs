//! Patches that are kept, labelled or given masks by annotations.

use std::collections::BTreeSet;

use super::annotations::Annotations;
use super::painted::{IGNORED_ID, PaintedMasks};
use super::set::{PatchSet, extent};
use crate::error::{Error, Result, require};
use crate::set::columns::{Column, LABELS, Labels, MASKS};

impl PatchSet {
    /// Keeps the patches whose centre lies in a region, with the labels that they have.
    ///
    /// `annotations` has one entry for each slide. The patches need sizes of their own, as a grid's have.
    /// Annotations that wholly miss their slide are an error.
    pub fn keep_annotated(&self, annotations: &[Annotations]) -> Result<Self> {
        let set = self.chosen_by(annotations)?;
        let classes = set.classes_at_centres()?;
        Ok(set.select(&(0..set.len()).filter(|&id| classes[id].is_some()).collect::<Vec<_>>()))
    }

    /// As [`keep_annotated`](Self::keep_annotated), and labels each patch with its region's class.
    /// Patches in no region get the class `outside`, or are left out if that is `None`. Classes are numbered in
    /// sorted order; to give all sets the same, follow with [`with_classes`](Self::with_classes).
    pub fn label_by(&self, annotations: &[Annotations], outside: Option<&str>) -> Result<Self> {
        let names: BTreeSet<_> = annotations.iter().flat_map(Annotations::classes).chain(outside).collect();
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let number = |class: &str| names.partition_point(|name| name.as_str() < class) as i32;
        let set = self.chosen_by(annotations)?;
        let classes = set.classes_at_centres()?.into_iter().enumerate();
        let (ids, labels): (Vec<_>, Vec<_>) =
            classes.filter_map(|(id, class)| Some((id, number(class.or(outside)?)))).unzip();
        set.select(&ids).with(LABELS, Column::new(Labels::of_classes(labels, names)))
    }

    /// Gives batches [`masks`](crate::slides::PatchBatch::masks) drawn from each slide's annotations. A pixel's id is the
    /// position in `classes` of the class at its centre, and the first of them stands for what lies in no region.
    pub fn with_masks(self, annotations: &[Annotations], classes: &[impl AsRef<str>]) -> Result<Self> {
        let classes: Vec<String> = classes.iter().map(|name| name.as_ref().into()).collect();
        let count = classes.len();
        require!(
            (1..=IGNORED_ID as usize).contains(&count),
            "masks have from 1 to {IGNORED_ID} classes, not {count}"
        );
        annotations.iter().try_for_each(|own| check_classes(own, &classes))?;
        let (set, slides) = self.place(annotations)?;
        let slide_of_row = set.entries.iter().map(|entry| entry.slide).collect();
        set.with(MASKS, Column::new(PaintedMasks { slides, classes, slide_of_row }))
    }

    /// Applies annotations as a [`Cohort`](crate::slides::Cohort) does: by [`label_by`](Self::label_by) and
    /// [`with_classes`](Self::with_classes), or by [`with_masks`](Self::with_masks) with `outside` as id 0.
    pub fn annotated(
        self,
        annotations: &[Annotations],
        classes: Option<&[String]>,
        outside: Option<&str>,
        as_masks: bool,
    ) -> Result<Self> {
        if !as_masks {
            let labelled = self.label_by(annotations, outside)?;
            return classes.into_iter().try_fold(labelled, Self::with_classes);
        }
        let outside = outside.unwrap_or("background");
        let found: BTreeSet<&str> = annotations.iter().flat_map(Annotations::classes).collect();
        let others: Vec<&str> =
            classes.map_or(found.into_iter().collect(), |names| names.iter().map(String::as_str).collect());
        let classes: Vec<&str> =
            [outside].into_iter().chain(others.into_iter().filter(|&name| name != outside)).collect();
        self.with_masks(annotations, &classes)
    }

    /// The names of the masks' ids. It is empty if there are no masks.
    pub fn mask_classes(&self) -> &[String] {
        self.columns.get(MASKS).and_then(Column::of_kind::<PaintedMasks>).map_or(&[], |masks| &masks.classes)
    }

    /// Opens the slides that have patches, and moves each one's annotations into that slide's coordinates.
    fn place(&self, annotations: &[Annotations]) -> Result<(Self, Vec<Annotations>)> {
        require!(
            annotations.len() == self.slides.len(),
            "there are annotations for {} slides, but {} slides",
            annotations.len(),
            self.slides.len()
        );
        let set = self.clone().opened();
        let mut placed = vec![Annotations::default(); annotations.len()];
        for slide in set.first_patches().into_iter().map(|id| set.slide_of(id)) {
            placed[slide] = annotations[slide].placed_on(&*set.info(slide)?)?;
        }
        Ok((set, placed))
    }

    /// This set, with the annotations as those that keep and label its patches.
    fn chosen_by(&self, annotations: &[Annotations]) -> Result<Self> {
        let (mut set, placed) = self.place(annotations)?;
        set.details.iter_mut().zip(placed).for_each(|(details, own)| details.regions = own);
        Ok(set)
    }

    fn classes_at_centres(&self) -> Result<Vec<Option<&str>>> {
        let mut classes = Vec::with_capacity(self.len());
        for (id, patch) in self.patches().enumerate() {
            let [width, height] = extent(&*self.info(patch.slide)?, &patch).map_err(|e| self.blame(id, e))?;
            let regions = &self.details[patch.slide].regions;
            classes.push(regions.class_at(patch.x as f64 + width / 2.0, patch.y as f64 + height / 2.0));
        }
        Ok(classes)
    }
}

pub(super) fn check_classes(annotations: &Annotations, given: &[String]) -> Result<()> {
    match annotations.classes().into_iter().find(|class| !given.iter().any(|name| name == class)) {
        Some(class) => Err(Error::data(format!("the class {class:?} is not among those given, {given:?}"))
            .at(annotations.path())),
        None => Ok(()),
    }
}

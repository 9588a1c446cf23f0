//! The steps from the settings of a listing to its set.

use std::path::{Path, PathBuf};

use super::boxes::{self, BoxSettings, BoxSource};
use super::builder::Listing;
use super::folder::{self, EmptyClass};
use super::formats;
use super::layouts::{self, Annotated, Given};
use super::masks::{MaskSource, Masks};
use super::splits::column;
use super::splits::files::Wanted;
use super::splits::folder::{Splits, names_in};
use super::splits::names::{OMNIGLOT_TEST, Role, role_of};
use super::tables::layout::{TableSettings, top_folder};
use super::tables::{conventions, list};
use crate::cure::{Setting, message};
use crate::error::{Result, require};
use crate::order::Phase;
use crate::set::ImageSet;
use crate::set::columns::{Column, LABELS, Labels, MASKS, TXT};
use crate::storage::{self, Storage};
use crate::table::Targets;

impl Listing {
    /// Lists the set. It decodes no image but the first with its target image, and makes the index of any tar file that has none.
    pub fn read(&self) -> Result<ImageSet> {
        let (path, mut tables) = self.connect()?;
        let given_boxes =
            self.boxes.as_deref().map(|path| admit_within(path, &mut tables.storage)).transpose()?;
        let Annotated { images: mut set, boxes, masks } =
            self.read_images(path, given_boxes.as_deref(), &mut tables)?;
        set.cache_folder.clone_from(&self.access.cache_folder);
        set = self.add_further_columns(set)?;
        if let Some(masks) = self.masks.as_ref().or(masks.as_ref()) {
            set = self.add_masks(set, masks)?;
        }
        if let Some(targets) = &self.target_images {
            set = targets.pair(set, &self.files_in(&targets.path, None)?)?;
        }
        match given_boxes.map(BoxSource::Path).or(boxes) {
            Some(source) => boxes::attach(&set, &source, self.box_settings, &tables.storage),
            None => self.require_no_box_settings(&set).map(|()| set),
        }
    }

    /// Shards bring their boxes as they were packed.
    fn require_no_box_settings(&self, set: &ImageSet) -> Result<()> {
        let BoxSettings { keeps_crowds, has_instances, has_keypoints, labels, .. } = self.box_settings;
        let lacks = |name| set.columns.get(name).is_none();
        let is_unmet = keeps_crowds
            || labels.is_some()
            || (has_instances && lacks("boxes.masks"))
            || (has_keypoints && lacks("boxes.keypoints"));
        require!(
            !is_unmet,
            message!(
                "{}: settings for boxes need their annotations; name those with {}",
                set.origin.display(),
                Setting::Boxes
            )
        );
        Ok(())
    }

    fn add_further_columns(&self, mut set: ImageSet) -> Result<ImageSet> {
        let mut text_columns = self.tables.text_columns.clone();
        let number_columns = &self.tables.number_columns;
        set.findings.are_columns_chosen = !text_columns.is_empty() || !number_columns.is_empty();
        if text_columns.is_empty() && set.findings.has_captions && self.tables.wants_labels() {
            text_columns.push(TXT.into());
        }
        for name in text_columns.iter().chain(number_columns).filter(|name| !name.is_empty()) {
            require!(
                name != LABELS,
                "a further column cannot be called {name:?}, since a batch has that already"
            );
            let is_text = text_columns.contains(name);
            // Numbers that shards were packed with are in memory already, and their kind needs no guess.
            if !is_text && set.columns.get(name).is_some_and(|packed| !packed.may_wait()) {
                continue;
            }
            if let Some(texts) = class_names_in(&set, name).filter(|_| is_text) {
                set.columns.insert(name, texts)?;
                continue;
            }
            let column = if is_text { set.unread.text(name) } else { set.unread.numbers(name) };
            let column = column.map_err(|e| e.at(&set.origin))?;
            set.columns
                .insert(name, set.picks.as_ref().map_or(column.clone(), |picks| column.subset(picks)))?;
        }
        set.findings.lacks_labels &= text_columns.is_empty();
        Ok(set)
    }

    fn add_masks(&self, set: ImageSet, masks: &Masks) -> Result<ImageSet> {
        // Naming the masks that shards were packed with must not undo their ignored id and their remapping.
        if set.columns.get(MASKS).is_some() && masks.only_names_packed_ones() {
            return Ok(set);
        }
        if let Some(name) = masks.own_column()
            && let Some(store) = set.unread.files(name).map_err(|e| e.at(&set.origin))?
        {
            return masks.pair_in_store(set, store);
        }
        let files = self.mask_files(masks)?;
        let masks = masks.as_named_in(&files);
        masks.pair(masks.remove_from(set, &files)?, &files)
    }

    /// Every file that may be a mask. Those in folders are of all splits.
    fn mask_files(&self, masks: &Masks) -> Result<ImageSet> {
        let path = match &masks.source {
            MaskSource::Set(set) => return Ok((**set).clone()),
            MaskSource::Path(path) => path,
            MaskSource::WithImages => &self.path,
        };
        self.files_in(path, masks.column.clone())
    }

    /// The images that a path stands for, or those in one of its columns.
    fn files_in(&self, path: &Path, column: Option<String>) -> Result<ImageSet> {
        let (path, mut tables) =
            Self { access: self.access.clone(), ..Self::new(path).unlabelled() }.connect()?;
        tables.path_column = column;
        tables.wanted = self.tables.wanted.clone();
        match formats::open(&path, &mut tables)? {
            Some(set) => Ok(set),
            None => folder::read_unlabelled(&path, &tables.storage),
        }
    }

    fn read_images(
        &self,
        path: PathBuf,
        boxes: Option<&Path>,
        tables: &mut TableSettings,
    ) -> Result<Annotated> {
        require!(
            tables.more_label_columns.is_empty() || tables.targets != Targets::Class,
            message!(
                "several columns of labels give no single class; {}",
                Setting::Targets.set_to_one_of(&["multi-label", "values", "survival"])
            )
        );
        require!(
            tables.wants_vectors() || tables.blank_label.or(tables.unsure_label).is_none(),
            message!(
                "what a blank or -1 counts as is for several labels or values; {}",
                Setting::Targets.set_to_one_of(&["multi-label", "values"])
            )
        );
        if let Some(set) = formats::open(&path, tables)? {
            return self.with_labels_settled(set, tables).map(Annotated::from);
        }
        let path = past_top_folder(path, &tables.storage)?;
        let given = Given {
            boxes,
            has_masks: self.masks.is_some(),
            wants_keypoints: self.box_settings.has_keypoints,
        };
        let found = match layouts::find(&path, given, tables)? {
            Some(found) => found,
            None => self.read_tree(&path, tables)?.into(),
        };
        Ok(Annotated { images: self.with_labels_settled(found.images, tables)?, ..found })
    }

    /// Notes which split it is, and numbers its classes as the settings say.
    fn with_labels_settled(&self, mut set: ImageSet, tables: &TableSettings) -> Result<ImageSet> {
        let Wanted { split, phase, .. } = &self.tables.wanted;
        set.findings.is_training_by_default = tables.wanted.was_needed && split.is_none() && phase.is_none();
        if set.findings.split.is_none() {
            let chosen =
                (tables.wanted.was_needed || split.is_some()).then(|| tables.wanted.name().to_owned());
            set.findings.split =
                chosen.or_else(|| Some(storage::stem_of(&self.path)).filter(|name| role_of(name).is_some()));
        }
        let is_for_prediction = split.as_deref().and_then(role_of) == Some(Role::Predict);
        set.findings.lacks_labels = tables.wants_labels()
            && !is_for_prediction
            && !set.is_labelled()
            && set.columns.further().is_empty();
        require!(
            !tables.wants_vectors() || set.columns.labels.are_vectors(),
            message!(
                "{}: it has no {} targets; give a table that has them, and name its columns with {}",
                set.origin.display(),
                tables.targets,
                Setting::LabelColumns
            )
        );
        if tables.is_unlabelled && split.is_some() {
            set.remove_labels();
        }
        if let Some(first) = self.first_label {
            set = set.with_first_label(first)?;
        }
        let Some(classes) = &self.classes else { return Ok(set) };
        let names = self.class_names(classes, tables.clone())?;
        if self.first_label.is_some() { set.with_class_list(names) } else { set.with_classes(&names) }
    }

    /// The names in a class list, or those of another set, which is read with this one's settings.
    fn class_names(&self, path: &Path, mut tables: TableSettings) -> Result<Vec<String>> {
        let path = tables.storage.admit(path)?;
        tables.wanted = Wanted::default();
        tables.numbers_alone = false;
        let names = match formats::open(&path, &mut tables)? {
            Some(set) => set.classes().to_vec(),
            None if tables.storage.is_folder(&path)? => {
                folder::class_names(&past_top_folder(path.clone(), &tables.storage)?, &tables)?
            }
            None => {
                let file = tables.storage.text_file(&path)?;
                if list::names_images(&file)? {
                    names_in(&path, &tables)?
                } else {
                    list::read_classes(&file)?
                }
            }
        };
        require!(!names.is_empty(), "{}: it has no class folders or names of classes", path.display());
        Ok(names)
    }

    /// Writes an index beside each tar file that the path stands for, so that no reader has to make one.
    /// For files in a store it goes into the cache folder. It holds for these settings of label and extension.
    pub fn write_indexes(&self) -> Result<Indexes> {
        let (path, tables) = self.connect()?;
        let (shards, entries) = formats::write_indexes(&path, &tables)?;
        Ok(Indexes { shards, entries })
    }

    /// The path and the settings, with a storage that reaches all they name.
    fn connect(&self) -> Result<(PathBuf, TableSettings)> {
        let timeout = self.access.timeout;
        require!(
            (1..=86_400_000).contains(&timeout.as_millis()),
            "the store's timeout is {timeout:?}, but must be from 1 ms to a day"
        );
        self.access.cache_folder.as_deref().map_or(Ok(()), storage::require_local_output)?;
        let mut storage = Storage::new(self.access.clone());
        let path = storage.admit(&self.path)?;
        let root = self.tables.root.as_ref().map(|root| storage.admit(root)).transpose()?;
        if let Some(root) = &root {
            formats::mount_around(root, &mut storage)?;
        }
        Ok((path, TableSettings { root, storage, ..self.tables.clone() }))
    }

    fn read_tree(&self, path: &Path, tables: &mut TableSettings) -> Result<ImageSet> {
        let storage = &tables.storage;
        let siblings = Splits::beside(path, storage).filter(|_| self.classes.is_none());
        let empty = if self.classes.is_some() || siblings.is_some() {
            EmptyClass::Allowed
        } else {
            EmptyClass::Refused
        };
        let set = if storage.is_folder(path)? {
            let splits = Splits::under(path, storage)?;
            tables.wanted.was_needed |= tables.wants_labels() && splits.are_there();
            let split = tables.wanted.split.as_deref();
            // The rows of a folder's own table may say which split each image is of.
            let has_table =
                || Result::<_>::Ok(conventions::label_table(&storage.contents(path)?.files).is_some());
            let is_split_by_table =
                split.is_some_and(|name| !splits.has(name)) && !splits.are_there() && has_table()?;
            let split = split.or_else(|| usual_split(&splits, tables));
            if let Some(name) = split.filter(|_| !is_split_by_table) {
                let mut set = splits.read(name, empty, tables)?;
                if tables.is_unlabelled {
                    set.remove_labels();
                }
                return Ok(set);
            }
            if tables.is_unlabelled && !is_split_by_table {
                folder::read_unlabelled(path, storage)?
            } else {
                rows_of_split(folder::read(path, empty, tables)?, path, tables)?
            }
        } else {
            rows_of_split(conventions::read_table(path, tables)?, path, tables)?
        };
        match siblings {
            Some(siblings) => siblings.number(set, tables),
            None => Ok(set),
        }
    }
}

/// Lets the storage reach a path, which may lie in a store or in an archive.
fn admit_within(path: &Path, storage: &mut Storage) -> Result<PathBuf> {
    let path = storage.admit(path)?;
    formats::mount_around(&path, storage)?;
    Ok(path)
}

/// All of a table's rows, unless a column says that they are of several splits.
fn rows_of_split(mut set: ImageSet, table: &Path, tables: &TableSettings) -> Result<ImageSet> {
    let wanted = &tables.wanted;
    let Some(splits) = set.findings.split_column.take() else {
        require!(
            wanted.split.is_none(),
            message!(
                "{}: it has no splits and no column of splits, so leave out {}",
                table.display(),
                Setting::Split
            )
        );
        return Ok(set);
    };
    let name = match wanted.phase {
        phase if wanted.split.is_some() || phase == Some(Phase::Train) => Some(wanted.name()),
        _ if tables.is_unlabelled => return Ok(set),
        phase => phase.map(|_| wanted.name()),
    };
    set.subset(&column::rows_of(&splits, name).map_err(|e| e.at(table))?)
}

fn usual_split<'a>(splits: &Splits, tables: &'a TableSettings) -> Option<&'a str> {
    let wanted = &tables.wanted;
    if tables.is_unlabelled {
        let keeps_to_training = wanted.phase == Some(Phase::Train) && splits.are_there();
        return if splits.has("predict") { Some("predict") } else { keeps_to_training.then_some("train") };
    }
    if wanted.phase == Some(Phase::Eval) && splits.has_exactly(OMNIGLOT_TEST) && !splits.has("val") {
        return Some(OMNIGLOT_TEST);
    }
    splits.are_there().then(|| wanted.name())
}

impl ImageSet {
    /// Gives each image its mask. [`Listing::masks`] does so too, with its settings for stores.
    pub fn with_masks(self, masks: Masks) -> Result<Self> {
        require!(
            masks.own_column().is_none(),
            "masks in a column are found while listing, so give them to Listing::masks"
        );
        masks.pair(self, &Listing::new("").mask_files(&masks)?)
    }
}

/// The archive's top folder if that holds folders or a label table, and else the path itself, where that
/// folder is its one class.
fn past_top_folder(path: PathBuf, storage: &Storage) -> Result<PathBuf> {
    let Some(top) = top_folder(storage, &path) else { return Ok(path) };
    let has_own_table = conventions::label_table(&storage.contents(&path)?.files).is_some();
    let contents = storage.contents(&top)?;
    let holds_more = !contents.folders.is_empty() || conventions::label_table(&contents.files).is_some();
    Ok(if holds_more && !has_own_table { top } else { path })
}

/// What [`Listing::write_indexes`] indexed.
///
/// ```no_run
/// let indexes = tch_feed::images::Listing::new("shards").write_indexes()?;
/// println!("{} samples in {} shards", indexes.entries, indexes.shards);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Indexes {
    /// The tar files.
    pub shards: usize,
    /// Their samples, or their members if they hold folders.
    pub entries: usize,
}

/// The name of each sample's class, if shards were packed with such a column.
fn class_names_in(set: &ImageSet, column: &str) -> Option<Column> {
    let classes = Labels::of_column(set.columns.get(column)?).ok()?;
    let name = |id| classes.names().get(usize::try_from(classes.class(id)).ok()?);
    Some(Column::text((0..classes.len()).map(name).collect::<Option<Vec<_>>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixtures::Folder;

    #[test]
    fn a_set_knows_if_its_split_was_left_to_the_default() {
        let folder = Folder::pictures("train/a/0.png train/b/0.png val/a/0.png val/b/0.png");
        let is_by_default = |listing: Listing| listing.read().unwrap().findings.is_training_by_default;
        assert!(is_by_default(folder.listing("")));
        assert!(!is_by_default(folder.listing("").phase(Phase::Train)));
        assert!(!is_by_default(folder.listing("").split("train")));
        assert!(!is_by_default(folder.listing("train")));
    }
}

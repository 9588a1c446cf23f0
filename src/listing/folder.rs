//! Image sets from folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::companions::Companions;
use super::splits::names::{all_mention_splits, are_splits, role_of};
use super::tables::conventions;
use super::tables::layout::TableSettings;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::set::ImageSet;
use crate::set::columns::{Labels, TXT};
use crate::set::store::{EXTENSIONS, Files};
use crate::storage::{self, Contents, Names, Storage, name_of};
use crate::table;

/// Names of folders that hold images of any class.
const WRAPPERS: &[&str] = &[
    "images",
    "image",
    "imgs",
    "img",
    "jpegimages",
    "jpg",
    "jpeg",
    "png",
    "photos",
    "pictures",
    "files",
    "data",
];
const TABLES: &[&str] = &["csv", "tsv", "txt", "jsonl"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EmptyClass {
    /// It may be a stray folder, which would shift the classes after it.
    Refused,
    Allowed,
}

pub(crate) fn read(root: &Path, empty: EmptyClass, tables: &TableSettings) -> Result<ImageSet> {
    let storage = &tables.storage;
    let top = storage.contents(root)?;
    if is_from_img2dataset(&top) && !tables.are_classes_meant {
        let mut set = read_unlabelled(root, storage)?;
        set.findings.has_captions = Companions::of(&set).have(TXT)?;
        return Ok(set);
    }
    let loose = images_in(&top);
    let label_table = conventions::label_table(&top.files);
    let pickle = top.files.iter().find(|file| storage::has_extension(file, &["pkl", "pickle"])).cloned();
    let (folders, depth) = class_folders(top, tables)?;

    let wrapper = match &folders[..] {
        [lone] if depth == 1 => Wrapper::at(lone, storage)?,
        _ => None,
    };
    let mut unusable_table = None;
    let wants_columns = !tables.text_columns.is_empty() || !tables.number_columns.is_empty();
    let has_class_folders = !folders.is_empty() && wrapper.is_none();
    let has_labels = |set: &ImageSet| set.is_labelled() || set.columns.labels.are_vectors();
    if let Some(table) = label_table.filter(|_| !has_class_folders || wants_columns) {
        match conventions::read_table(&table, tables) {
            Ok(set) if has_class_folders && tables.wants_labels() && !has_labels(&set) => {
                let error =
                    Error::data("it has no labels, so the classes of the folders beside it would be lost");
                return Err(error
                    .at(&table)
                    .hint("give it a column label, or to read no labels give this table as the path"));
            }
            Ok(set) => return Ok(set),
            // The images can still be read without it, as for training that needs no labels.
            Err(error) if wrapper.is_some() && !tables.is_explicit() => unusable_table = Some(error),
            Err(error) => return Err(error),
        }
    }
    require!(
        !tables.is_explicit(),
        message!(
            "{}: {}, {}, {} and {} are for a table, but this folder is read without one",
            root.display(),
            Setting::Root,
            Setting::PathColumn,
            Setting::LabelColumn,
            Setting::Extension
        )
    );
    let has_wrapper = || folders.iter().any(|folder| is_wrapper_name(&name_of(folder)));
    if tables.are_labels_optional && (loose > 0 || wrapper.is_some() || has_wrapper()) {
        return read_unlabelled(root, storage);
    }
    match (folders.len(), loose) {
        (0, 0) => {
            let empty = Error::data("the folder has no class folders and no images").at(root);
            return Err(pickle.map_or(empty, |pickle| Error::data(storage::why_no_pickle()).at(&pickle)));
        }
        (0, _) => {
            let error = Error::data("the folder has images but no class folders").at(root);
            return Err(error.hint(advise_table(root, storage)));
        }
        _ => {}
    }

    let mut set = read_classes(root, &folders, empty, storage)?;
    if let Some(wrapper) = wrapper {
        let advice = unusable_table.map_or_else(
            || wrapper.advise(root, storage),
            |error| format!("its table gives none either: {error}").into(),
        );
        let name = &set.classes()[0];
        set.findings.not_classes = Some(message!(
            "{}: its only class would be {name:?}, which seems to be no label; {}",
            root.display(),
            advice
        ));
    } else if look_like_splits(set.classes()) {
        let splits: Vec<_> = set.classes().iter().filter(|name| role_of(name).is_some()).collect();
        set.findings.not_classes = Some(message!(
            "{}: its classes {splits:?} seem to be splits; read one with {}",
            root.display(),
            Setting::Split
        ));
    } else if all_mention_splits(set.classes()) {
        let parts = set.classes();
        set.findings.not_classes = Some(message!(
            "{}: its classes {parts:?} seem to be parts of splits; give one of those folders as the path, with {} if it has no classes",
            root.display(),
            Setting::Unlabelled
        ));
    } else if loose > 1 && 2 * loose > set.len() {
        set.findings.not_classes = Some(message!(
            "{}: {loose} images are in no class folder, and only {} are in one; move those away, or {}",
            root.display(),
            set.len(),
            advise_table(root, storage)
        ));
    } else if loose > 0 {
        warning!("{}: {loose} images are in no class folder, and are left out", root.display());
    }
    if depth > 1 && tables.class_depth.is_none() {
        set.findings.earlier_numbering = Some(
            "if it was saved while the alphabets were taken for classes, set Listing::class_depth to 1 to resume it",
        );
    }
    Ok(set)
}

/// img2dataset writes folders such as `00000`, which are no classes, and a `00000_stats.json` beside each.
fn is_from_img2dataset(top: &Contents) -> bool {
    let stats_of = |folder: &PathBuf| PathBuf::from(format!("{}_stats.json", folder.display()));
    top.folders.iter().map(stats_of).take(16).any(|stats| top.files.contains(&stats))
}

fn look_like_splits(names: &[String]) -> bool {
    let is_split = |name: &String| role_of(name).is_some();
    are_splits(names.iter().map(String::as_str))
        || (names.iter().any(is_split) && names.iter().all(|name| is_split(name) || is_wrapper_name(name)))
}

/// The folders that are classes, and how far down they lie.
fn class_folders(top: Contents, tables: &TableSettings) -> Result<(Vec<PathBuf>, usize)> {
    let mut folders = top.into_folders()?;
    let depth = match (tables.class_depth, folders.first()) {
        (Some(depth), _) => depth,
        (None, Some(first)) if is_alphabet(&tables.storage.contents(first)?) => 2,
        (None, _) => 1,
    };
    require!((1..=64).contains(&depth), "the depth of the classes is {depth}, but must be from 1 to 64");
    for _ in 1..depth {
        folders = tables.storage.subfolders(&folders)?;
    }
    Ok((folders, depth))
}

/// Whether it is one of Omniglot's, whose classes are the folders `character01`, `character02` and so on.
fn is_alphabet(folder: &Contents) -> bool {
    let is_character = |path: &PathBuf| {
        let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix("character"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    !folder.folders.is_empty() && folder.folders.iter().all(is_character)
}

/// Every image under a folder.
pub(crate) fn read_unlabelled(root: &Path, storage: &Storage) -> Result<ImageSet> {
    let mut set = read_classes(root, &[root.into()], EmptyClass::Refused, storage)?;
    set.remove_labels();
    Ok(set)
}

/// The names of the classes, without listing their images.
pub(crate) fn class_names(root: &Path, tables: &TableSettings) -> Result<Vec<String>> {
    let (folders, _) = class_folders(tables.storage.contents(root)?, tables)?;
    Ok(number_folders(root, &folders).1)
}

fn images_in(contents: &Contents) -> usize {
    contents.files.iter().filter(|path| storage::has_extension(path, &EXTENSIONS)).count()
}

pub(crate) fn read_classes(
    root: &Path,
    folders: &[PathBuf],
    empty: EmptyClass,
    storage: &Storage,
) -> Result<ImageSet> {
    let (numbers, names) = number_folders(root, folders);
    let mut paths = Names::default();
    let mut labels = Vec::new();
    for ((tree, folder), number) in storage.walk(folders, &EXTENSIONS)?.into_iter().zip(folders).zip(numbers)
    {
        tree.files().for_each(|path| paths.push(path.strip_prefix(root).unwrap_or(&path)));
        if paths.len() == labels.len() && empty == EmptyClass::Refused {
            return Err(Error::data("the folder has no images").at(folder));
        }
        labels.resize(paths.len(), number);
    }
    let mut set =
        ImageSet::of_store(root, Files::new(root, paths, storage), Labels::of_classes(labels, names))?;
    set.unread = Arc::new(Companions::of(&set));
    Ok(set)
}

/// Each folder's class, and the names of the classes. Two folders may spell one name differently.
fn number_folders(root: &Path, folders: &[PathBuf]) -> (Vec<i32>, Vec<String>) {
    let mut known = HashMap::new();
    let mut names = Vec::new();
    let mut numbers = Vec::new();
    for folder in folders {
        let name = spell(folder.strip_prefix(root).unwrap_or(folder));
        let number = known.entry(table::normalised(&name).into_owned()).or_insert_with(|| {
            names.push(name);
            names.len() as i32 - 1
        });
        numbers.push(*number);
    }
    (numbers, names)
}

/// Bytes that are not UTF-8 are written as `\xe9`, so that different names stay different.
fn spell(name: &Path) -> String {
    let chunks = name.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// A lone class folder that is only there to hold the images, or the real classes.
struct Wrapper {
    path: PathBuf,
    holds_classes: bool,
}

impl Wrapper {
    fn at(folder: &Path, storage: &Storage) -> Result<Option<Self>> {
        let contents = storage.contents(folder)?;
        let holds_classes = contents.folders.len() > 1 && images_in(&contents) == 0;
        let name = name_of(folder);
        let is_wrapper = holds_classes || is_wrapper_name(&name) || role_of(&name).is_some();
        Ok(is_wrapper.then(|| Self { path: folder.into(), holds_classes }))
    }

    fn advise(&self, root: &Path, storage: &Storage) -> Message {
        if self.holds_classes {
            return message!(
                "if the folders in {} are the classes or splits, give that folder",
                self.path.display()
            );
        }
        advise_table(root, storage)
    }
}

pub(crate) fn is_wrapper_name(name: &str) -> bool {
    table::is_one_of(name, WRAPPERS)
}

/// What to do about a folder whose images have no labels. It names any table in it or beside it.
fn advise_table(folder: &Path, storage: &Storage) -> Message {
    let own_name = name_of(folder).to_lowercase();
    let files_in =
        |folder: &Path| storage.contents(folder).map(|contents| contents.files).unwrap_or_default();
    let is_about_it = |file: &PathBuf| {
        let name = name_of(file).to_lowercase();
        name.contains("label")
            || name.contains(&own_name)
            || file.file_stem().is_some_and(|stem| own_name.starts_with(&*stem.to_string_lossy()))
    };
    let mut tables = files_in(folder);
    let first_image = tables.iter().find(|file| storage::has_extension(file, &EXTENSIONS));
    if first_image.is_some_and(|image| tables.contains(&image.with_extension(TXT))) {
        return message!(
            "if the .txt files beside them are captions, {}, or else read it without labels, with {}",
            Setting::Text.set_to(TXT),
            Setting::Unlabelled
        );
    }
    tables.extend(files_in(&storage::parent_of(folder)).into_iter().filter(is_about_it));
    tables.retain(|file| storage::has_extension(file, TABLES));
    tables.sort();
    let named: Vec<_> = tables.iter().take(3).map(|table| table.display().to_string()).collect();
    let example = if named.is_empty() { String::new() } else { format!(", such as {}", named.join(" or ")) };
    message!(
        "give the table that has their labels{example}, or read {} without labels, with {}",
        folder.display(),
        Setting::Unlabelled
    )
}

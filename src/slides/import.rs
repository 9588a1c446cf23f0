//! Patch files that other tools wrote, matched with their slides.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::features::Coords;
use super::table::Gathering;
use super::{Patch, PatchSet, Slide, slide};
use crate::error::{Error, Result, require};
use crate::storage;

const HDF5: [&str; 2] = ["h5", "hdf5"];

impl PatchSet {
    /// Patches from a file, or from every such file under a folder:
    ///
    /// - CLAM's `<slide>.h5` and TRIDENT's `<slide>_patches.h5`, and feature files;
    /// - PathAIA's `<slide>/patches.csv`;
    /// - given as a file, any [`table`](Self::table), which then needs no slide column.
    ///
    /// `slides` is the one slide, or a folder in which each file's slide is found by its name.
    pub fn import(patches: impl AsRef<Path>, slides: impl AsRef<Path>) -> Result<Self> {
        import(patches.as_ref(), slides.as_ref(), None)
    }

    /// [`import`](Self::import) for tables, with the labels in the column of that name.
    pub fn import_labelled(
        patches: impl AsRef<Path>,
        slides: impl AsRef<Path>,
        column: &str,
    ) -> Result<Self> {
        import(patches.as_ref(), slides.as_ref(), Some(column))
    }
}

fn import(patches: &Path, slides: &Path, label: Option<&str>) -> Result<PatchSet> {
    let is_pathaia =
        |file: &Path| file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("patches.csv"));
    let mut found = if patches.is_dir() {
        storage::Storage::default().walk(&[patches.into()], &["h5", "hdf5", "csv"])?[0].files().collect()
    } else {
        vec![patches.into()]
    };
    found.retain(|file| file == patches || is_pathaia(file) || storage::has_extension(file, &HDF5));
    if found.is_empty() {
        return Err(Error::data("the folder has no .h5 or patches.csv files").at(patches));
    }
    let candidates = slide::find(slides)?;
    let many = slides.is_dir() || patches.is_dir();
    let mut by_stem = HashMap::<&OsStr, Vec<&PathBuf>>::new();
    candidates
        .iter()
        .for_each(|path| by_stem.entry(path.file_stem().unwrap_or_default()).or_default().push(path));
    let named = |stems: &[&OsStr]| match stems.iter().find_map(|stem| by_stem.get(stem)).map(Vec::as_slice) {
        Some([slide]) => Ok(slide.to_path_buf()),
        Some(twins) => {
            Err(Error::data(format!("its slide could be {} or {}", twins[0].display(), twins[1].display())))
        }
        None => Err(Error::data(format!(
            "there is no slide named {:?} in {}",
            stems[stems.len() - 1],
            slides.display()
        ))),
    };

    let mut gathering = Gathering::default();
    for file in &found {
        let stem = if is_pathaia(file) { file.parent().and_then(Path::file_name) } else { file.file_stem() }
            .unwrap_or_default();
        let short = stem.to_str().and_then(|stem| stem.strip_suffix("_patches")).map_or(stem, OsStr::new);
        let own_slide = || if many { named(&[stem, short]) } else { Ok(slides.to_owned()) };
        if storage::has_extension(file, &HDF5) {
            require!(label.is_none(), "{} is no table, so it has no label column", file.display());
            own_slide().and_then(|slide| add_coords(&mut gathering, file, slide)).map_err(|e| e.at(file))?;
        } else {
            gathering.table(file, label, |name| match name {
                None => own_slide(),
                Some(name) if slides.join(name).is_file() => Ok(slides.join(name)),
                Some(name) => {
                    named(&[name.file_name().unwrap_or_default(), name.file_stem().unwrap_or_default()])
                }
            })?;
        }
    }
    gathering.finish(patches)
}

fn add_coords(gathering: &mut Gathering, file: &Path, slide: PathBuf) -> Result<()> {
    let Coords { corners, size, level, size_at_level0, resize, .. } = Coords::read(file)?;
    let (level, read, resize) = match (size, size_at_level0) {
        (Some(size), Some(extent)) => {
            let (level, read) = Slide::open(&slide)?.info.fit(size, extent as f64 / size.max(1) as f64);
            (Some(level), Some(read), (read != size).then_some(size))
        }
        _ => (level, size, resize),
    };
    let slide = gathering.slide(slide);
    gathering.origin(file);
    corners.into_iter().try_for_each(|[x, y]| {
        gathering
            .push(Patch { level, size: read.map(|side| [side; 2]), resize, ..Patch::new(slide, x, y) }, 0)
    })
}

//! Patch files that other tools wrote, matched with their slides.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::set::{Patch, PatchSet};
use super::table::PatchSetBuilder;
use crate::error::{Error, Result, bad_data, require};
use crate::features::reading::FeatureFile;
use crate::slides::file::{FilesByName, Info, Tolerance, all_files, files_under, find};
use crate::storage;

const HDF5: [&str; 2] = ["h5", "hdf5"];

impl PatchSet {
    /// Patches from a file, or from every such file under a folder:
    ///
    /// - CLAM's `<slide>.h5`, with or without the patches' pixels, and TRIDENT's `<slide>_patches.h5`, and feature files;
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
    let mut found = files_under(patches, &["h5", "hdf5", "csv"])?;
    found.retain(|file| file == patches || is_pathaia(file) || storage::has_extension(file, &HDF5));
    if found.is_empty() {
        return Err(Error::data("the folder has no .h5 or patches.csv files").at(patches));
    }
    let candidates = FilesByName::new(all_files(slides)?);
    let many = slides.is_dir() || patches.is_dir();
    let named = |stems: &[&OsStr]| {
        let name = stems[stems.len() - 1];
        let missing = || Error::data(format!("there is no slide named {name:?} in {}", slides.display()));
        // A DICOM series may be named for its folder.
        let in_own_folder = || {
            let folder = Some(slides.join(name)).filter(|folder| folder.is_dir())?;
            <[PathBuf; 1]>::try_from(find(&folder).ok()?).ok().map(|[only]| only)
        };
        candidates.get(stems)?.map(PathBuf::from).or_else(in_own_folder).ok_or_else(missing)
    };
    let mut builder = PatchSetBuilder::default();
    for file in &found {
        let stem = if is_pathaia(file) { file.parent().and_then(Path::file_name) } else { file.file_stem() }
            .unwrap_or_default();
        let short = stem.to_str().and_then(|stem| stem.strip_suffix("_patches")).map_or(stem, OsStr::new);
        let own_slide = || if many { named(&[stem, short]) } else { Ok(slides.to_owned()) };
        if storage::has_extension(file, &HDF5) {
            require!(label.is_none(), "{} is no table, so it has no label column", file.display());
            own_slide().and_then(|slide| add_coords(&mut builder, file, slide)).map_err(|e| e.at(file))?;
        } else {
            builder.table(file, label, |name| match name {
                None => own_slide(),
                Some(name) if slides.join(name).is_file() => Ok(slides.join(name)),
                Some(name) => {
                    named(&[name.file_name().unwrap_or_default(), name.file_stem().unwrap_or_default()])
                }
            })?;
        }
    }
    builder.finish(patches)
}

/// The level and size that all of a file's patches have, and the factors that turn its x and y into pixels of level 0.
fn template(file: &FeatureFile, slide: &Path) -> Result<(Patch, [usize; 2])> {
    let unplaced = Patch::new(0, 0, 0);
    let resized = |level, read, size| Patch {
        resize: (read != size).then_some(size),
        ..unplaced.level(level).size(read)
    };
    let size = file.coords.whole("patch_size")?;
    let level = file.coords.whole("patch_level")?;
    // CLAM's older files hold the patches' pixels, and describe the patches there.
    if level.is_none()
        && let Some(images) = file.dataset("imgs")?
    {
        let size = match images.shape()?[..] {
            [_, height, width, _] if height == width => width as usize,
            ref shape => bad_data!("imgs has the shape {shape:?}, but should be (n, size, size, 3)"),
        };
        let Some(level) = images.whole("patch_level")? else {
            bad_data!("imgs has no patch_level, so its coords have no scale")
        };
        let widths = images.real("level_dim")?.zip(images.real("downsampled_level_dim")?);
        let shrink = widths.map_or(1, |(whole, shrunk)| (whole / shrunk).round().clamp(1.0, 64.0) as usize);
        // CLAM divides by the whole part of each axis's own ratio.
        let info = Info::open(slide)?;
        let read = info.level(level)?;
        let ratios = [info.levels[0].width / read.width, info.levels[0].height / read.height];
        return Ok((resized(level, size.saturating_mul(shrink), size), ratios.map(|ratio| ratio * shrink)));
    }
    // In TRIDENT's files the size is that of the output.
    if level.is_none()
        && let Some((size, extent)) = size.zip(file.coords.whole("patch_size_level0")?)
    {
        let (level, read) =
            Info::open(slide)?.fit(size, extent as f64 / size.max(1) as f64, Tolerance::DEFAULT);
        return Ok((resized(level, read, size), [1; 2]));
    }
    let resize = file.coords.whole("patch_resize")?;
    Ok((Patch { level, size: size.map(|side| [side; 2]), resize, ..unplaced }, [1; 2]))
}

fn add_coords(builder: &mut PatchSetBuilder, file: &Path, slide: PathBuf) -> Result<()> {
    let (corners, (template, unit)) =
        FeatureFile::with(file, |opened| Ok((opened.corners()?, template(opened, &slide)?)))?;
    let slide = builder.slide(slide);
    builder.origin(file);
    corners.into_iter().try_for_each(|corner| {
        let [x, y] = [0, 1].map(|axis| corner[axis].saturating_mul(unit[axis]));
        builder.push(Patch { slide, x, y, ..template }, 0)
    })
}

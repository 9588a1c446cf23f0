//! Giving a set's images their boxes from COCO's JSON.

use std::path::Path;

use super::by_name::ByName;
use super::coco_json::Coco;
use crate::error::{Result, bad_data};
use crate::logging::warning;
use crate::set::ImageSet;
use crate::set::columns::{BOXES, BoxColumn, BoxNotes, Column};
use crate::storage::{Storage, name_of};
use crate::table;

const LARGEST_FILE: u64 = 4 << 30;

/// Those of the images that the file lists, with their boxes.
pub(crate) fn attach(images: &ImageSet, path: &Path, storage: &Storage, clips: bool) -> Result<ImageSet> {
    let json = storage.read_text(path, LARGEST_FILE)?;
    let coco = Coco::parse(&json)?;
    let boxes = coco.boxes()?;
    let mut listed = ByName::default();
    for (position, image) in coco.images.iter().enumerate() {
        let file = Path::new(&*table::path_text(image.file()?)).to_owned();
        listed.insert(&name_of(&file), position, file);
    }
    let mut ids = Vec::new();
    let mut positions = Vec::new();
    let mut unlisted = Vec::new();
    for id in 0..images.len() {
        let image = images.path(id);
        match listed.take(&name_of(&image), &image)? {
            Some(position) => {
                ids.push(id);
                positions.push(position);
            }
            None => unlisted.push(image),
        }
    }
    let absent = listed.left();
    if ids.is_empty() {
        let example = coco.images.first().map_or(Ok("nothing"), |image| image.file())?;
        bad_data!("it lists none of the images in {}, but such as {example}", images.origin.display());
    }
    if let Some(first) = unlisted.first() {
        warning!(
            "{}: it does not list {} images, such as {}, so they are left out",
            path.display(),
            unlisted.len(),
            first.display()
        );
    }

    let mut set = if unlisted.is_empty() { images.clone() } else { images.subset(&ids)? };
    set.findings.absent_images = absent.iter().min().map(|first| {
        let origin = images.origin.display();
        format!(
            "{}: {} of its images are not in {origin}, such as {}",
            path.display(),
            absent.len(),
            first.display()
        )
    });
    let boxes = BoxColumn {
        boxes: positions.iter().map(|&position| boxes[position].0.iter().copied()).collect(),
        notes: positions
            .iter()
            .map(|&position| BoxNotes { must_lie_inside: !clips, ..boxes[position].1.clone() })
            .collect(),
        classes: coco.class_names()?,
    };
    set.with(BOXES, Column::new(boxes))
}

//! Boxes from COCO's JSON.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::by_name::ByName;
use super::set::ImageSet;
use super::targets::{LabelledBox, SampleBoxes};
use crate::error::{Error, Result, bad_data};
use crate::logging::warning;
use crate::storage::Storage;
use crate::table;

const LARGEST_FILE: u64 = 4 << 30;
const LARGEST_CATEGORY: u32 = 1 << 20;

#[derive(Deserialize)]
struct Coco {
    images: Vec<Image>,
    /// The files of test sets have none.
    #[serde(default)]
    annotations: Vec<Annotation>,
    #[serde(default)]
    categories: Vec<Category>,
}

/// Tools write ids as numbers or as text.
#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    width: Option<f64>,
    height: Option<f64>,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: u32,
    /// Left, top, width and height.
    bbox: [f32; 4],
    #[serde(default)]
    iscrowd: Value,
}

#[derive(Deserialize)]
struct Category {
    id: u32,
    name: String,
}

impl Coco {
    fn read(path: &Path, storage: &Storage) -> Result<Self> {
        let bytes = storage.read(path, LARGEST_FILE)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json)
            .map_err(|e| Error::data(format!("this is not COCO's JSON for detection: {e}")))
    }

    /// For each of its images.
    fn boxes(&self) -> Result<Vec<Vec<LabelledBox>>> {
        let mut positions = HashMap::new();
        for (position, image) in self.images.iter().enumerate() {
            if positions.insert(&image.id, position).is_some() {
                bad_data!("two images have the id {}", image.id);
            }
        }
        let mut boxes = vec![Vec::new(); self.images.len()];
        for Annotation { image_id, category_id, bbox, iscrowd } in &self.annotations {
            let Some(&position) = positions.get(image_id) else {
                bad_data!("a box is of the image {image_id}, which is not listed")
            };
            let [left, top, width, height] = *bbox;
            if width < 0.0 || height < 0.0 || !bbox.iter().all(|value| value.is_finite()) {
                bad_data!(
                    "{} has the box {bbox:?}, which is no left, top, width and height",
                    self.images[position].file_name
                );
            }
            if *iscrowd != 1 && *iscrowd != true {
                boxes[position].push(LabelledBox {
                    corners: [left, top, left + width, top + height],
                    label: *category_id,
                });
            }
        }
        Ok(boxes)
    }

    fn class_names(&self) -> Result<Arc<[String]>> {
        let mut names = Vec::new();
        for Category { id, name } in &self.categories {
            if *id > LARGEST_CATEGORY {
                bad_data!("the category {name:?} has the id {id}, over the limit of {LARGEST_CATEGORY}");
            }
            names.resize(names.len().max(*id as usize + 1), String::new());
            names[*id as usize].clone_from(name);
        }
        Ok(names.into())
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Those of the images that the file lists, with their boxes.
pub(super) fn attach(images: &ImageSet, path: &Path, storage: &Storage) -> Result<ImageSet> {
    let coco = Coco::read(path, storage)?;
    let boxes = coco.boxes()?;
    let mut listed = ByName::default();
    for (position, image) in coco.images.iter().enumerate() {
        let file = Path::new(&*table::path_text(&image.file_name)).to_owned();
        listed.insert(&file_name(&file), position, file);
    }
    let mut ids = Vec::new();
    let mut positions = Vec::new();
    let mut unlisted = Vec::new();
    for id in 0..images.len() {
        let image = images.path(id);
        match listed.take(&file_name(&image), &image)? {
            Some(position) => {
                ids.push(id);
                positions.push(position);
            }
            None => unlisted.push(image),
        }
    }
    let absent = listed.left();
    if ids.is_empty() {
        let example = coco.images.first().map_or("nothing", |image| &image.file_name);
        bad_data!("it lists none of the images in {}, but such as {example}", images.origin.display());
    }
    if let Some(first) = absent.iter().min() {
        warning!(
            "{}: {} of its images are not in {}, such as {}",
            path.display(),
            absent.len(),
            images.origin.display(),
            first.display()
        );
    }
    if let Some(first) = unlisted.first() {
        warning!(
            "{}: it does not list {} images, such as {}, so they are left out",
            path.display(),
            unlisted.len(),
            first.display()
        );
    }

    let stated_size = |&position: &usize| {
        let Image { width, height, .. } = coco.images[position];
        Some((width? as usize, height? as usize)).filter(|&size| size != (0, 0))
    };
    let mut set = if unlisted.is_empty() { images.clone() } else { images.subset(&ids)? };
    set.targets.boxes = Some(Arc::new(SampleBoxes {
        boxes: positions.iter().map(|&position| boxes[position].iter().copied()).collect(),
        stated_sizes: positions.iter().map(stated_size).collect(),
        classes: coco.class_names()?,
    }));
    Ok(set)
}

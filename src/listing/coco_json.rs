//! COCO's JSON, as the tools that export it write it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Result, bad_data};
use crate::set::columns::{BoxNotes, LabelledBox};

const LARGEST_CATEGORY: u32 = 1 << 20;

/// Tools write a number as `1`, `1.0` or `"1"`, so every one is read as a `Value`. The files of test sets have
/// no annotations.
#[derive(Deserialize)]
pub(crate) struct Coco<'a> {
    pub images: Vec<Image>,
    #[serde(default, borrow)]
    annotations: Option<Vec<Annotation<'a>>>,
    #[serde(default)]
    categories: Option<Vec<Category>>,
}

#[derive(Deserialize)]
pub(crate) struct Image {
    id: Value,
    file_name: Option<String>,
    /// LVIS names its images by this alone.
    coco_url: Option<String>,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

#[derive(Deserialize)]
struct Annotation<'a> {
    image_id: Value,
    category_id: Value,
    /// Left, top, width and height.
    #[serde(default)]
    bbox: Option<Vec<Value>>,
    /// It is read only where the box is empty.
    #[serde(default, borrow)]
    segmentation: Option<&'a RawValue>,
    #[serde(default)]
    iscrowd: Value,
    #[serde(default)]
    attributes: Option<Attributes>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Attributes {
    /// CVAT gives a box before it is turned about its centre, and here the degrees.
    Turned {
        rotation: f64,
    },
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: String,
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

fn category_id(value: &Value) -> Option<u32> {
    number(value)
        .filter(|id| id.fract() == 0.0 && (0.0..=LARGEST_CATEGORY.into()).contains(id))
        .map(|id| id as u32)
}

/// One spelling of an image's id. Whole numbers keep all their digits, since some sets use 64-bit hashes.
fn image_id(value: &Value) -> String {
    let text = value.as_str().map_or(value.to_string(), Into::into);
    text.strip_suffix(".0").unwrap_or(&text).into()
}

impl Image {
    pub(crate) fn file(&self) -> Result<&str> {
        // The URL's last folder is the split, and is matched as any other folder is.
        let from_url = || self.coco_url.as_deref().map(|url| url.rsplit("://").next().unwrap_or(url));
        self.file_name
            .as_deref()
            .or_else(from_url)
            .ok_or_else(|| Error::data(format!("the image {} has no file_name", self.id)))
    }
}

impl Annotation<'_> {
    fn is_crowd(&self) -> bool {
        self.iscrowd == true || self.iscrowd == "true" || number(&self.iscrowd) == Some(1.0)
    }

    /// Left, top, right and bottom, or else what is wrong.
    fn corners(&self) -> Result<[f32; 4], String> {
        let bbox = self.bbox.as_deref().unwrap_or_default();
        if bbox.is_empty() {
            return self
                .around_outline()
                .ok_or_else(|| "one of its annotations has neither a box nor a polygon".into());
        }
        let numbers: Option<Vec<f32>> =
            bbox.iter().map(|value| number(value).map(|number| number as f32)).collect();
        let Some(&[left, top, width @ 0.0..=f32::MAX, height @ 0.0..=f32::MAX]) = numbers.as_deref() else {
            return Err(format!(
                "it has the box {}, which is no left, top, width and height",
                Value::from(bbox)
            ));
        };
        let degrees = match self.attributes {
            Some(Attributes::Turned { rotation }) if rotation != 0.0 => rotation,
            _ => return Ok([left, top, left + width, top + height]),
        };
        let (sin, cos) = degrees.to_radians().sin_cos();
        let [sin, cos] = [sin, cos].map(|value| value.abs() as f32);
        let [x, y] = [left + width / 2.0, top + height / 2.0];
        let [across, down] = [(width * cos + height * sin) / 2.0, (width * sin + height * cos) / 2.0];
        Ok([x - across, y - down, x + across, y + down])
    }

    fn around_outline(&self) -> Option<[f32; 4]> {
        let polygons: Vec<Vec<f32>> = serde_json::from_str(self.segmentation?.get()).ok()?;
        let points = polygons.iter().flat_map(|polygon| polygon.as_chunks::<2>().0);
        points
            .map(|&[x, y]| [x, y, x, y])
            .reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
    }
}

impl<'a> Coco<'a> {
    pub(crate) fn parse(json: &'a str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|e| Error::data(format!("this is not COCO's JSON for detection: {e}")))
    }

    /// For each of its images. A box that cannot be right is a fault of its image alone.
    pub(crate) fn boxes(&self) -> Result<Vec<(Vec<LabelledBox>, BoxNotes)>> {
        let mut positions = HashMap::new();
        let mut found = Vec::new();
        for image in &self.images {
            if positions.insert(image_id(&image.id), found.len()).is_some() {
                bad_data!("two images have the id {}", image.id);
            }
            let size = number(&image.width).zip(number(&image.height));
            let stated_size =
                size.map(|(width, height)| (width as usize, height as usize)).filter(|&size| size != (0, 0));
            found.push((Vec::new(), BoxNotes { stated_size, ..BoxNotes::default() }));
        }
        let categories = self.categories()?;
        for annotation in self.annotations.iter().flatten() {
            let Some(&position) = positions.get(&image_id(&annotation.image_id)) else {
                bad_data!("a box is of the image {}, which is not listed", annotation.image_id)
            };
            if annotation.is_crowd() {
                continue;
            }
            let label = category_id(&annotation.category_id)
                .filter(|id| categories.is_empty() || categories.contains_key(id))
                .ok_or_else(|| {
                    format!(
                        "one of its boxes has the category {}, which is not listed",
                        annotation.category_id
                    )
                });
            let (boxes, notes) = &mut found[position];
            match annotation.corners().and_then(|corners| Ok(LabelledBox { corners, label: label? })) {
                Ok(each) => boxes.push(each),
                Err(fault) => notes.fault = notes.fault.take().or(Some(fault)),
            }
        }
        let values = || found.iter().flat_map(|(boxes, _)| boxes).flat_map(|each| each.corners);
        if values().all(|value| value < 1.5) && values().any(|value| value.fract() != 0.0) {
            bad_data!(
                "all its boxes lie within one pixel, so they seem to be fractions of their images, but COCO's are in pixels"
            );
        }
        Ok(found)
    }

    fn categories(&self) -> Result<HashMap<u32, &str>> {
        let mut names = HashMap::new();
        for Category { id, name } in self.categories.iter().flatten() {
            let Some(id) = category_id(id) else {
                bad_data!(
                    "the category {name:?} has the id {id}, which is not from 0 to the limit of {LARGEST_CATEGORY}"
                );
            };
            names.insert(id, name.as_str());
        }
        Ok(names)
    }

    pub(crate) fn class_names(&self) -> Result<Arc<[String]>> {
        let names = self.categories()?;
        let count = names.keys().max().map_or(0, |largest| largest + 1);
        Ok((0..count).map(|id| names.get(&id).copied().unwrap_or_default().into()).collect())
    }
}

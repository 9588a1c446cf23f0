//! Annotated regions from QuPath and ASAP, and the patches that lie in them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::resolve::extent;
use super::set::PatchLabels;
use super::{PatchSet, Slide};
use crate::error::{Error, Result, bad_data, require};
use crate::logging::warning;
use crate::storage;

const LARGEST_FILE: u64 = 512 << 20;
/// The same as serde_json's limit.
const DEEPEST: usize = 128;
const UNCLASSIFIED: &str = "unclassified";

type Ring = Vec<[f64; 2]>;

/// The annotated regions of one slide, in level 0 pixels. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    /// Smallest first, so that a region inside another wins.
    regions: Vec<Outline>,
    without_area: usize,
}

#[derive(Clone, Debug)]
struct Outline {
    class: String,
    /// The outline, and then its holes.
    rings: Vec<Ring>,
    area: f64,
    /// The least and greatest x and y.
    bounds: [[f64; 2]; 2],
}

fn edges(ring: &Ring) -> impl Iterator<Item = (&[f64; 2], &[f64; 2])> {
    ring.iter().zip(ring.iter().cycle().skip(1))
}

impl Outline {
    fn contains(&self, [x, y]: [f64; 2]) -> bool {
        let crosses = |(a, b): &(&[f64; 2], &[f64; 2])| {
            (a[1] > y) != (b[1] > y) && x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0])
        };
        let inside = |ring: &Ring| edges(ring).filter(crosses).count() % 2 == 1;
        let [low, high] = self.bounds;
        (low[0]..=high[0]).contains(&x)
            && (low[1]..=high[1]).contains(&y)
            && inside(&self.rings[0])
            && !self.rings[1..].iter().any(inside)
    }
}

impl Annotations {
    /// Reads QuPath's GeoJSON (a collection, an array or one feature) or ASAP's XML, told by content.
    /// Points and lines enclose nothing, and are left out with a warning. A region with no class
    /// is `unclassified`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut found = Self::default();
        let text = storage::read_text(path, LARGEST_FILE)?;
        let outcome = match text.trim_start().starts_with('<') {
            true => found.add_asap(text.trim_start()),
            false => serde_json::from_str(&text)
                .map_err(|e| Error::data(format!("this is neither GeoJSON nor ASAP XML: {e}")))
                .and_then(|json| found.add_geojson(&json, UNCLASSIFIED)),
        };
        outcome.map_err(|e| e.at(path))?;
        if found.without_area > 0 {
            warning!(
                "{}: {} annotations enclose no area, and are left out",
                path.display(),
                found.without_area
            );
        }
        found.regions.sort_by(|a, b| a.area.total_cmp(&b.area));
        Ok(found)
    }

    /// The different classes, sorted.
    pub fn classes(&self) -> Vec<&str> {
        self.regions.iter().map(|region| region.class.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The class of the smallest region that holds a point of level 0, if any does.
    pub fn class_at(&self, x: f64, y: f64) -> Option<&str> {
        self.regions.iter().find(|region| region.contains([x, y])).map(|region| region.class.as_str())
    }

    fn add(&mut self, class: &str, rings: Vec<Ring>) {
        let Some(outline) = rings.first().filter(|outline| outline.len() >= 3) else {
            self.without_area += 1;
            return;
        };
        let area = edges(outline).map(|(a, b)| a[0] * b[1] - b[0] * a[1]).sum::<f64>().abs() / 2.0;
        let bound = |pick: fn(f64, f64) -> f64| {
            outline.iter().fold(outline[0], |a, b| [pick(a[0], b[0]), pick(a[1], b[1])])
        };
        self.regions.push(Outline {
            class: class.into(),
            area,
            bounds: [bound(f64::min), bound(f64::max)],
            rings,
        });
    }

    /// serde_json refuses nesting deeper than 128, which bounds this recursion.
    fn add_geojson(&mut self, json: &Value, class: &str) -> Result<()> {
        fn list(json: &Value) -> Result<&Vec<Value>> {
            json.as_array().ok_or_else(|| Error::data("a list of features, rings or coordinates is missing"))
        }
        let point = |json: &Value| {
            json[0]
                .as_f64()
                .zip(json[1].as_f64())
                .map(<[f64; 2]>::from)
                .ok_or_else(|| Error::data("a coordinate is not two numbers"))
        };
        let polygon = |json: &Value| {
            list(json)?
                .iter()
                .map(|ring| list(ring)?.iter().map(point).collect())
                .collect::<Result<Vec<Ring>>>()
        };
        match json["type"].as_str() {
            None if json.is_array() => {
                list(json)?.iter().try_for_each(|part| self.add_geojson(part, class))?
            }
            Some("FeatureCollection") => self.add_geojson(&json["features"], class)?,
            Some("GeometryCollection") => self.add_geojson(&json["geometries"], class)?,
            Some("Feature") if json["geometry"].is_null() => self.without_area += 1,
            Some("Feature") => {
                let given = &json["properties"]["classification"];
                let derived = given["names"]
                    .as_array()
                    .map(|names| names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": "));
                self.add_geojson(
                    &json["geometry"],
                    given["name"].as_str().or(given.as_str()).or(derived.as_deref()).unwrap_or(class),
                )?;
            }
            Some("Polygon") => self.add(class, polygon(&json["coordinates"])?),
            Some("MultiPolygon") => list(&json["coordinates"])?
                .iter()
                .try_for_each(|part| polygon(part).map(|rings| self.add(class, rings)))?,
            Some("Point" | "MultiPoint" | "LineString" | "MultiLineString") => self.without_area += 1,
            other => bad_data!("this is not GeoJSON: an object has the type {:?}", other.unwrap_or("")),
        }
        Ok(())
    }

    fn add_asap(&mut self, text: &str) -> Result<()> {
        let document = roxmltree::Document::parse(text)
            .map_err(|e| Error::data(format!("the XML cannot be read: {e}")))?;
        if document.descendants().any(|node| node.ancestors().nth(DEEPEST).is_some()) {
            bad_data!("the XML is nested deeper than the limit of {DEEPEST}");
        } else if !document.root_element().has_tag_name("ASAP_Annotations") {
            bad_data!("this is not ASAP's XML: its root is <{}>", document.root_element().tag_name().name());
        }
        for annotation in document.descendants().filter(|node| node.has_tag_name("Annotation")) {
            let mut points = Vec::new();
            for node in annotation.descendants().filter(|node| node.has_tag_name("Coordinate")) {
                // ASAP writes a decimal comma under some locales.
                let number = |name| {
                    node.attribute(name)
                        .and_then(|text| text.trim().replace(',', ".").parse::<f64>().ok())
                        .filter(|n| n.is_finite())
                };
                let invalid = || {
                    Error::data("a Coordinate has no numbers for X and Y")
                        .on_line(document.text_pos_at(node.range().start).row.into())
                };
                points.push((
                    number("Order").unwrap_or(0.0),
                    <[f64; 2]>::from(number("X").zip(number("Y")).ok_or_else(invalid)?),
                ));
            }
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let encloses = !matches!(annotation.attribute("Type"), Some("Dot" | "PointSet" | "Measurement"));
            let class = annotation
                .attribute("PartOfGroup")
                .filter(|group| !matches!(*group, "" | "None"))
                .unwrap_or(UNCLASSIFIED);
            self.add(
                class,
                encloses.then(|| points.into_iter().map(|point| point.1).collect()).into_iter().collect(),
            );
        }
        Ok(())
    }
}

impl PatchSet {
    /// Keeps the patches whose centre lies in a region, with the labels that they have.
    ///
    /// `annotations` has one entry for each slide. The patches need sizes of their own, as a grid's have.
    pub fn keep_annotated(&self, annotations: &[Annotations]) -> Result<Self> {
        let classes = self.classes_at_centres(annotations)?;
        Ok(self.select(&(0..self.len()).filter(|&id| classes[id].is_some()).collect::<Vec<_>>()))
    }

    /// As [`keep_annotated`](Self::keep_annotated), and labels each patch with its region's class.
    /// Patches in no region get the class `outside`, or are left out if that is `None`.
    pub fn label_by(&self, annotations: &[Annotations], outside: Option<&str>) -> Result<Self> {
        let names: BTreeSet<_> = annotations.iter().flat_map(Annotations::classes).chain(outside).collect();
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let number = |class: &str| names.partition_point(|name| name.as_str() < class) as i32;
        let classes = self.classes_at_centres(annotations)?.into_iter().enumerate();
        let (ids, labels): (Vec<_>, Vec<_>) =
            classes.filter_map(|(id, class)| Some((id, number(class.or(outside)?)))).unzip();
        Ok(Self { labels: Arc::new(PatchLabels::Classes(labels, names)), ..self.select(&ids) })
    }

    fn classes_at_centres<'a>(&self, annotations: &'a [Annotations]) -> Result<Vec<Option<&'a str>>> {
        require!(
            annotations.len() == self.slides.len(),
            "there are annotations for {} slides, but {} slides",
            annotations.len(),
            self.slides.len()
        );
        let slides = self.slides.iter().map(Slide::open).collect::<Result<Vec<_>>>()?;
        let class = |(id, patch): (usize, super::Patch)| {
            let [width, height] = extent(&slides[patch.slide].info, &patch).map_err(|e| self.blame(id, e))?;
            Ok(annotations[patch.slide].class_at(patch.x as f64 + width / 2.0, patch.y as f64 + height / 2.0))
        };
        self.patches().enumerate().map(class).collect()
    }
}

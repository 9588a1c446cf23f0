//! One slide's regions, and which of them lies where.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::outline::{Drawn, Outline, Point, overlap};
use super::{geojson, xml};
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::order::Digest;
use crate::pixels::canvas::{Canvas, Pixel, Rect};
use crate::slides::file::Info;
use crate::storage;

const LARGEST_FILE: u64 = 512 << 20;

/// The annotated regions of one slide, in level 0 pixels. The default has none. Cloning it is cheap.
///
/// ```no_run
/// use tch_feed::slides::{Annotations, Grid, PatchSet, Slide};
///
/// let patches = PatchSet::grid(&[Slide::open("a.svs")?], &Grid::new(256))?;
/// let labelled = patches.label_by(&[Annotations::load("a.geojson")?], Some("normal"))?;
/// println!("{:?}", labelled.classes());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct Annotations {
    file: Arc<AnnotationFile>,
    /// Whether the file's coordinates start at the corner of the scanned area, not at that of the slide.
    counts_from_bounds: bool,
    has_detections: bool,
    /// Where the file's (0, 0) lies, once the slide is known.
    origin: Option<Point>,
}

#[derive(Default)]
struct AnnotationFile {
    path: PathBuf,
    digest: Digest,
    is_geojson: bool,
    /// Smallest first, so that a region inside another wins.
    outlines: Vec<Outline>,
    /// Each outline's bounds, with its position in `outlines`.
    index: RTree<GeomWithData<Rectangle<Point>, usize>>,
}

impl Annotations {
    /// Reads QuPath's GeoJSON (a collection, an array or one feature), or the XML of ASAP or ImageScope, told by
    /// content. Points and lines enclose nothing, and are left out with a warning. A region with no class takes
    /// its name, or else is `unclassified`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = storage::read_text(path, LARGEST_FILE)?;
        let is_xml = text.trim_start().starts_with('<');
        let drawn = if is_xml { xml::read(text.trim_start()) } else { geojson::read(&text) };
        let Drawn { mut outlines, without_area } = drawn.map_err(|e| e.at(path))?;
        if without_area > 0 {
            warning!("{}: {without_area} annotations enclose no area, and are left out", path.display());
        }
        outlines.sort_by(|a, b| a.area.total_cmp(&b.area));
        let entry = |(position, outline): (usize, &Outline)| {
            GeomWithData::new(Rectangle::from_corners(outline.bounds[0], outline.bounds[1]), position)
        };
        let index = RTree::bulk_load(outlines.iter().enumerate().map(entry).collect());
        let file = AnnotationFile {
            path: path.into(),
            is_geojson: !is_xml,
            digest: Digest::default().bytes(text.as_bytes()),
            outlines,
            index,
        };
        Ok(Self { file: Arc::new(file), counts_from_bounds: !is_xml, ..Self::default() })
    }

    /// Whether cells, tiles and other detections count as regions. The default is no.
    #[must_use]
    pub fn detections(self, include: bool) -> Self {
        Self { has_detections: include, ..self }
    }

    /// Whether GeoJSON's coordinates count from the slide's corner. By default they count from that of its scanned area, as
    /// QuPath's do unless it was told not to crop. The two differ in MIRAX and Leica slides.
    #[must_use]
    pub fn count_from_slide_corner(self, from_corner: bool) -> Self {
        Self { counts_from_bounds: self.file.is_geojson && !from_corner, ..self }
    }

    /// The different classes, sorted.
    pub fn classes(&self) -> Vec<&str> {
        self.outlines().map(|outline| outline.class.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The class of the smallest region that holds a point, in the file's coordinates, if any does.
    pub fn class_at(&self, x: f64, y: f64) -> Option<&str> {
        let point = self.in_file([x, y]);
        let holding = self.near(point, point).into_iter().find(|outline| outline.contains(point));
        holding.map(|outline| outline.class.as_str())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.file.path
    }

    pub(crate) fn digest(&self) -> Digest {
        self.file.digest.number(self.counts_from_bounds.into()).number(self.has_detections.into())
    }

    /// These regions in the slide's own coordinates. Fails if none of them is on it.
    pub(crate) fn placed_on(&self, slide: &Info) -> Result<Self> {
        if self.origin.is_some() {
            return Ok(self.clone());
        }
        let Rect { x, y, width, height } = slide.bounds;
        let corner = [x as f64, y as f64];
        let placed =
            Self { origin: Some(if self.counts_from_bounds { corner } else { [0.0; 2] }), ..self.clone() };
        let scanned = [corner, [(x + width) as f64, (y + height) as f64]].map(|point| placed.in_file(point));
        let count = self.outlines().count();
        let missing = self.outlines().filter(|outline| !overlap(outline.bounds, scanned)).count();
        let file = self.path().display();
        if count == 0 && !self.file.outlines.is_empty() {
            warning!(message!(
                "{file}: it holds only detections, which label nothing; to use them, {}",
                Setting::Detections.set()
            ));
        }
        if missing == 0 {
            return Ok(placed);
        }
        let message = format!(
            "{missing} of its {count} regions miss the slide {}, whose scanned area is {width} x {height} pixels from ({x}, {y})",
            slide.path.display()
        );
        if missing < count {
            warning!("{file}: {message}");
            return Ok(placed);
        }
        Err(Error::data(message).at(self.path()).hint(if placed.origin == Some([0.0; 2]) {
            "check that they are this slide's, and in pixels of level 0".into()
        } else {
            message!(
                "if they count from the slide's corner and not from that area's, {}",
                Setting::CountFromSlideCorner.set()
            )
        }))
    }

    /// Gives each pixel the id of the class at its centre, or 0. `out` covers `extent` from `corner`.
    pub(crate) fn paint(
        &self,
        corner: Point,
        extent: [f64; 2],
        id_of: impl Fn(&str) -> Pixel,
        out: &mut Canvas,
    ) {
        let low = self.in_file(corner);
        let centres = |axis: usize, len: usize| -> Vec<f64> {
            (0..len).map(|at| low[axis] + (at as f64 + 0.5) * extent[axis] / len as f64).collect()
        };
        let xs = centres(0, out.width);
        let ys = centres(1, out.height);
        let mut are_inside = vec![false; xs.len()];
        out.pixels_mut().fill(0);
        for outline in self.near(low, [low[0] + extent[0], low[1] + extent[1]]).into_iter().rev() {
            let id = id_of(&outline.class);
            let [[_, top], [_, bottom]] = outline.bounds;
            let rows = out.pixels_mut().chunks_exact_mut(xs.len()).zip(&ys);
            for (row, &y) in rows.filter(|(_, y)| (top..=bottom).contains(*y)) {
                outline.contains_each(&xs, y, &mut are_inside);
                row.iter_mut()
                    .zip(&are_inside)
                    .for_each(|(to, &is_inside)| *to = if is_inside { id } else { *to });
            }
        }
    }

    /// Turns the slide's coordinates into the file's.
    fn in_file(&self, [x, y]: Point) -> Point {
        let [left, top] = self.origin.unwrap_or_default();
        [x - left, y - top]
    }

    fn counts(&self, outline: &Outline) -> bool {
        self.has_detections || !outline.is_detection
    }

    fn outlines(&self) -> impl Iterator<Item = &Outline> {
        self.file.outlines.iter().filter(|outline| self.counts(outline))
    }

    /// The outlines whose bounds reach into this area, smallest first.
    fn near(&self, low: Point, high: Point) -> Vec<&Outline> {
        let found = self.file.index.locate_in_envelope_intersecting(&AABB::from_corners(low, high));
        let mut positions: Vec<usize> = found.map(|entry| entry.data).collect();
        positions.sort_unstable();
        positions
            .into_iter()
            .map(|position| &self.file.outlines[position])
            .filter(|outline| self.counts(outline))
            .collect()
    }
}

impl fmt::Debug for Annotations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Annotations({} regions of {:?})", self.outlines().count(), self.classes())
    }
}

//! The kind of column that holds labelled boxes. They are moved with the pixels, and clipped.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::class_names::JoinedClasses;
use super::column::{Column, ColumnKind, FindTensor, RenderedSample};
use super::packed::{Cell, PackedColumn, PackedIn, PackedRows};
use super::reader_facts::{DrawnOn, ReaderFacts};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::{Field, Job, NamedTensors};
use crate::order::Digest;
use crate::packer::on_host;
use crate::pixels::Picture;
use crate::pixels::tint::colour_of_id;
use crate::pixels::trail::Trail;
use crate::table::Ragged;

pub(super) const KIND: &str = "boxes";

#[derive(Clone, Copy)]
pub(crate) struct LabelledBox {
    /// Left, top, right and bottom.
    pub corners: [f32; 4],
    pub label: u32,
}

pub(crate) struct BoxColumn {
    pub boxes: Ragged<LabelledBox>,
    /// For each image.
    pub notes: Vec<BoxNotes>,
    pub classes: Arc<[String]>,
}

/// What an annotation file says of one image, beside its boxes.
#[derive(Clone, Default)]
pub(crate) struct BoxNotes {
    /// The size of the image on which they were drawn.
    pub stated_size: Option<(usize, usize)>,
    /// Why they cannot be right.
    pub fault: Option<String>,
    /// Whether a box that reaches well outside its image makes that a bad sample. Otherwise it is clipped.
    pub must_lie_inside: bool,
}

/// The boxes of one image as shards hold them.
#[derive(Serialize, Deserialize)]
struct PackedBoxes {
    corners: Vec<[f32; 4]>,
    labels: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image_size: Option<(usize, usize)>,
    must_lie_inside: bool,
}

impl Column {
    /// The boxes of each sample: left, top, right and bottom in its image's pixels, with a label. A batch of n images
    /// with m boxes has `NAME` `[m, 4]`, `NAME.labels` `[m]` and `NAME.offsets` `[n + 1]`.
    pub fn boxes(boxes: impl IntoIterator<Item = impl IntoIterator<Item = ([f32; 4], u32)>>) -> Result<Self> {
        let labelled = |(corners, label)| LabelledBox { corners, label };
        let boxes: Ragged<_> = boxes.into_iter().map(|row| row.into_iter().map(labelled)).collect();
        for (id, row) in boxes.rows().enumerate() {
            for &LabelledBox { corners, .. } in row {
                let [left, top, right, bottom] = corners;
                require!(
                    left <= right && top <= bottom && corners.iter().all(|value| value.is_finite()),
                    "image {id} has the box {corners:?}, which is no left, top, right and bottom"
                );
            }
        }
        let notes = vec![BoxNotes::default(); boxes.len()];
        Ok(Self::new(BoxColumn { boxes, notes, classes: Arc::default() }))
    }
}

impl ColumnKind for BoxColumn {
    fn len(&self) -> usize {
        self.boxes.len()
    }

    fn fields(&self, name: &str, _: &ReaderFacts) -> Vec<Field> {
        vec![Field::ragged::<f32>(name, &[4]), Field::ragged::<i64>(format!("{name}.labels"), &[])]
    }

    fn write(&self, name: &str, row: usize, sample: &mut RenderedSample, job: &mut Job) -> Result<()> {
        let trail = sample.trail()?;
        let drawn_on = sample.facts.drawn_on;
        let labels = format!("{name}.labels");
        self.notes[row].check(trail, drawn_on)?;
        let kept = sample.kept_items.insert(Vec::new());
        for (item, each) in self.boxes.row(row).iter().enumerate() {
            if let Some(corners) = trail.follow_box(self.notes[row].upright(each.corners, trail, drawn_on)?) {
                kept.push(item);
                job.push(name, &corners);
                job.push(&labels, &[i64::from(each.label)]);
            }
        }
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        let boxes = self.boxes.row(row);
        let add_box = |digest: Digest, each: &LabelledBox| {
            digest.bytes(bytemuck::bytes_of(&each.corners)).number(each.label.into())
        };
        boxes.iter().fold(digest.number(boxes.len() as u64), add_box)
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        Some(PackedColumn::new(name, KIND, PackedIn::JsonNumbers, &*self.classes))
    }

    fn pack(&self, _: &str, row: usize) -> Result<Cell> {
        let BoxNotes { stated_size, fault, must_lie_inside } = self.notes[row].clone();
        if let Some(fault) = fault {
            return Err(Error::data(fault));
        }
        let (corners, labels) = self.boxes.row(row).iter().map(|each| (each.corners, each.label)).unzip();
        Ok(Cell::json(PackedBoxes { corners, labels, image_size: stated_size, must_lie_inside }))
    }

    fn moves_with_pixels(&self) -> bool {
        true
    }

    fn item_count(&self, row: usize) -> Option<usize> {
        Some(self.boxes.row(row).len())
    }

    fn finish(&self, name: &str, tensors: &mut NamedTensors) -> Result<()> {
        tensors.show_offsets(name);
        Ok(())
    }

    fn concat(&self, columns: &[Column]) -> Option<Result<Column>> {
        let own = |column: &'_ Column| column.locate_as::<Self>(0).0.classes.clone();
        let names: Vec<_> = columns.iter().map(own).collect();
        let join = |classes: JoinedClasses| {
            let mut boxes = Vec::new();
            let mut notes = Vec::new();
            for (set, column) in columns.iter().enumerate() {
                for (piece, row) in (0..column.len()).map(|id| column.locate_as::<Self>(id)) {
                    let renumbered = |each: &LabelledBox| LabelledBox {
                        label: classes.number(set, each.label as usize) as u32,
                        ..*each
                    };
                    boxes.push(Vec::from_iter(piece.boxes.row(row).iter().map(renumbered)));
                    notes.push(piece.notes[row].clone());
                }
            }
            Column::new(Self { boxes: boxes.into_iter().collect(), notes, classes: classes.names.into() })
        };
        Some(JoinedClasses::of(&Vec::from_iter(names.iter().map(|names| &names[..]))).map(join))
    }

    fn draw(&self, name: &str, find: &FindTensor, row: usize, picture: &mut Picture) -> Result<()> {
        let offsets = find(&format!("{name}.offsets"))?;
        let start = offsets.f_int64_value(&[row as i64])?;
        let count = offsets.f_int64_value(&[row as i64 + 1])? - start;
        let values: Vec<f32> = on_host(&find(name)?.f_narrow(0, start, count)?)?;
        let labels: Vec<i64> = on_host(&find(&format!("{name}.labels"))?.f_narrow(0, start, count)?)?;
        let width = picture.width();
        let height = picture.height();
        for (&[left, top, right, bottom], label) in values.as_chunks().0.iter().zip(labels) {
            let [left, right] = [left, right.ceil() - 1.0].map(|x| (x as usize).min(width - 1));
            let [top, bottom] = [top, bottom.ceil() - 1.0].map(|y| (y as usize).min(height - 1));
            let across = (left..=right).flat_map(|x| [(x, top), (x, bottom)]);
            let down = (top..=bottom).flat_map(|y| [(left, y), (right, y)]);
            for (x, y) in across.chain(down) {
                picture.pixels_mut()[y * width + x] = colour_of_id(label);
            }
        }
        Ok(())
    }
}

pub(super) fn unpack(rows: &PackedRows) -> Result<Column> {
    let mut boxes = Vec::new();
    let mut notes = Vec::new();
    for PackedBoxes { corners, labels, image_size, must_lie_inside } in rows.numbers()? {
        let fault = (corners.len() != labels.len()).then(|| "its boxes do not have one label each".into());
        boxes.push(corners.into_iter().zip(labels).map(|(corners, label)| LabelledBox { corners, label }));
        notes.push(BoxNotes { stated_size: image_size, fault, must_lie_inside });
    }
    let classes: Vec<String> = rows.settings()?;
    Ok(Column::new(BoxColumn { boxes: boxes.into_iter().collect(), notes, classes: classes.into() }))
}

impl BoxNotes {
    /// A box as it lies on the upright image. It fails if it has to lie inside that, and does not.
    fn upright(&self, corners: [f32; 4], trail: &Trail, drawn_on: Option<DrawnOn>) -> Result<[f32; 4]> {
        let is_stored = drawn_on == Some(DrawnOn::Stored);
        let corners = if is_stored { trail.orientation.upright_box(corners, trail.size) } else { corners };
        if !self.must_lie_inside || lies_inside(corners, trail.size) {
            return Ok(corners);
        }
        let (width, height) = trail.size;
        let error = Error::data(format!(
            "its box from {:?} to {:?} reaches outside its {width} x {height} pixels",
            &corners[..2],
            &corners[2..]
        ));
        if drawn_on.is_none() && trail.orientation.size(trail.size) != trail.size {
            return Err(ask_which_picture(error));
        }
        let cure = Setting::ClipBoxes.set();
        Err(error.hint(message!("COCO's boxes are left, top, width and height; if these are, {}", cure)))
    }

    /// Fails if the boxes are malformed, or were drawn on a picture of another size.
    fn check(&self, trail: &Trail, drawn_on: Option<DrawnOn>) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(Error::data(fault));
        }
        let Some(stated) = self.stated_size else { return Ok(()) };
        let (width, height) = trail.size;
        let is_of_stored_picture = stated == trail.orientation.size(trail.size);
        if stated == trail.size || (is_of_stored_picture && drawn_on.is_some()) {
            return Ok(());
        }
        let error = Error::data(format!(
            "the image is {width} x {height}, but its boxes are for {} x {}",
            stated.0, stated.1
        ));
        if is_of_stored_picture {
            Err(ask_which_picture(error))
        } else if stated == (height, width) {
            Err(error.hint("if it has an EXIF tag that turns it, leave that on"))
        } else {
            Err(error)
        }
    }
}

fn ask_which_picture(error: Error) -> Error {
    let cure = Setting::DrawnOn.set_to_one_of(&["upright", "stored"]);
    error.hint(message!("its EXIF tag turns it, so {}", cure))
}

/// People who draw boxes overshoot the edge a little.
fn lies_inside([left, top, right, bottom]: [f32; 4], (width, height): (usize, usize)) -> bool {
    let fits = |start: f32, end: f32, len: usize| {
        let slack = 2.0 + 0.02 * len as f32;
        start >= -slack && end <= len as f32 + slack
    };
    fits(left, right, width) && fits(top, bottom, height)
}

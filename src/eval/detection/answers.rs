//! What a detector gives, in either of its usual forms.

use tch::{IValue, Kind, Tensor};

use super::single::Place;
use crate::error::{Error, Result};
use crate::eval::batches::wrong_shape;
use crate::model::pick;
use crate::packer::on_host;

/// A detector's answers to one batch, in the batch's pixels. They come `from` a tensor `[n, k, 6]`, or from a `Vec` with a
/// `[k, 6]` for each image. A row is left, top, right, bottom, score and label, and one of no score and no area is padding.
///
/// ```
/// use tch_feed::{eval::Detections, tch::Tensor};
///
/// let one_box = Tensor::from_slice(&[10.0f32, 20.0, 30.0, 40.0, 0.9, 3.0]).view([1, 1, 6]);
/// let answers = Detections::from(one_box);
/// ```
#[derive(Debug)]
pub struct Detections {
    form: Form,
    /// If the model got the images one by one: where each lies in the batch.
    places: Vec<Place>,
}

#[derive(Debug)]
enum Form {
    Padded(Tensor),
    OfEachImage(Vec<Tensor>),
}

impl From<Tensor> for Detections {
    fn from(rows: Tensor) -> Self {
        Self { form: Form::Padded(rows), places: Vec::new() }
    }
}

impl From<Vec<Tensor>> for Detections {
    fn from(of_each_image: Vec<Tensor>) -> Self {
        Self { form: Form::OfEachImage(of_each_image), places: Vec::new() }
    }
}

impl Detections {
    /// torchvision's scripted detectors give their losses, and then a dict for each image.
    pub(crate) fn of_output(output: IValue, key: Option<&str>) -> Result<Self> {
        let is_list_of_dicts = |value: &IValue| matches!(value, IValue::GenericList(items) if matches!(items.first(), Some(IValue::GenericDict(_))));
        match output {
            IValue::Tuple(mut parts) if parts.last().is_some_and(is_list_of_dicts) => {
                Self::of_output(parts.remove(parts.len() - 1), None)
            }
            IValue::GenericList(dicts) if matches!(dicts.first(), Some(IValue::GenericDict(_))) => {
                dicts.iter().map(rows_of_dict).collect::<Result<Vec<_>>>().map(Self::from)
            }
            IValue::TensorList(of_each_image)
                if key.is_none() && of_each_image.iter().all(|rows| rows.dim() == 2) =>
            {
                Ok(of_each_image.into())
            }
            other => pick(other, key).map(Self::from),
        }
    }

    /// Joins the answers to single images.
    pub(in crate::eval) fn of_single_images(answers: Vec<(Self, Place)>) -> Result<Self> {
        let mut of_each_image = Vec::new();
        let mut places = Vec::new();
        for (answer, place) in answers {
            of_each_image.extend(answer.form.of_each_image(1)?);
            places.push(place);
        }
        Ok(Self { form: Form::OfEachImage(of_each_image), places })
    }

    /// Each image's rows on the host, without padding. It waits for the device.
    pub(super) fn rows(self, images: usize) -> Result<Vec<Vec<[f64; 6]>>> {
        let of_each = self.form.of_each_image(images)?;
        let all: Vec<f64> = on_host(&Tensor::f_cat(&of_each, 0)?.f_to_kind(Kind::Double)?)?;
        let mut all = all.as_chunks::<6>().0.iter().copied();
        let is_padding = |&[left, top, right, bottom, score, label]: &[f64; 6]| {
            label < 0.0 || (score <= 0.0 && left == right && top == bottom)
        };
        let mut kept: Vec<Vec<_>> = of_each
            .iter()
            .map(|rows| all.by_ref().take(rows.size()[0] as usize).filter(|row| !is_padding(row)).collect())
            .collect();
        for (rows, place) in kept.iter_mut().zip(self.places) {
            for [left, top, right, bottom, ..] in rows {
                [*left, *top] = place.in_batch([*left, *top]);
                [*right, *bottom] = place.in_batch([*right, *bottom]);
            }
        }
        Ok(kept)
    }
}

impl Form {
    /// A `[k, 6]` for each of so many images.
    fn of_each_image(self, images: usize) -> Result<Vec<Tensor>> {
        const CURE: &str = "give left, top, right, bottom, score and label, as a model does that is exported with its suppression of overlaps";
        let of_each = match self {
            Form::Padded(rows) if matches!(rows.size()[..], [n, _, 6] if n == images as i64) => {
                rows.f_unbind(0)?
            }
            Form::Padded(rows) if rows.dim() == 4 => {
                let cure = "the set has boxes; to score a segmentation, name its masks";
                return Err(wrong_shape(&rows, format!("[{images}, k, 6]")).hint(cure));
            }
            Form::Padded(rows) => return Err(wrong_shape(&rows, format!("[{images}, k, 6]")).hint(CURE)),
            Form::OfEachImage(of_each) => of_each,
        };
        if of_each.len() != images {
            return Err(Error::model(format!(
                "the model gave detections for {} images of {images}",
                of_each.len()
            )));
        }
        if let Some(rows) = of_each.iter().find(|rows| !matches!(rows.size()[..], [_, 6])) {
            return Err(wrong_shape(rows, "[k, 6] for each image".into()).hint(CURE));
        }
        Ok(of_each)
    }
}

fn rows_of_dict(dict: &IValue) -> Result<Tensor> {
    let part = |name: &str| {
        let IValue::GenericDict(entries) = dict else { return None };
        entries.iter().find_map(|entry| match entry {
            (IValue::String(key), IValue::Tensor(tensor)) if key == name => Some(tensor),
            _ => None,
        })
    };
    let column = |name: &str, width: i64| -> Result<Tensor> {
        let tensor = part(name)
            .ok_or_else(|| Error::model(format!("the model's dict for an image has no {name:?}")))?;
        Ok(tensor.f_to_kind(Kind::Double)?.f_reshape([tensor.numel() as i64 / width, width])?)
    };
    Ok(Tensor::f_cat(&[column("boxes", 4)?, column("scores", 1)?, column("labels", 1)?], 1)?)
}

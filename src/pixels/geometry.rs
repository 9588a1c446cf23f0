//! Which part of an image is taken, and at what size.

use std::fmt;
use std::ops::RangeInclusive;

use super::canvas::crop::Crop;
use super::canvas::resize::{Axis, Filter, Resampling};
use super::canvas::{Rect, pixel};
use crate::error::{Result, bad_data, require};
use crate::order::ANY_SIZE;
use crate::random::Rng;

/// The longest side of an image or patch in a batch.
const LONGEST_OUTPUT: usize = 8192;

pub(crate) fn check_size(what: &str, size: usize) -> Result<()> {
    require!(
        (1..=LONGEST_OUTPUT).contains(&size),
        "the {what} is {size}, but must be from 1 to {LONGEST_OUTPUT}"
    );
    Ok(())
}

/// How an image of any size becomes one of the batch's size. Sides are at most 8,192 pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry(Framing);

#[derive(Clone, Debug, PartialEq)]
enum Framing {
    Stretch { width: usize, height: usize },
    CenterCrop { resize: usize, size: usize },
    RandomResizedCrop { size: usize, area: RangeInclusive<f64>, ratio: RangeInclusive<f64> },
    PadCrop { size: usize, padding: usize },
    Letterbox { width: usize, height: usize, fill: [u8; 3] },
    ResizeAndCrop { resize: [usize; 2], size: [usize; 2], mode: CropMode },
}

/// How [`Geometry::resize_and_crop`] resizes: timm's `crop_mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CropMode {
    /// In the image's proportions, until it covers the size.
    Center,
    /// To the size, whatever the proportions.
    Squash,
    /// In the image's proportions, until it fits in the size. This colour pads what the crop then lacks.
    Border([u8; 3]),
}

impl CropMode {
    fn resized(self, own: [usize; 2], to: [usize; 2]) -> [usize; 2] {
        let [across, down] = [0, 1].map(|axis| own[axis] as f64 / to[axis] as f64);
        let shrunk = |ratio: f64| own.map(|len| ((len as f64 / ratio).round_ties_even() as usize).max(1));
        match self {
            Self::Squash => to,
            // For a square timm uses torchvision's `Resize`, which rounds down.
            Self::Center if to[0] == to[1] => own.map(|len| to[0] * len / own[0].min(own[1])),
            Self::Center => shrunk(across.min(down)),
            Self::Border(_) => shrunk(across.max(down)),
        }
    }
}

impl Geometry {
    /// Resizes the whole image to `width` by `height`, whatever its proportions.
    pub fn stretch(width: usize, height: usize) -> Self {
        Self(Framing::Stretch { width, height })
    }

    /// Resizes the shorter side to `resize`, then takes the centre square of `size`: torchvision's
    /// `Resize` and `CenterCrop`.
    pub fn center_crop(size: usize, resize: usize) -> Self {
        Self(Framing::CenterCrop { resize, size })
    }

    /// torchvision's `RandomResizedCrop`: 8% to 100% of the area, in proportions from 3:4 to 4:3,
    /// resized to a square of `size`.
    pub fn random_resized_crop(size: usize) -> Self {
        Self::random_resized_crop_with(size, 0.08..=1.0, 0.75..=4.0 / 3.0)
    }

    /// [`random_resized_crop`](Self::random_resized_crop) with your own share of the area and ratio
    /// of width to height.
    pub fn random_resized_crop_with(
        size: usize,
        area: RangeInclusive<f64>,
        ratio: RangeInclusive<f64>,
    ) -> Self {
        Self(Framing::RandomResizedCrop { size, area, ratio })
    }

    /// Adds `padding` black pixels on each side, then takes a random square of `size` without
    /// resizing: the CIFAR recipe. An image that is still too small is an error.
    pub fn pad_crop(size: usize, padding: usize) -> Self {
        Self(Framing::PadCrop { size, padding })
    }

    /// Resizes the whole image to fit `width` by `height` in its own proportions, and centres it on `fill`, which
    /// for YOLO is `[114; 3]`. It loses no box.
    pub fn letterbox(width: usize, height: usize, fill: [u8; 3]) -> Self {
        Self(Framing::Letterbox { width, height, fill })
    }

    /// timm's evaluation crop, for any `mode` and proportions: resizes by `resize`, and takes the centre of `size`. Each
    /// is a width and a height.
    pub fn resize_and_crop(size: [usize; 2], resize: [usize; 2], mode: CropMode) -> Self {
        Self(Framing::ResizeAndCrop { resize, size, mode })
    }

    /// The output's width and height.
    pub(crate) fn size(&self) -> (usize, usize) {
        match self.0 {
            Framing::Stretch { width, height } | Framing::Letterbox { width, height, .. } => (width, height),
            Framing::ResizeAndCrop { size, .. } => size.into(),
            Framing::CenterCrop { size, .. }
            | Framing::RandomResizedCrop { size, .. }
            | Framing::PadCrop { size, .. } => (size, size),
        }
    }

    pub(crate) fn is_random(&self) -> bool {
        matches!(self.0, Framing::RandomResizedCrop { .. } | Framing::PadCrop { .. })
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_size("size", self.size().0)?;
        check_size("size", self.size().1)?;
        let positive = |range: &RangeInclusive<f64>| {
            *range.start() > 0.0 && range.end().is_finite() && !range.is_empty()
        };
        match &self.0 {
            Framing::Stretch { .. } | Framing::Letterbox { .. } => {}
            Framing::CenterCrop { resize, size } => {
                require!(
                    resize >= size,
                    "a centre crop of {size} does not fit in an image resized to {resize}"
                );
                require!(*resize < 1 << 16, "resizing to {resize} is over the limit of 65535");
            }
            Framing::ResizeAndCrop { resize, size, .. } => {
                require!(
                    resize[0] >= size[0] && resize[1] >= size[1],
                    "a crop of {size:?} does not fit in an image resized to {resize:?}"
                );
                require!(
                    resize[0].max(resize[1]) < 1 << 16,
                    "resizing to {resize:?} is over the limit of 65535"
                );
            }
            Framing::RandomResizedCrop { area, ratio, .. } => {
                require!(
                    positive(area) && *area.end() <= 1.0,
                    "the crop's area is {area:?}, but must be above 0 and at most 1"
                );
                require!(positive(ratio), "the crop's ratio is {ratio:?}, but must be above 0");
            }
            Framing::PadCrop { size, padding } => {
                require!(padding < size, "a padding of {padding} would let a crop of {size} miss the image");
            }
        }
        Ok(())
    }

    pub(crate) fn draw(
        &self,
        (width, height): (usize, usize),
        filter: Filter,
        rng: &mut Rng,
    ) -> Result<Crop> {
        let mut corner = (0, 0);
        let mut padding = 0;
        let (across, down) = match self.0 {
            Framing::Stretch { width: to_width, height: to_height } => {
                (Axis::new(0..width, to_width), Axis::new(0..height, to_height))
            }
            Framing::Letterbox { width: to_width, height: to_height, fill } => {
                let scale = (to_width as f64 / width as f64).min(to_height as f64 / height as f64);
                let [across, down] = [width, height]
                    .map(|len| Axis::new(0..len, ((len as f64 * scale).round_ties_even() as usize).max(1)));
                corner = ((to_width - across.kept.len()) / 2, (to_height - down.kept.len()) / 2);
                padding = pixel(fill);
                (across, down)
            }
            Framing::CenterCrop { resize, size } => {
                let same = Self::resize_and_crop([size; 2], [resize; 2], CropMode::Center);
                return same.draw((width, height), filter, rng);
            }
            Framing::ResizeAndCrop { resize, size, mode } => {
                let own = [width, height];
                let resized = mode.resized(own, resize);
                let [across, down] = [0, 1].map(|axis| {
                    let first =
                        (resized[axis].saturating_sub(size[axis]) as f64 / 2.0).round_ties_even() as usize;
                    Axis {
                        kept: first..first + size[axis].min(resized[axis]),
                        ..Axis::new(0..own[axis], resized[axis])
                    }
                });
                corner = ((size[0] - across.kept.len()) / 2, (size[1] - down.kept.len()) / 2);
                if let CropMode::Border(fill) = mode {
                    padding = pixel(fill);
                }
                (across, down)
            }
            Framing::RandomResizedCrop { size, ref area, ref ratio } => {
                let crop = random_box((width, height), area, ratio, rng).unwrap_or_else(|| {
                    let own = width as f64 / height as f64;
                    let allowed = own.clamp(*ratio.start(), *ratio.end());
                    let fit = |len: f64, most: usize| (len.round_ties_even() as usize).clamp(1, most);
                    let w = fit(height as f64 * allowed, width);
                    let h = fit(width as f64 / allowed, height);
                    Rect { x: (width - w) / 2, y: (height - h) / 2, width: w, height: h }
                });
                (Axis::new(crop.x..crop.x + crop.width, size), Axis::new(crop.y..crop.y + crop.height, size))
            }
            Framing::PadCrop { size, padding } => {
                if width.min(height) + 2 * padding < size {
                    bad_data!(
                        "the image is {width} x {height}, too small for a crop of {size} with a padding of {padding}"
                    );
                }
                let mut axis = |len: usize| {
                    let start = rng.below(len + 2 * padding - size + 1);
                    let bounds = start.saturating_sub(padding)..(start + size - padding).min(len);
                    (Axis::new(bounds.clone(), bounds.len()), padding.saturating_sub(start))
                };
                let (across, x) = axis(width);
                let (down, y) = axis(height);
                corner = (x, y);
                (across, down)
            }
        };
        Ok(Crop { resampling: Resampling { across, down, filter }, corner, size: self.size(), padding })
    }
}

/// A box with a random share of the area and a log-uniform ratio, if one of ten tries fits.
pub(super) fn random_box(
    (width, height): (usize, usize),
    area: &RangeInclusive<f64>,
    ratio: &RangeInclusive<f64>,
    rng: &mut Rng,
) -> Option<Rect> {
    (0..10).find_map(|_| {
        let pixels = (width * height) as f64 * rng.uniform(*area.start(), *area.end());
        let ratio = rng.uniform(ratio.start().ln(), ratio.end().ln()).exp();
        let [w, h] = [pixels * ratio, pixels / ratio].map(|square| square.sqrt().round_ties_even() as usize);
        let fits = (1..=width).contains(&w) && (1..=height).contains(&h);
        fits.then(|| Rect { x: rng.below(width - w + 1), y: rng.below(height - h + 1), width: w, height: h })
    })
}

// Saved positions hold this text. The alternate form leaves its sizes open.
impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let are_open = f.alternate();
        let sizes = |sizes: &[&usize]| {
            sizes
                .iter()
                .map(|size| if are_open { ANY_SIZE.into() } else { size.to_string() })
                .collect::<Vec<_>>()
                .join(" ")
        };
        match &self.0 {
            Framing::Stretch { width, height } => write!(f, "stretch {}", sizes(&[width, height])),
            Framing::CenterCrop { resize, size } => write!(f, "center_crop {}", sizes(&[resize, size])),
            Framing::RandomResizedCrop { size, area, ratio } => {
                write!(
                    f,
                    "random_resized_crop {} {} {} {} {}",
                    sizes(&[size]),
                    area.start(),
                    area.end(),
                    ratio.start(),
                    ratio.end()
                )
            }
            Framing::Letterbox { width, height, fill: [r, g, b] } => {
                write!(f, "letterbox {} {r} {g} {b}", sizes(&[width, height]))
            }
            Framing::ResizeAndCrop { resize, size, mode } => {
                write!(f, "resize_and_crop {}", sizes(&[&resize[0], &resize[1], &size[0], &size[1]]))?;
                match mode {
                    CropMode::Center => write!(f, " center"),
                    CropMode::Squash => write!(f, " squash"),
                    CropMode::Border([r, g, b]) => write!(f, " border {r} {g} {b}"),
                }
            }
            Framing::PadCrop { size, padding } => write!(f, "pad_crop {}", sizes(&[size, padding])),
        }
    }
}

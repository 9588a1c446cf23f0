//! Which part of an image is taken, and at what size.

use std::fmt;
use std::ops::{Range, RangeInclusive};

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
///
/// See the [example of the module](crate::pixels).
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    /// The output's width and height.
    size: [usize; 2],
    framing: Framing,
}

#[derive(Clone, Debug, PartialEq)]
enum Framing {
    Stretch,
    CenterCrop { resize: usize },
    RandomResizedCrop { area: RangeInclusive<f64>, ratio: RangeInclusive<f64> },
    PadCrop { padding: usize },
    Letterbox { fill: [u8; 3] },
    ResizeAndCrop { resize: [usize; 2], mode: CropMode },
    RandomCrop,
    ScaleJitter { scale: RangeInclusive<f64>, fill: [u8; 3] },
}

/// How [`Geometry::resize_and_crop`] resizes: timm's `crop_mode`.
///
/// See the [example of the module](crate::pixels).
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
        Self { size: [width, height], framing: Framing::Stretch }
    }

    /// Resizes the shorter side to `resize`, then takes the centre square of `size`: torchvision's
    /// `Resize` and `CenterCrop`.
    pub fn center_crop(size: usize, resize: usize) -> Self {
        Self { size: [size; 2], framing: Framing::CenterCrop { resize } }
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
        Self { size: [size; 2], framing: Framing::RandomResizedCrop { area, ratio } }
    }

    /// [`random_resized_crop`](Self::random_resized_crop) to `width` by `height`. The crop's proportions are from 3/4 to 4/3
    /// of those.
    pub fn random_resized_rectangle(width: usize, height: usize) -> Self {
        let own = width as f64 / height as f64;
        let framing = Framing::RandomResizedCrop { area: 0.08..=1.0, ratio: own * 0.75..=own * (4.0 / 3.0) };
        Self { size: [width, height], framing }
    }

    /// Takes `width` by `height` pixels from a random place, without resizing. A smaller image is padded with black.
    pub fn random_crop(width: usize, height: usize) -> Self {
        Self { size: [width, height], framing: Framing::RandomCrop }
    }

    /// Large-scale jitter: resizes the image to a random multiple, such as `0.1..=2.0`, of the size at which it would just fit
    /// `width` by `height`. What is then larger is cropped at a random place, and what is smaller is padded with `fill` on the
    /// right and below.
    pub fn scale_jitter(width: usize, height: usize, scale: RangeInclusive<f64>, fill: [u8; 3]) -> Self {
        Self { size: [width, height], framing: Framing::ScaleJitter { scale, fill } }
    }

    /// Adds `padding` black pixels on each side, then takes a random square of `size` without
    /// resizing: the CIFAR recipe. An image that is still too small is an error.
    pub fn pad_crop(size: usize, padding: usize) -> Self {
        Self { size: [size; 2], framing: Framing::PadCrop { padding } }
    }

    /// Resizes the whole image to fit `width` by `height` in its own proportions, and centres it on `fill`, which
    /// for YOLO is `[114; 3]`. It loses no box.
    pub fn letterbox(width: usize, height: usize, fill: [u8; 3]) -> Self {
        Self { size: [width, height], framing: Framing::Letterbox { fill } }
    }

    /// timm's evaluation crop, for any `mode` and proportions: resizes by `resize`, and takes the centre of `size`. Each
    /// is a width and a height.
    pub fn resize_and_crop(size: [usize; 2], resize: [usize; 2], mode: CropMode) -> Self {
        Self { size, framing: Framing::ResizeAndCrop { resize, mode } }
    }

    /// The output's width and height.
    pub(crate) fn size(&self) -> (usize, usize) {
        self.size.into()
    }

    pub(crate) fn is_random(&self) -> bool {
        use Framing::{PadCrop, RandomCrop, RandomResizedCrop, ScaleJitter};
        matches!(self.framing, RandomResizedCrop { .. } | PadCrop { .. } | RandomCrop | ScaleJitter { .. })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let size @ [width, height] = self.size;
        check_size("size", width)?;
        check_size("size", height)?;
        let positive = |range: &RangeInclusive<f64>| {
            *range.start() > 0.0 && range.end().is_finite() && !range.is_empty()
        };
        match &self.framing {
            Framing::Stretch | Framing::Letterbox { .. } | Framing::RandomCrop => {}
            Framing::ScaleJitter { scale, .. } => {
                require!(
                    positive(scale) && *scale.end() <= 8.0,
                    "the scale is {scale:?}, but must be above 0 and at most 8"
                );
            }
            Framing::CenterCrop { resize } => {
                require!(
                    *resize >= width,
                    "a centre crop of {width} does not fit in an image resized to {resize}"
                );
                require!(*resize < 1 << 16, "resizing to {resize} is over the limit of 65535");
            }
            Framing::ResizeAndCrop { resize, .. } => {
                require!(
                    resize[0] >= width && resize[1] >= height,
                    "a crop of {size:?} does not fit in an image resized to {resize:?}"
                );
                require!(
                    resize[0].max(resize[1]) < 1 << 16,
                    "resizing to {resize:?} is over the limit of 65535"
                );
            }
            Framing::RandomResizedCrop { area, ratio } => {
                require!(
                    positive(area) && *area.end() <= 1.0,
                    "the crop's area is {area:?}, but must be above 0 and at most 1"
                );
                require!(positive(ratio), "the crop's ratio is {ratio:?}, but must be above 0");
            }
            Framing::PadCrop { padding } => {
                require!(
                    *padding < width,
                    "a padding of {padding} would let a crop of {width} miss the image"
                );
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
        let (own, size) = ([width, height], self.size);
        // Unless a corner is drawn, what is resampled lies in the middle.
        let mut corner = None;
        let [across, down] = match self.framing {
            Framing::Stretch => [Axis::new(0..width, size[0]), Axis::new(0..height, size[1])],
            Framing::Letterbox { .. } => fitted(own, size, 1.0),
            Framing::ScaleJitter { ref scale, .. } => {
                corner = Some((0, 0));
                let resized = fitted(own, size, rng.uniform(*scale.start(), *scale.end()));
                [0, 1].map(|axis| Axis {
                    kept: random_part(resized[axis].kept.end, size[axis], rng),
                    ..resized[axis].clone()
                })
            }
            Framing::RandomCrop => {
                corner = Some((0, 0));
                let parts = [0, 1].map(|axis| random_part(own[axis], size[axis], rng));
                parts.map(|part| Axis::new(part.clone(), part.len()))
            }
            Framing::CenterCrop { resize } => centre(own, CropMode::Center.resized(own, [resize; 2]), size),
            Framing::ResizeAndCrop { resize, mode } => centre(own, mode.resized(own, resize), size),
            Framing::RandomResizedCrop { ref area, ref ratio } => {
                let crop = random_box((width, height), area, ratio, rng).unwrap_or_else(|| {
                    let allowed = (width as f64 / height as f64).clamp(*ratio.start(), *ratio.end());
                    let fit = |len: f64, most: usize| (len.round_ties_even() as usize).clamp(1, most);
                    let w = fit(height as f64 * allowed, width);
                    let h = fit(width as f64 / allowed, height);
                    Rect { x: (width - w) / 2, y: (height - h) / 2, width: w, height: h }
                });
                [
                    Axis::new(crop.x..crop.x + crop.width, size[0]),
                    Axis::new(crop.y..crop.y + crop.height, size[1]),
                ]
            }
            Framing::PadCrop { padding } => {
                let side = size[0];
                if width.min(height) + 2 * padding < side {
                    bad_data!(
                        "the image is {width} x {height}, too small for a crop of {side} with a padding of {padding}"
                    );
                }
                let [(across, x), (down, y)] = own.map(|len| {
                    let start = rng.below(len + 2 * padding - side + 1);
                    let bounds = start.saturating_sub(padding)..(start + side - padding).min(len);
                    (Axis::new(bounds.clone(), bounds.len()), padding.saturating_sub(start))
                });
                corner = Some((x, y));
                [across, down]
            }
        };
        let corner = corner.unwrap_or(((size[0] - across.kept.len()) / 2, (size[1] - down.kept.len()) / 2));
        let padding = match self.framing {
            Framing::Letterbox { fill }
            | Framing::ScaleJitter { fill, .. }
            | Framing::ResizeAndCrop { mode: CropMode::Border(fill), .. } => pixel(fill),
            _ => 0,
        };
        Ok(Crop {
            resampling: Resampling { across, down, filter },
            corner,
            size: self.size(),
            padding,
            lead: [0; 2],
        })
    }
}

/// Resizes an image from its `own` size to this multiple of what just fits in `size`.
fn fitted(own: [usize; 2], size: [usize; 2], multiple: f64) -> [Axis; 2] {
    let scale = multiple * (size[0] as f64 / own[0] as f64).min(size[1] as f64 / own[1] as f64);
    own.map(|len| Axis::new(0..len, ((len as f64 * scale).round_ties_even() as usize).max(1)))
}

/// At most `most` neighbours among `len` pixels.
fn random_part(len: usize, most: usize, rng: &mut Rng) -> Range<usize> {
    let start = rng.below(len.saturating_sub(most) + 1);
    start..len.min(start + most)
}

/// Resizes an image from its `own` size, and keeps as much of the centre as fits in `size`.
fn centre(own: [usize; 2], resized: [usize; 2], size: [usize; 2]) -> [Axis; 2] {
    [0, 1].map(|axis| {
        let first = (resized[axis].saturating_sub(size[axis]) as f64 / 2.0).round_ties_even() as usize;
        let kept = first..first + size[axis].min(resized[axis]);
        Axis { kept, ..Axis::new(0..own[axis], resized[axis]) }
    })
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
        let shown = |size: usize| if are_open { ANY_SIZE.into() } else { size.to_string() };
        let [width, height] = self.size.map(shown);
        match &self.framing {
            Framing::Stretch => write!(f, "stretch {width} {height}"),
            Framing::CenterCrop { resize } => write!(f, "center_crop {} {width}", shown(*resize)),
            Framing::RandomResizedCrop { area, ratio } => {
                let size = if self.size[0] == self.size[1] { width } else { format!("{width} {height}") };
                write!(
                    f,
                    "random_resized_crop {size} {} {} {} {}",
                    area.start(),
                    area.end(),
                    ratio.start(),
                    ratio.end()
                )
            }
            Framing::Letterbox { fill: [r, g, b] } => write!(f, "letterbox {width} {height} {r} {g} {b}"),
            Framing::ResizeAndCrop { resize, mode } => {
                write!(f, "resize_and_crop {} {} {width} {height}", shown(resize[0]), shown(resize[1]))?;
                match mode {
                    CropMode::Center => write!(f, " center"),
                    CropMode::Squash => write!(f, " squash"),
                    CropMode::Border([r, g, b]) => write!(f, " border {r} {g} {b}"),
                }
            }
            Framing::RandomCrop => write!(f, "random_crop {width} {height}"),
            Framing::ScaleJitter { scale, fill: [r, g, b] } => {
                write!(f, "scale_jitter {width} {height} {} {} {r} {g} {b}", scale.start(), scale.end())
            }
            Framing::PadCrop { padding } => write!(f, "pad_crop {width} {}", shown(*padding)),
        }
    }
}

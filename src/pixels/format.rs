//! How 8-bit RGB becomes a tensor: normalisation, type, channel order and layout.

use std::array;
use std::fmt;
use std::str::FromStr;

use tch::Kind;

use crate::error::{Error, Result, require};
use crate::kinds;
use crate::order::Fingerprint;

/// Stands for the grey level among the input channels 0, 1 and 2.
const GREY: usize = 3;

pub(crate) type MeanStd = ([f64; 3], [f64; 3]);

pub(crate) const IMAGENET: MeanStd = (PixelFormat::IMAGENET_MEAN, PixelFormat::IMAGENET_STD);

/// The order of the output's channels. It parses from and prints as `rgb`, `bgr` and so on.
///
/// See the [example of the module](crate::pixels).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChannelOrder {
    /// Red, green, blue.
    #[default]
    Rgb,
    /// Red, blue, green.
    Rbg,
    /// Green, blue, red.
    Gbr,
    /// Green, red, blue.
    Grb,
    /// Blue, green, red, as in OpenCV.
    Bgr,
    /// Blue, red, green.
    Brg,
    /// One channel of Pillow's grey (`grey`). A mean and std for colour are mixed in the same way.
    Grey,
}

impl ChannelOrder {
    pub(super) const ALL: [(Self, &str, &[usize]); 7] = [
        (Self::Rgb, "rgb", &[0, 1, 2]),
        (Self::Rbg, "rbg", &[0, 2, 1]),
        (Self::Gbr, "gbr", &[1, 2, 0]),
        (Self::Grb, "grb", &[1, 0, 2]),
        (Self::Bgr, "bgr", &[2, 1, 0]),
        (Self::Brg, "brg", &[2, 0, 1]),
        (Self::Grey, "grey", &[GREY]),
    ];

    /// The input channel of each output channel.
    pub(crate) fn sources(self) -> &'static [usize] {
        Self::ALL[self as usize].2
    }
}

impl FromStr for ChannelOrder {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_lowercase().replace("gray", "grey");
        let unknown = || {
            Error::settings(format!(
                "the channel order {text:?} is not one of {}",
                Self::ALL.map(|o| o.1).join(", ")
            ))
        };
        Self::ALL.iter().find(|order| order.1 == name).map(|order| order.0).ok_or_else(unknown)
    }
}

impl fmt::Display for ChannelOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

/// The axes of an image, and their order in memory.
///
/// See the [example of the module](crate::pixels).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// `[.., C, H, W]`, contiguous.
    #[default]
    Chw,
    /// `[.., C, H, W]` with channels adjacent in memory: PyTorch's `channels_last`.
    ChannelsLast,
    /// `[.., H, W, C]`, contiguous.
    Hwc,
}

/// How pixels are delivered. The default is f32 RGB in CHW, as `(value / 255 - mean) / std` with the
/// data set's or preset's mean and std, or else ImageNet's.
///
/// See the [example of the module](crate::pixels).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct PixelFormat {
    kind: Kind,
    mean: Option<[f64; 3]>,
    std: Option<[f64; 3]>,
    order: ChannelOrder,
    layout: Layout,
}

impl Default for PixelFormat {
    fn default() -> Self {
        Self { kind: Kind::Float, mean: None, std: None, order: ChannelOrder::Rgb, layout: Layout::Chw }
    }
}

impl PixelFormat {
    /// ImageNet's mean, which most published models expect.
    pub const IMAGENET_MEAN: [f64; 3] = [0.485, 0.456, 0.406];
    /// ImageNet's std.
    pub const IMAGENET_STD: [f64; 3] = [0.229, 0.224, 0.225];

    /// The default format.
    pub fn new() -> Self {
        Self::default()
    }

    /// `Float`, `Half`, `BFloat16`, or `Uint8` for raw pixels that are not normalised.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// The mean and std on a scale of 0 to 1, in RGB order whatever the channel order.
    pub fn normalize(self, mean: [f64; 3], std: [f64; 3]) -> Self {
        self.mean(mean).std(std)
    }

    /// As [`normalize`](Self::normalize), but it leaves the std as it would be.
    pub fn mean(mut self, mean: [f64; 3]) -> Self {
        self.mean = Some(mean);
        self
    }

    /// As [`normalize`](Self::normalize), but it leaves the mean as it would be.
    pub fn std(mut self, std: [f64; 3]) -> Self {
        self.std = Some(std);
        self
    }

    /// The order of the channels, or one grey channel.
    pub fn channel_order(mut self, order: ChannelOrder) -> Self {
        self.order = order;
        self
    }

    /// The axes and strides.
    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    /// Whether it says anything of red, green and blue.
    pub(crate) fn is_for_colours(self) -> bool {
        self.mean.is_some() || self.std.is_some() || self.order != ChannelOrder::Rgb
    }

    pub(crate) fn resolve(self, default: MeanStd) -> Result<Packing> {
        let Self { kind, order, layout, .. } = self;
        let mean = self.mean.unwrap_or(default.0);
        let std = self.std.unwrap_or(default.1);
        let known = matches!(kind, Kind::Uint8 | Kind::Float | Kind::Half | Kind::BFloat16);
        require!(known, "pixels come as Uint8, Float, Half or BFloat16, not as {kind:?}");
        require!(mean.iter().all(|m| m.abs() < 1e9), "the mean is {mean:?}, but must be finite");
        require!(
            std.iter().all(|s| (1e-9..1e9).contains(s)),
            "the std is {std:?}, but must be finite and above 0"
        );
        let of = |values: [f64; 3], channel: usize| match order.sources().get(channel) {
            Some(&source) if source != GREY => values[source],
            _ => 0.299 * values[0] + 0.587 * values[1] + 0.114 * values[2],
        };
        let scale = array::from_fn(|c| (1.0 / (255.0 * of(std, c))) as f32);
        let bias = array::from_fn(|c| (-of(mean, c) / of(std, c)) as f32);
        Ok(Packing { kind, order, layout, scale, bias })
    }
}

/// A checked format. A float is `value * scale + bias`, rounded after each step on every device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    pub kind: Kind,
    pub layout: Layout,
    pub order: ChannelOrder,
    pub scale: [f32; 3],
    pub bias: [f32; 3],
}

impl Packing {
    pub(crate) fn channels(&self) -> usize {
        self.order.sources().len()
    }

    /// Whether an image is a plane each of red, green and blue, in any order.
    pub(crate) fn is_planar(&self) -> bool {
        self.layout == Layout::Chw && self.channels() == 3
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let Packing { kind, layout, order, scale, bias } = self;
        let numbers = scale.iter().chain(bias).map(f32::to_string).collect::<Vec<_>>().join(" ");
        let layout = ["chw", "channels-last", "hwc"][*layout as usize];
        fingerprint.set("format", format!("{} {order} {layout} {numbers}", kinds::name(*kind)));
    }
}

//! From 16-bit and float images to 8 bits.

use std::fmt;

use image::DynamicImage;

use crate::pixels::canvas::{Canvas, pixel};

/// Under the default range, an image that reaches no higher among the 256 levels than this counts as flat. It
/// takes in sensors of up to 14 bits.
const FEW_LEVELS: f64 = 64.0;

/// The values that become 0 and 255.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRange {
    pub black: f64,
    pub white: f64,
}

/// An image that its type's usual range leaves nearly black, or clips.
pub(crate) struct Flat {
    least: f64,
    most: f64,
    pub usual: ValueRange,
    /// What the file says of its range, if its values lie in that.
    pub stated: Option<ValueRange>,
    /// Otherwise it is clipped.
    pub is_dark: bool,
}

/// The largest value of as many bits as a 16-bit PNG says are significant.
pub(super) fn stated_white_of_png(bytes: &[u8]) -> Option<f64> {
    /// Where the header has the bits of a sample.
    const BIT_DEPTH: usize = 24;
    bytes.get(BIT_DEPTH).filter(|&&bits| bits == 16)?;
    let reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().ok()?;
    let bits = *reader.info().sbit.as_ref()?.first()?;
    Some(f64::from(bits).exp2() - 1.0)
}

impl fmt::Display for Flat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { least, most, usual: ValueRange { black, white }, .. } = *self;
        write!(
            f,
            "its values are {} to {}, but {black} is taken as black and {white} as white",
            least as f32, most as f32
        )
    }
}

/// An image of 16-bit or float samples.
#[derive(Clone, Copy)]
pub(super) struct Deep<'a>(&'a DynamicImage);

impl<'a> Deep<'a> {
    pub(super) fn of(image: &'a DynamicImage) -> Option<Self> {
        (image.as_flat_samples_u16().is_some() || image.as_flat_samples_f32().is_some())
            .then_some(Self(image))
    }

    fn for_each_pixel(self, visit: impl FnMut([f64; 3])) {
        fn pixels<T: Copy + Into<f64>>(samples: &[T], channels: usize) -> impl Iterator<Item = [f64; 3]> {
            let colours = if channels < 3 { [0; 3] } else { [0, 1, 2] };
            samples.chunks_exact(channels).map(move |pixel| colours.map(|colour| pixel[colour].into()))
        }
        let channels = self.0.color().channel_count().into();
        if let Some(integers) = self.0.as_flat_samples_u16() {
            pixels(integers.samples, channels).for_each(visit);
        } else if let Some(floats) = self.0.as_flat_samples_f32() {
            pixels(floats.samples, channels).for_each(visit);
        }
    }

    /// `out` has the image's size.
    pub(super) fn scale(self, ValueRange { black, white }: ValueRange, out: &mut Canvas) {
        let mut pixels = out.pixels_mut().iter_mut();
        let level = |value: f64| ((value - black) * 255.0 / (white - black) + 0.5) as u8;
        self.for_each_pixel(|colours| {
            pixels.next().into_iter().for_each(|to| *to = pixel(colours.map(level)))
        });
    }

    pub(super) fn flatness(self, stated_white: Option<f64>) -> Option<Flat> {
        let are_floats = self.0.as_flat_samples_f32().is_some();
        let white = if are_floats { 1.0 } else { f64::from(u16::MAX) };
        let mut least = f64::INFINITY;
        let mut most = f64::NEG_INFINITY;
        // A hot pixel or a burnt-in mark is white whatever the sensor's range.
        let is_telling = |value: &f64| are_floats || *value != white;
        self.for_each_pixel(|samples| {
            least = samples.into_iter().fold(least, f64::min);
            most = samples.into_iter().filter(is_telling).fold(most, f64::max);
        });
        // Floats have no smaller range that sensors use, so a dark image of them is just that.
        let is_dark = !are_floats && most > 0.0 && most * 255.0 / white <= FEW_LEVELS;
        // Resampling and rounding leave floats a little beyond their range.
        let is_clipped = least < -0.25 * white || most > 1.25 * white;
        let stated = stated_white
            .filter(|&stated| is_dark && most <= stated)
            .map(|white| ValueRange { black: 0.0, white });
        (is_dark || is_clipped).then_some(Flat {
            least,
            most,
            usual: ValueRange { black: 0.0, white },
            stated,
            is_dark,
        })
    }
}

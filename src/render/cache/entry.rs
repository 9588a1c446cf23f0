//! What the cache keeps of one image: what is known of it before its first random draw.

use bytes::Bytes;

use crate::pixels::canvas::Pixel;
use crate::pixels::decode::ImageHeader;
use crate::pixels::orientation::Orientation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// The pixels after a geometry that is the same every time.
    Crop,
    /// All pixels, at `1 / shrink` of the size.
    Whole { shrink: usize },
    /// A JPEG's.
    Coefficients,
}

impl Form {
    /// Whether it gives the pixels of a decode at `1 / shrink` of the size.
    pub(crate) fn serves(self, shrink: usize) -> bool {
        match self {
            Self::Crop => true,
            Self::Whole { shrink: own } => own == shrink,
            Self::Coefficients => shrink == 1,
        }
    }
}

/// What the cache would keep of an image: its coefficients if it has any, or else its pixels in that form.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub coefficients: bool,
    pub pixels: Option<Form>,
}

#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub header: ImageHeader,
    /// Whether its set used all of 16 bits, if its pixels depend on that.
    pub set_used_all_bits: Option<bool>,
}

/// The facts, as they stand before an entry's body. Their length keeps the body aligned.
type Prefix = [u64; 8];

impl Facts {
    pub(super) fn prefix(self) -> Prefix {
        let ImageHeader { size: (width, height), can_shrink, orientation } = self.header;
        let all_bits = self.set_used_all_bits.map_or(0, |used| 1 + u64::from(used));
        [width as u64, height as u64, can_shrink.into(), orientation.tag().into(), all_bits, 0, 0, 0]
    }

    fn of_prefix([width, height, can_shrink, tag, all_bits, ..]: Prefix) -> Self {
        let size = (width as usize, height as usize);
        Self {
            header: ImageHeader {
                size,
                can_shrink: can_shrink != 0,
                orientation: Orientation::of_tag(tag as u8),
            },
            set_used_all_bits: (all_bits > 0).then_some(all_bits == 2),
        }
    }
}

pub(crate) struct Entry {
    pub form: Form,
    pub facts: Facts,
    pub body: Bytes,
}

impl Entry {
    pub(super) fn of_bytes(form: Form, mut bytes: Bytes) -> Option<Self> {
        let prefix = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Prefix>())?);
        let body = bytes.split_off(size_of::<Prefix>());
        let is_aligned = body.as_ptr().cast::<Pixel>().is_aligned();
        is_aligned.then_some(Self { form, facts: Facts::of_prefix(prefix), body })
    }

    /// For a form other than coefficients.
    pub(crate) fn pixels(&self) -> &[Pixel] {
        bytemuck::cast_slice(&self.body)
    }
}

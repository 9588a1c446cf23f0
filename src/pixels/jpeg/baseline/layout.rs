//! Which MCUs a wanted area needs, and where their samples lie in the planes.

use super::colour::{ChromaRows, Components, PlaneRows, SLACK};
use super::frame::Frame;
use super::idct::MOST_ABREAST;
use super::plane::Plane;
use super::strips::McuArea;
use crate::pixels::canvas::Rect;

/// What is to be decoded.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions {
    /// False for RGB and grey streams.
    pub ycbcr: bool,
    /// The image is decoded at `1 / shrink` of its size.
    pub shrink: usize,
    pub wanted: Rect,
    /// Whether to pass over all of the stream that is not wanted, to see that it is sound.
    pub checks_all: bool,
}

#[derive(Default)]
pub(super) struct Planes {
    pub planes: [Plane; 3],
    chroma: ChromaRows,
}

/// At an eighth, libjpeg takes 4:2:0 chroma from 2 x 2 blocks in place of upsampling it.
fn enlarges_chroma(frame: &Frame, shrink: usize) -> bool {
    shrink == 8 && frame.sampling == (2, 2)
}

impl Planes {
    pub(super) fn bytes(&self) -> usize {
        self.planes.iter().map(|plane| plane.samples.len()).sum()
    }

    /// Makes room for the MCUs that are needed, and says which they are.
    pub(super) fn lay_out(&mut self, frame: &Frame, request: DecodeOptions) -> McuArea {
        let DecodeOptions { shrink, wanted, checks_all, .. } = request;
        // Smooth upsampling of chroma reads one sample beyond each edge.
        let mcus = |start: usize, len: usize, factor: usize, whole: usize| {
            let margin = if factor > 1 && shrink == 1 { 2 } else { 0 };
            let side = 8 * factor / shrink;
            start.saturating_sub(margin) / side
                ..(start + len + margin).min(whole.div_ceil(shrink)).div_ceil(side)
        };
        let columns = mcus(wanted.x, wanted.width, frame.sampling.0, frame.width);
        let rows = mcus(wanted.y, wanted.height, frame.sampling.1, frame.height);
        for (plane, component) in self.planes.iter_mut().zip(&frame.components) {
            let is_enlarged = enlarges_chroma(frame, shrink) && component.sampling == (1, 1);
            plane.side = if is_enlarged { 2 } else { 8 / shrink };
            let blocks = (columns.len() * component.sampling.0).next_multiple_of(MOST_ABREAST);
            plane.stride = blocks * plane.side + SLACK;
            let samples = plane.stride * rows.len() * component.sampling.1 * plane.side;
            plane.samples.resize(samples.max(plane.samples.len()), 0);
        }
        McuArea::new(frame, columns, rows, checks_all)
    }

    /// The rows of pixels, once the planes are filled.
    pub(super) fn rows(
        &mut self,
        frame: &Frame,
        request: DecodeOptions,
        area: &McuArea,
    ) -> Option<PlaneRows<'_>> {
        let DecodeOptions { ycbcr, shrink, wanted, .. } = request;
        let (across, down) = frame.sampling;
        let x = area.columns.start * 8 * across / shrink;
        let top = area.rows.start * 8 * down / shrink;
        let width = (frame.width.div_ceil(shrink) - x).min(area.columns.len() * 8 * across / shrink);
        let components = Components {
            planes: &self.planes[..frame.components.len()],
            ycbcr,
            upsampling: if enlarges_chroma(frame, shrink) { (1, 1) } else { frame.sampling },
            smooth: shrink == 1,
            size: (width, frame.height.div_ceil(shrink) - top),
        };
        let held = Rect { x, width: wanted.x + wanted.width - x, ..wanted };
        PlaneRows::new(components, &mut self.chroma, held, top)
    }
}

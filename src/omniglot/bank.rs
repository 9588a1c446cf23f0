//! The decoded drawings, and how they are turned and moved on the host and on the device.
//!
//! No ink leaves the frame, so moving a drawing by (tx, ty) is the same as rolling its row-major
//! pixels by `ty * size + tx`. A table lists each turn's source pixels twice over, which makes any
//! turn with any roll one window of that table.

use std::ops::Range;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tch::{Kind, Tensor};

use super::OmniglotSet;
use super::writer::{PER_LEVEL, Rolled};
use crate::device::{Resident, prefer_huge_pages};
use crate::episodes::Unreadable;
use crate::error::{Error, Result, catch_panic, require};
use crate::loader::Settings;
use crate::memory;
use crate::parallel;
use crate::pixels::Filter;
use crate::pixels::canvas::luma;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::decode::Decoding;
use crate::pixels::simd::prefetch;
use crate::random::Rng;

const LARGEST_SIZE: usize = 256;

pub(super) struct DrawingBank {
    /// The id of the first drawing.
    first: usize,
    size: usize,
    /// 255 minus the grey level, drawing after drawing: upright, and after a quarter turn.
    ink: [Vec<u8>; 2],
    /// The blank margins of each drawing, anticlockwise from the left: left, bottom, right, top.
    margins: Vec<[u8; 4]>,
    pub unreadable: Unreadable,
    /// The ink and the table, when batches are gathered by `finish`.
    on_device: Option<[Resident; 2]>,
}

impl DrawingBank {
    pub(super) fn load(
        set: &OmniglotSet,
        ids: Range<usize>,
        size: usize,
        fused: bool,
        settings: &Settings,
    ) -> Result<Self> {
        require!(
            (1..=LARGEST_SIZE).contains(&size),
            "the size is {size}, but must be from 1 to {LARGEST_SIZE}"
        );
        let copies = if fused { 2 } else { 1 };
        memory::check_room(
            &format!("{} drawings of this size", ids.len()),
            copies * ids.len() * size * size,
        )?;
        let zeros = || {
            let bytes = vec![0u8; ids.len() * size * size];
            prefer_huge_pages(bytes.as_ptr(), bytes.len());
            bytes
        };
        let mut ink = zeros();
        let pixels = size * size;
        let mut margins = vec![[0; 4]; ids.len()];
        let drawings = ink.chunks_mut(pixels).zip(&mut margins).zip(ids.clone());
        let outcomes = parallel::map_waiting(settings.workers.count(), drawings, |((out, margins), id)| {
            let decoded = catch_panic(|| Scratch::with(|scratch| decode(set, id, size, scratch, out)));
            decoded.map(|()| *margins = margins_of(out, size)).map_err(|e| e.at(&set.path(id)).of_sample(id))
        });
        let unreadable = Unreadable::of(ids.start, outcomes, settings)?;

        let source = |entry: usize| {
            let turns = entry / (2 * pixels);
            let pixel = entry % pixels;
            let (x, y) = (0..turns).fold((pixel % size, pixel / size), |(x, y), _| (size - 1 - y, x));
            (y * size + x) as i64
        };
        let table: Vec<i64> = (0..8 * pixels).map(source).collect();
        let (ink, on_device) = if fused {
            let mut turned = zeros();
            let turn = |(to, from): (&mut [u8], &[u8])| {
                to.iter_mut().zip(&table[2 * pixels..]).for_each(|(to, &at)| *to = from[at as usize])
            };
            // The global pool is the user's to configure, and may be busy with work that waits for this loader.
            let pool = ThreadPoolBuilder::new()
                .num_threads(settings.workers.count())
                .build()
                .map_err(Error::settings)?;
            pool.install(|| turned.par_chunks_mut(pixels).zip(ink.par_chunks(pixels)).for_each(turn));
            ([ink, turned], None)
        } else {
            let drawings = Tensor::f_from_slice(&ink)?.f_view([-1, pixels as i64])?;
            let table = Tensor::f_from_slice(&table)?;
            (
                Default::default(),
                Some([
                    Resident::upload(&drawings, settings.device)?,
                    Resident::upload(&table, settings.device)?,
                ]),
            )
        };
        Ok(Self { first: ids.start, size, ink, margins, unreadable, on_device })
    }

    pub(super) fn is_fused(&self) -> bool {
        self.on_device.is_none()
    }

    /// Where in the table the window begins that turns a drawing anticlockwise and, given a
    /// generator, moves it at random.
    pub(super) fn window(&self, id: usize, turns: usize, rng: Option<&mut Rng>) -> usize {
        let pixels = self.size * self.size;
        let margins = self.margins[id - self.first];
        let [left, bottom, right, top] = [4, 5, 6, 7].map(|side| usize::from(margins[(side - turns) % 4]));
        let back = rng.map_or(0, |rng| {
            let x = rng.below(left + right + 1);
            let y = rng.below(top + bottom + 1);
            (pixels + top * self.size + left - (y * self.size + x)) % pixels
        });
        turns * 2 * pixels + back
    }

    /// The worker's way: the pixels of a drawing, and how to roll them straight into the batch.
    pub(super) fn rolled(&self, id: usize, window: usize) -> Rolled<'_> {
        let pixels = self.size * self.size;
        let turns = window / (2 * pixels);
        let ink = &self.ink[turns % 2][(id - self.first) * pixels..][..pixels];
        Rolled { ink, back: window % pixels, is_reversed: turns >= 2 }
    }

    /// Asks for a drawing ahead of its use, so that the cache misses of an episode overlap.
    pub(super) fn prefetch(&self, id: usize, turns: usize) {
        let index = id - self.first;
        let pixels = self.size * self.size;
        let ink = self.ink[turns % 2].get(index * pixels..(index + 1) * pixels).unwrap_or_default();
        prefetch(ink);
        prefetch(&self.margins[index]);
    }

    /// The device's way: a whole batch of `ids` and `windows`, both `[S, B]`, at once.
    pub(super) fn gather(&self, ids: &Tensor, windows: &Tensor, kind: Kind) -> Result<Tensor> {
        let [ink, table] =
            self.on_device.as_ref().expect("the bank is on the device").each_ref().map(Resident::get);
        let pixels = Tensor::f_arange((self.size * self.size) as i64, (Kind::Int64, ids.device()))?;
        let sources = table.f_take(&windows.f_unsqueeze(-1)?.f_add(&pixels)?)?;
        let drawings = ink.f_index_select(0, &ids.f_sub_scalar(self.first as i64)?.f_view([-1])?)?;
        let x = drawings.f_view_as(&sources)?.f_gather(-1, &sources, false)?;
        Ok(if kind == Kind::Uint8 {
            x
        } else {
            x.f_to_kind(Kind::Float)?.f_mul_scalar_(f64::from(PER_LEVEL))?.f_to_kind(kind)?
        })
    }
}

fn decode(set: &OmniglotSet, id: usize, size: usize, scratch: &mut Scratch, out: &mut [u8]) -> Result<()> {
    let Scratch { decoded, image, resizer, .. } = scratch;
    Decoding::default().open_file(&set.read(id)?)?.decode_whole(decoded)?;
    resizer.stretch(decoded, (size, size), Filter::Bicubic, image);
    out.iter_mut().zip(image.pixels()).for_each(|(to, &from)| *to = 255 - luma(from));
    Ok(())
}

/// A blank drawing has no margins, so it stays put.
fn margins_of(ink: &[u8], size: usize) -> [u8; 4] {
    let in_row = |y: usize| ink[y * size..][..size].iter().any(|&value| value > 0);
    let in_column = |x: usize| ink[x..].iter().step_by(size).any(|&value| value > 0);
    let forth = || 0..size;
    let back = || (0..size).rev();
    [
        forth().position(in_column),
        back().position(in_row),
        back().position(in_column),
        forth().position(in_row),
    ]
    .map(|margin| margin.unwrap_or(0) as u8)
}

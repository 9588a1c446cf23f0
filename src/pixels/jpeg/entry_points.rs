//! Places in the middle of a JPEG stream where decoding can begin, so that a crop need not pass over all
//! that comes before it.

// Only our own decoder finds and uses them.
#![cfg_attr(not(all(feature = "turbojpeg", target_arch = "x86_64")), allow(dead_code))]

/// With more, the way from a point to the crop would get hardly any shorter.
const MOST_IN_A_ROW: usize = 8;

/// All that has to be known to begin decoding at an MCU.
#[derive(Clone, Copy, Default)]
pub(super) struct EntryPoint {
    /// Counts from the start of the MCU's restart interval.
    pub bit: u32,
    /// The last DC coefficient of each component.
    pub predictions: [i16; 3],
}

/// Evenly spaced along each row of MCUs.
pub(crate) struct EntryPoints {
    /// The length and checksum of the file, which may be replaced between epochs.
    found_in: (usize, u32),
    /// In MCUs.
    spacing: usize,
    in_a_row: usize,
    points: Box<[EntryPoint]>,
}

fn identity(file: &[u8]) -> (usize, u32) {
    (file.len(), crc32fast::hash(file))
}

impl EntryPoints {
    /// The most memory that they take in an image of this height.
    pub(crate) fn most_bytes(height: usize, budget: usize) -> usize {
        let one_a_row = height.div_ceil(8) * size_of::<EntryPoint>();
        budget.clamp(one_a_row, MOST_IN_A_ROW * one_a_row)
    }

    /// Asks `point_at` for each point by its MCU, in order. They take at most `budget` bytes, or else
    /// there is one a row.
    #[inline(always)]
    pub(super) fn gather(
        file: &[u8],
        (across, down): (usize, usize),
        budget: usize,
        mut point_at: impl FnMut(usize) -> Option<EntryPoint>,
    ) -> Option<Self> {
        let affordable = budget / (down * size_of::<EntryPoint>());
        let spacing = across.div_ceil(affordable.clamp(1, MOST_IN_A_ROW));
        let in_a_row = across.div_ceil(spacing);
        let mut points = Vec::with_capacity(in_a_row * down);
        for row in 0..down {
            for column in (0..across).step_by(spacing) {
                points.push(point_at(row * across + column)?);
            }
        }
        Some(Self { found_in: identity(file), spacing, in_a_row, points: points.into() })
    }

    /// The memory that they take.
    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.points)
    }

    pub(super) fn belong_to(&self, file: &[u8]) -> bool {
        self.found_in == identity(file)
    }

    /// The last point of a row that is not past this column, and its own column.
    pub(super) fn before(&self, column: usize, row: usize) -> Option<(EntryPoint, usize)> {
        let number = column / self.spacing;
        Some((*self.points.get(row * self.in_a_row + number)?, number * self.spacing))
    }
}

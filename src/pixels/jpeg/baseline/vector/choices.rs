//! Shuffles for each choice among eight elements, for processors that have no instruction to compress or expand.

/// An index that looks up 0.
const NONE: u8 = 0x80;

/// The places of the chosen elements.
pub(super) static CHOSEN: [[u8; 8]; 256] = TABLES[0];

/// For each place, its number among the chosen ones.
pub(super) static RANKS: [[u8; 8]; 256] = TABLES[1];

const TABLES: [[[u8; 8]; 256]; 2] = {
    let mut chosen = [[0; 8]; 256];
    let mut ranks = [[NONE; 8]; 256];
    let mut choice = 0;
    while choice < 256 {
        let mut rest: usize = choice;
        let mut rank = 0;
        while rest != 0 {
            let place = rest.trailing_zeros() as usize;
            chosen[choice][rank] = place as u8;
            ranks[choice][place] = rank as u8;
            rest &= rest - 1;
            rank += 1;
        }
        choice += 1;
    }
    [chosen, ranks]
};

/// Which coefficients of a block's row are chosen, and how many of the rows above it are.
#[inline(always)]
pub(super) fn of_row(places: u64, row: usize) -> (usize, usize) {
    let above = places & ((1 << (8 * row)) - 1);
    (usize::from(places.to_le_bytes()[row]), above.count_ones() as usize)
}

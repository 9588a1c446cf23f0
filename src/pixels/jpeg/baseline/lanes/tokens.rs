//! Takes coefficients out of tokens.

use super::super::huffman::ZIGZAG;
use super::super::vector::Simd;
use super::chain::LONGEST_LINK;
use super::plain::Token;

/// Room for a link's tokens, and for one more vector.
pub(super) type Scratch = [u32; LONGEST_LINK + 16];

/// The bits of a token that tell its slot within its block.
const WITHIN_BLOCK: u32 = 63 << 16;

/// The tokens that begin a block.
#[inline(always)]
pub(super) fn dc_tokens<'a, S: Simd>(simd: S, tokens: &[Token], found: &'a mut Scratch) -> &'a [Token] {
    let vectors = tokens.chunks_exact(S::WIDTH);
    let rest = vectors.remainder();
    let mut count = 0;
    for tokens in vectors {
        let tokens = simd.load(tokens);
        let is_dc = simd.has_none(tokens, simd.splat(WITHIN_BLOCK));
        simd.store(simd.compress(is_dc, tokens), &mut found[count..]);
        count += simd.count(is_dc);
    }
    for &token in rest {
        found[count] = token;
        count += usize::from(token & WITHIN_BLOCK == 0);
    }
    &found[..count]
}

/// Leaves out the AC tokens of the first `dc_only` blocks of each MCU, apart from a few at the end. `renumbering` is as
/// in [`spread`].
#[inline(always)]
pub(super) fn used_tokens<'a, S: Simd>(
    simd: S,
    tokens: &[Token],
    renumbering: u16,
    (dc_only, mcu_blocks): (usize, usize),
    found: &'a mut Scratch,
) -> &'a [Token] {
    // Vectors cannot divide. But a block's number times this, in 16 bits, is how far through its MCU it is.
    let block_share = (1u32 << 16).div_ceil(mcu_blocks as u32);
    let vectors = tokens.chunks_exact(S::WIDTH);
    let rest = vectors.remainder();
    let mut count = 0;
    for tokens in vectors {
        let tokens = simd.load(tokens);
        let block =
            simd.shift_right(simd.add(tokens, simd.splat(u32::from(renumbering) << 16)), simd.splat(22));
        let share = simd.mul_16(block, simd.splat(block_share));
        let is_dc_only = simd.is_negative(simd.sub(share, simd.splat(dc_only as u32 * block_share)));
        let is_used = simd.has_none(tokens, simd.select(is_dc_only, simd.splat(WITHIN_BLOCK), simd.splat(0)));
        simd.store(simd.compress(is_used, tokens), &mut found[count..]);
        count += simd.count(is_used);
    }
    found[count..count + rest.len()].copy_from_slice(rest);
    &found[..count + rest.len()]
}

/// Writes each token's value to its place in a block of rows. Adding `renumbering`, which is whole blocks, takes its
/// slot to the right block of `coefficients`.
#[inline(always)]
pub(super) fn spread<S: Simd>(
    simd: S,
    tokens: &[Token],
    renumbering: u16,
    scratch: &mut Scratch,
    coefficients: &mut [i16; 1 << 16],
) {
    let groups = tokens.chunks_exact(2 * S::WIDTH);
    let rest = groups.remainder();
    for (group, places) in groups.clone().zip(scratch.chunks_exact_mut(S::WIDTH)) {
        // The slots of two vectors of tokens fit in one.
        let first = simd.shift_right(simd.load(group), simd.splat(16));
        let slots = simd.join_halves(simd.load(&group[S::WIDTH..]), first);
        let slots = simd.add_16(slots, simd.splat(bytemuck::cast([renumbering; 2])));
        simd.store(unzigzag(simd, slots), places);
    }
    for (group, places) in groups.zip(scratch.chunks_exact(S::WIDTH)) {
        let values: &[[i16; 2]] = bytemuck::cast_slice(group);
        let places: &[[u16; 2]] = bytemuck::cast_slice(places);
        for half in 0..2 {
            for n in 0..S::WIDTH {
                coefficients[usize::from(places[n][half])] = values[half * S::WIDTH + n][0];
            }
        }
    }
    for &token in rest {
        let slot = usize::from(((token >> 16) as u16).wrapping_add(renumbering));
        coefficients[slot / 64 * 64 + usize::from(ZIGZAG[slot % 64] % 64)] = token as i16;
    }
}

/// How far a coefficient moves from its slot to its place, as four look-ups of 16 bytes. Each look-up also answers
/// for the slots after its own, so it holds only the difference from the one before.
const MOVES: [[u8; 16]; 4] = {
    let mut moves = [[0; 16]; 4];
    let mut slot = 0;
    while slot < 64 {
        let own = ZIGZAG[slot].wrapping_sub(slot as u8);
        let before = if slot < 16 { 0 } else { ZIGZAG[slot - 16].wrapping_sub(slot as u8 - 16) };
        moves[slot / 16][slot % 16] = own.wrapping_sub(before);
        slot += 1;
    }
    moves
};

/// The place of each 16-bit slot.
#[inline(always)]
fn unzigzag<S: Simd>(simd: S, slots: S::Vector) -> S::Vector {
    // A negative index looks up 0. The upper bytes stay negative, so a coefficient stays in its block.
    let mut indices = simd.or(simd.and(slots, simd.splat(0x003F_003F)), simd.splat(0xFF00_FF00));
    let mut places = slots;
    for moves in MOVES {
        places = simd.add_8(places, simd.look_up_8(simd.repeat(moves), indices));
        indices = simd.add_8(indices, simd.repeat([-16i8 as u8; 16]));
    }
    places
}

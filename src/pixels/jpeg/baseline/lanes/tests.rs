//! The lanes by themselves. In a whole decode, the scalar decoder would hide that they had declined a sound stream.

use super::super::cursor::{Cursor, Stream, Strip};
use super::super::frame::Frame;
use super::super::huffman::{Block, Tables};
use super::super::scalar::ScalarCursor;
use super::super::scan::Scan;
use super::super::tests::{damage, eager_tuning, encode, picture};
use super::super::vector::{Simd, with_widest};
use super::kernel::{LANE_TOKENS, LANES};
use super::{LaneCursor, LaneMemory, Tuning};
use crate::Rng;
use crate::pixels::simd::for_each_instruction_set;
use crate::tests::fixtures::{jpeg, photo};

fn all_blocks(frame: &Frame, mut cursor: impl Cursor) -> Option<Vec<Block>> {
    let mut strip = Box::<Strip>::default();
    let mut blocks = Vec::new();
    for first in (0..frame.mcu_count()).step_by(7) {
        let mcus = (frame.mcu_count() - first).min(7);
        cursor.read(mcus, &mut strip)?;
        let read = &mut strip.blocks_mut()[..mcus * frame.mcu_blocks()];
        blocks.extend_from_slice(read);
        read.fill([0; 64]);
    }
    cursor.finish_at(frame.mcu_count())?;
    Some(blocks)
}

/// Asserts that the lanes and the scalar decoder give the same blocks, or both decline. If they take the stream, it
/// gives the number of symbols that the last round left to scalar code.
fn compare<S: Simd>(simd: S, bytes: &[u8], tuning: Tuning) -> Option<usize> {
    let (mut tables, mut scan, mut memory) = <(Tables, Scan, LaneMemory)>::default();
    let frame = Frame::parse(bytes, &mut tables)?;
    scan.load(simd, &bytes[frame.scan..])?;
    if frame.mcu_count() > 1 << 18 || scan.intervals() != frame.mcu_count().div_ceil(frame.interval()) {
        return None;
    }
    tables.prepare_look_ups();
    let stream = Stream { frame: &frame, tables: &tables, scan: &scan, dc_only: 0 };
    let scalar = all_blocks(&frame, ScalarCursor::new(stream, 0)?);
    let lanes = all_blocks(&frame, LaneCursor::new(simd, stream, tuning, 0..frame.mcu_count(), &mut memory)?);
    assert!(lanes == scalar, "{tuning:?}: lanes {}, scalar {}", lanes.is_some(), scalar.is_some());
    lanes.map(|_| memory.decoded.tokens.len() - LANES * LANE_TOKENS)
}

/// One outcome for each instruction set that has lanes.
fn compare_in_each_set(bytes: &[u8], tuning: Tuning) -> Vec<Option<usize>> {
    let mut outcomes = Vec::new();
    for_each_instruction_set(|_| outcomes.extend(with_widest!(|simd| Some(compare(simd, bytes, tuning)))));
    assert!(outcomes.is_sorted_by(|a, b| a == b), "the instruction sets took different ways: {outcomes:?}");
    outcomes
}

#[test]
fn lanes_take_every_sound_stream() {
    let mut rng = Rng::new(1);
    for case in 0..200 {
        let bytes = encode(&picture(16 + rng.below(200), 1 + rng.below(200), &mut rng), &mut rng);
        assert!(
            compare_in_each_set(&bytes, eager_tuning(&mut rng)).iter().all(Option::is_some),
            "case {case}"
        );
    }
}

#[test]
fn lanes_decline_just_the_damage_that_the_scalar_decoder_does() {
    let mut rng = Rng::new(2);
    let mut outcomes = Vec::new();
    for _ in 0..1000 {
        let mut bytes = encode(&picture(80, 64, &mut rng), &mut rng);
        damage(&mut bytes, &mut rng);
        outcomes.extend(compare_in_each_set(&bytes, eager_tuning(&mut rng)));
    }
    let taken = outcomes.iter().flatten().count();
    assert!(
        (outcomes.len() / 10..=outcomes.len() * 9 / 10).contains(&taken),
        "{taken} of {}",
        outcomes.len()
    );
}

#[test]
fn joins_that_fail_are_mended_in_scalar_code() {
    let bytes = jpeg(&photo(320, 320, 3), 0);
    let with_overlap = Tuning { fewest_mcus: 0, overlap_mcus: 12, most_bits: usize::MAX };
    let without = Tuning { overlap_mcus: 0, ..with_overlap };
    let joined = compare_in_each_set(&bytes, with_overlap);
    let failed = compare_in_each_set(&bytes, without);
    for (joined, failed) in joined.into_iter().zip(failed) {
        // Some twenty thousand symbols are in the stream, and a join that holds takes up to eight.
        assert!(joined.unwrap() < 2000 && failed.unwrap() > 2 * joined.unwrap(), "{joined:?} and {failed:?}");
    }
}

#[test]
fn a_flat_image_overflows_no_lane() {
    // Its blocks take about 5 bits, so a lane runs out of room before its piece ends, and its slots wrap around many times.
    let flat = image::RgbImage::from_pixel(4096, 2048, image::Rgb([9, 99, 199]));
    let tuning = Tuning { fewest_mcus: 0, overlap_mcus: 2, most_bits: usize::MAX };
    assert!(compare_in_each_set(&jpeg(&flat, 1), tuning).iter().all(Option::is_some));
}

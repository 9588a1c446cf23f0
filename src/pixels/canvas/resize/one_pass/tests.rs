use super::*;
use crate::Rng;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::pack::write_plainly;
use crate::pixels::canvas::resize::tests::{plainly, random_resampling};
use crate::pixels::simd::for_each_instruction_set;
use crate::pixels::{ChannelOrder, Filter, Layout};

const KINDS: [(Kind, usize); 4] = [(Kind::Uint8, 1), (Kind::Float, 4), (Kind::Half, 2), (Kind::BFloat16, 2)];

/// Half of the images are black and white, so that filters overshoot and levels must be clipped.
fn random_image(width: usize, height: usize, rng: &mut Rng) -> Canvas {
    let is_harsh = rng.chance(0.5);
    let mut image = Canvas::default();
    image.reshape(width, height).fill_with(|| {
        let bits = rng.bits() as u32;
        if is_harsh { (bits & 0x0101_0101) * 255 } else { bits }
    });
    image
}

/// A format, and the bytes of one of its values.
fn random_packing(rng: &mut Rng) -> (Packing, usize) {
    let (kind, value_len) = KINDS[rng.below(4)];
    let order = ChannelOrder::ALL[rng.below(6)].0;
    let [scale, bias] = [0.01, -2.0].map(|unit| [(); 3].map(|()| unit * rng.below(1000) as f32 / 777.0));
    (Packing { kind, layout: Layout::Chw, order, scale, bias }, value_len)
}

/// What `write` makes of `len` bytes that lie `offset` after the start of a cache line. It may touch no others.
fn written(len: usize, offset: usize, write: impl FnOnce(&mut [u8])) -> Vec<u8> {
    const STALE: u8 = 0xA5;
    let mut memory = vec![STALE; len + 256];
    let start = memory.as_ptr().align_offset(64) + 64 + offset;
    write(&mut memory[start..][..len]);
    assert!(memory[..start].iter().chain(&memory[start + len..]).all(|&byte| byte == STALE));
    memory[start..][..len].to_vec()
}

/// Compares the pass, to a batch and to a canvas and in each instruction set, with the plain steps.
fn check(image: &Canvas, how: &Resampling, offset: usize, resizer: &mut Resizer, rng: &mut Rng) {
    let flips = rng.chance(0.5);
    let (packing, value_len) = random_packing(rng);
    let mut plain = plainly(how, image);
    if flips {
        Motion::FlipHorizontally.render(&mut plain, &mut Canvas::default());
    }
    let len = 3 * plain.pixels().len() * value_len;
    let plain_bytes = written(len, 0, |out| write_plainly(&packing, packing.kind, plain.pixels(), out));
    // A JPEG's planes begin further left than what is needed.
    let needs = how.needs();
    let margin = rng.below(needs.x + 1);
    let area = Rect { x: needs.x - margin, width: needs.width + margin, ..needs };
    for_each_instruction_set(|set| {
        let Some(pass) = OnePass::new(how.clone(), flips) else {
            return assert_eq!(set, InstructionSet::Plain);
        };
        let mut rows = CanvasRows::new(Decoded::whole(image, 1), area);
        let bytes = written(len, offset, |out| pass.write(&mut rows, resizer, &packing, packing.kind, out));
        assert!(bytes == plain_bytes, "{set:?} {how:?} {packing:?}, flips: {flips}");
        let mut canvas = Canvas::default();
        pass.render(&mut rows, resizer, &mut canvas);
        let colours = |canvas: &Canvas| canvas.pixels().iter().map(|pixel| pixel << 8).collect::<Vec<_>>();
        assert!(colours(&canvas) == colours(&plain), "{set:?} {how:?}, flips: {flips}");
    });
}

#[test]
fn any_crop_in_any_format_equals_the_plain_steps() {
    let mut rng = Rng::new(7);
    let mut resizer = Resizer::default();
    let mut down_first = 0;
    for case in 0..1200 {
        let (widest, tallest) = [(4, 4), (40, 40), (150, 30), (700, 8), (20, 300)][rng.below(5)];
        let image = random_image(1 + rng.below(widest), 1 + rng.below(tallest), &mut rng);
        let how = random_resampling(&image, case, &mut rng);
        down_first += usize::from(how.goes_down_first());
        check(&image, &how, 4 * rng.below(16), &mut resizer, &mut rng);
    }
    assert!((100..1100).contains(&down_first), "{down_first}");
}

#[test]
fn every_spread_of_taps_over_a_window_equals_the_plain_steps() {
    let mut rng = Rng::new(8);
    let mut resizer = Resizer::default();
    for width in 1..200 {
        for filter in [Filter::Bilinear, Filter::Bicubic, Filter::Nearest] {
            let image = random_image(width, 3, &mut rng);
            let how = Resampling::whole((width, 3), (35, 1 + rng.below(3)), filter);
            check(&image, &how, 0, &mut resizer, &mut rng);
        }
    }
}

#[test]
fn images_that_are_large_enough_to_stream_equal_the_plain_steps() {
    let mut rng = Rng::new(9);
    let mut resizer = Resizer::default();
    for case in 0..12 {
        let (width, height) = [(60, 50), (60, 300)][case % 2];
        let image = random_image(width, height, &mut rng);
        let how = Resampling::whole((width, height), (224, 224), Filter::Bilinear);
        check(&image, &how, if case < 10 { 0 } else { 32 }, &mut resizer, &mut rng);
    }
}

#[test]
fn packing_alone_equals_the_plain_loops() {
    let mut rng = Rng::new(10);
    for case in 0..200 {
        let image = random_image(16, if case < 8 { 3000 } else { 1 + rng.below(9) }, &mut rng);
        let (packing, value_len) = random_packing(&mut rng);
        let len = 3 * image.pixels().len() * value_len;
        let plain = written(len, 0, |out| write_plainly(&packing, packing.kind, image.pixels(), out));
        for_each_instruction_set(|set| {
            let mut is_taken = false;
            let bytes = written(len, 0, |out| is_taken = pack(&packing, packing.kind, image.pixels(), out));
            assert_eq!(is_taken, set != InstructionSet::Plain);
            assert!(!is_taken || bytes == plain, "{set:?} {packing:?}");
        });
    }
}

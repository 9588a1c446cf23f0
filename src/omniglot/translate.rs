//! Translation of any images, on any device, with no loop over them and no read back to the host.

use tch::{Kind, Tensor};

use crate::device;
use crate::error::{Result, require};
use crate::random::Rng;

/// The leading axes, the height and the width.
fn axes(images: &Tensor) -> Result<(Vec<i64>, i64, i64)> {
    let size = images.size();
    let valid = size.len() >= 2 && size[size.len() - 2..].iter().all(|&side| side > 0);
    require!(valid, "images have the shape [.., H, W] with H and W above 0, not {size:?}");
    Ok((size[..size.len() - 2].to_vec(), size[size.len() - 2], size[size.len() - 1]))
}

/// How far each image of `[.., H, W]` can move with none of its ink leaving the frame, where ink is
/// any value other than `background`.
///
/// The result is `[.., 2, 2]`, i64: `[[least tx, most tx], [least ty, most ty]]`, ends included.
/// It is all 0 for a blank image.
pub fn translation_range(images: &Tensor, background: f64) -> Result<Tensor> {
    axes(images)?;
    let ink = images.f_ne(background)?;
    let range = |across: i64| -> Result<Tensor> {
        let inked = ink.f_any_dim(across, false)?.f_to_kind(Kind::Uint8)?;
        // `argmax` gives the first of equal values, which is 0 where there is no ink.
        Ok(Tensor::f_stack(
            &[inked.f_argmax(-1, false)?.f_neg()?, inked.f_flip([-1])?.f_argmax(-1, false)?],
            -1,
        )?)
    };
    Ok(Tensor::f_stack(&[range(-2)?, range(-1)?], -2)?)
}

/// Moves each image of `[.., H, W]` by its own `(tx, ty)` in `offsets`, which is `[.., 2]`, i64.
///
/// `out[y][x] = in[y - ty][x - tx]`, and `background` where that lies outside the image.
pub fn translate_by(images: &Tensor, offsets: &Tensor, background: f64) -> Result<Tensor> {
    let (leading, height, width) = axes(images)?;
    let expected = [&leading[..], &[2]].concat();
    require!(
        offsets.size() == expected && offsets.f_kind()? == Kind::Int64,
        "the offsets must be Int64 of shape {expected:?}, not {:?} of shape {:?}",
        offsets.f_kind()?,
        offsets.size()
    );
    let offsets = device::send(offsets, images.device())?;
    let mut moved = images.shallow_clone();
    for (which, axis, len) in [(0, -1, width), (1, -2, height)] {
        let places = Tensor::f_arange(len, (Kind::Int64, images.device()))?;
        let wanted = places.f_sub(&offsets.f_narrow(-1, which, 1)?)?.f_unsqueeze(-3 - axis)?;
        let inside = wanted.f_clamp(0, len - 1)?;
        moved = moved
            .f_gather(axis, &inside.f_expand_as(images)?, false)?
            .f_masked_fill(&inside.f_ne_tensor(&wanted)?, background)?;
    }
    Ok(moved)
}

/// Moves each image of `[.., H, W]` by its own offset, uniform over its [`translation_range`].
/// Every plane counts as an image, so channels would move apart.
///
/// The same generator gives the same result on every device.
///
/// ```
/// use tch_feed::tch::{Kind, Tensor};
///
/// let dot = Tensor::from_slice(&[0f32, 0., 0., 0., 1., 0., 0., 0., 0.]).view([1, 3, 3]);
/// let moved = tch_feed::omniglot::translate(&dot, 0.0, &mut tch_feed::Rng::new(1))?;
/// assert_eq!(moved.sum(Kind::Float).double_value(&[]), 1.0);
/// # anyhow::Ok(())
/// ```
pub fn translate(images: &Tensor, background: f64, rng: &mut Rng) -> Result<Tensor> {
    const BITS: i64 = 31;
    let range = translation_range(images, background)?;
    let least = range.f_select(-1, 0)?;
    let most = range.f_select(-1, 1)?;
    // Whole numbers, because floats could round differently from one device to another.
    let draws: Vec<i64> = (0..least.numel()).map(|_| (rng.bits() >> (64 - BITS)) as i64).collect();
    let draws = device::send(&Tensor::f_from_slice(&draws)?.f_view_as(&least)?, images.device())?;
    let steps =
        most.f_sub(&least)?.f_add_scalar(1)?.f_mul(&draws)?.f_bitwise_right_shift_tensor_scalar(BITS)?;
    translate_by(images, &least.f_add(&steps)?, background)
}

//! Sums of floats that do not depend on their order, and so not on batches or ranks.
//!
//! An f32 is a whole number times a power of two. The whole numbers are summed, in one bin for each power.

use tch::{Kind, Tensor};

use crate::error::Result;

pub(super) const BINS: usize = 256;
const FRACTION_BITS: i64 = 23;

/// From `[n, k]` f32 to the `[k, BINS]` i64 that hold the sum of each column's magnitudes.
pub(super) fn bins(values: &Tensor) -> Result<Tensor> {
    let bits = values.f_abs()?.f_view_dtype(Kind::Int)?.f_to_kind(Kind::Int64)?.f_tr()?;
    // Numbers too small for a leading 1 have the power of the next bin.
    let exponents = bits.f_bitwise_right_shift_tensor_scalar(FRACTION_BITS)?.f_clamp(1, BINS as i64 - 1)?;
    let wholes = bits.f_sub(&exponents.f_sub_scalar(1)?.f_mul_scalar(1 << FRACTION_BITS)?)?;
    let empty = Tensor::f_zeros([bits.size2()?.0, BINS as i64], (Kind::Int64, values.device()))?;
    Ok(empty.f_scatter_add(1, &exponents, &wholes)?)
}

/// It is NaN if any value was infinite or NaN.
pub(super) fn total(bins: &[u64]) -> f64 {
    const BIAS: i32 = 127 + FRACTION_BITS as i32;
    if bins[BINS - 1] > 0 {
        return f64::NAN;
    }
    (0..).zip(bins).map(|(exponent, &sum)| sum as f64 * 2f64.powi(exponent - BIAS)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_at_any_scale() {
        let sum = |values: &[f32]| {
            let bins = bins(&Tensor::from_slice(values).view([-1, 1])).unwrap();
            total(bytemuck::cast_slice(&Vec::<i64>::try_from(bins.view([-1])).unwrap()))
        };
        for scale in [1e-42, 1e-9, 1.0, 1e37] {
            let values = [0.0, 1.0, -2.5, 0.3, 7.0].map(|value: f32| value * scale);
            assert_eq!(sum(&values), values.iter().map(|value| f64::from(value.abs())).sum::<f64>());
        }
        assert!(sum(&[1.0, f32::NAN]).is_nan() && sum(&[f32::NEG_INFINITY]).is_nan());
    }
}

//! Runs of rows, each filled up to one width.

use tch::{Device, Kind, Tensor};

use crate::error::Result;

/// A sequence slot padded to its longest sample, from [`SlotBatch::padded`](super::SlotBatch::padded).
///
/// See the [example of the module](crate::provider).
#[derive(Debug)]
#[non_exhaustive]
pub struct Padded {
    /// `[n, L]` for indices and `[n, L, dim]` for the rest. Nested slots are `[n, parts, L, ..]`.
    pub data: Tensor,
    /// `[n]` or `[n, parts]`, i64.
    pub lengths: Tensor,
    /// `[n, L]` or `[n, parts, L]`, bool: true at real steps and false at padding.
    pub mask: Tensor,
}

/// The runs of `rows` that begin at `starts`, each padded to `width`.
pub(super) fn pad(
    rows: &Tensor,
    starts: &Tensor,
    lengths: Tensor,
    width: usize,
    fill: f64,
) -> Result<Padded> {
    let way = if rows.device() == Device::Cpu { by_copying } else { by_gathering };
    let (data, mask) = way(rows, starts, &lengths, width, fill)?;
    Ok(Padded { data, lengths, mask })
}

fn row_of(fill: f64, rows: &Tensor) -> Result<Tensor> {
    let mut shape = rows.size();
    shape[0] = 1;
    Ok(Tensor::f_full(shape, fill, (rows.f_kind()?, rows.device()))?)
}

fn by_gathering(
    rows: &Tensor,
    starts: &Tensor,
    lengths: &Tensor,
    width: usize,
    fill: f64,
) -> Result<(Tensor, Tensor)> {
    let steps = Tensor::f_arange(width as i64, (Kind::Int64, rows.device()))?;
    let mask = steps.f_lt_tensor(&lengths.f_unsqueeze(-1)?)?;
    let index =
        starts.f_unsqueeze(-1)?.f_add(&steps)?.f_masked_fill(&mask.f_logical_not()?, rows.size()[0])?;
    let rows = Tensor::f_cat(&[rows, &row_of(fill, rows)?], 0)?;
    Ok((rows.f_index(&[Some(index)])?, mask))
}

/// On the CPU, libtorch gathers one number at a time, and wakes a team of threads for it.
fn by_copying(
    rows: &Tensor,
    starts: &Tensor,
    lengths: &Tensor,
    width: usize,
    fill: f64,
) -> Result<(Tensor, Tensor)> {
    let numbers = |tensor: &Tensor| Vec::<i64>::try_from(tensor.f_flatten(0, -1)?);
    let steps = bytes_of(rows)?;
    let filler = bytes_of(&row_of(fill, rows)?)?;
    let step = filler.len();
    let filler = filler.repeat(width);
    let mut data = Vec::with_capacity(starts.numel() * filler.len());
    let mut mask = Vec::with_capacity(starts.numel() * width);
    for (start, length) in numbers(starts)?.into_iter().zip(numbers(lengths)?) {
        let [start, length] = [start as usize, length as usize];
        data.extend(&steps[start * step..][..length * step]);
        data.extend(&filler[length * step..]);
        mask.resize(mask.len() + length, 1);
        mask.resize(mask.len() + width - length, 0);
    }
    let places = [&starts.size()[..], &[width as i64]].concat();
    let shape = [&places[..], &rows.size()[1..]].concat();
    Ok((
        Tensor::f_from_data_size(&data, &shape, rows.f_kind()?)?,
        Tensor::f_from_data_size(&mask, &places, Kind::Bool)?,
    ))
}

fn bytes_of(tensor: &Tensor) -> Result<Vec<u8>> {
    let mut bytes = vec![0; tensor.numel() * tensor.f_kind()?.elt_size_in_bytes()];
    tensor.f_copy_data_u8(&mut bytes, tensor.numel())?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_equals_gathering() {
        let [starts, lengths] =
            [[0, 3, 3, 4], [3, 0, 1, 2]].map(|numbers: [i64; 4]| Tensor::from_slice(&numbers).view([2, 2]));
        let numbers = Tensor::arange(12, tch::kind::INT64_CPU);
        for rows in [numbers.shallow_clone(), numbers.view([6, 2]).to_kind(Kind::Half)] {
            let [copied, gathered] =
                [by_copying, by_gathering].map(|way| way(&rows, &starts, &lengths, 3, -1.0).unwrap());
            assert!(copied == gathered && copied.0.kind() == rows.kind());
        }
    }
}

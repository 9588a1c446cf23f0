//! Batches joined into one .npz file.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, Loader};

use crate::arguments::Dump;
use crate::npz::{self, Array};
use crate::readers::Any;

/// What a zip file can hold without its 64-bit extension.
const LARGEST: usize = (1 << 32) - (1 << 20);

pub fn save(loader: &Any, flags: &Dump, out: &Path) -> Result<()> {
    let tensors = match loader {
        Any::Images(loader) => {
            collect(loader, flags, |b| Ok(vec![("images", b.images), ("labels", b.labels), ("ids", b.ids)]))?
        }
        #[cfg(feature = "slides")]
        Any::Slides(loader) => {
            let parts = |b: tch_feed::slides::PatchBatch| {
                Ok(vec![
                    ("images", b.images),
                    ("coords", b.coords),
                    ("ids", b.ids),
                    ("slides", b.slides),
                    ("labels", b.labels),
                ])
            };
            let mut tensors = collect(loader, flags, parts)?;
            let is_none = |labels: &Tensor| labels.kind() == Kind::Int64 && labels.max().int64_value(&[]) < 0;
            tensors.pop_if(|labels| labels.pieces.iter().all(is_none));
            tensors
        }
        Any::Episodes(loader) => collect(loader, flags, |b| {
            let support = [
                ("support", b.support),
                ("support_labels", b.support_labels),
                ("support_ids", b.support_ids),
            ];
            Ok(support
                .into_iter()
                .chain([("query", b.query), ("query_labels", b.query_labels), ("query_ids", b.query_ids)])
                .collect())
        })?,
        Any::Omniglot(loader) => collect(loader, flags, |b| {
            Ok(vec![("x", b.x), ("y", b.y), ("target", b.target), ("ids", b.ids)])
        })?,
        Any::Libsvm(loader) => {
            let mut entries = None;
            collect(loader, flags, |batch| {
                let features = &batch["features"];
                let before = entries;
                entries = Some(before.unwrap_or(0) + features.columns()?.size1()?);
                Ok(vec![
                    (
                        "features.offsets",
                        features.offsets()?.f_slice(0, i64::from(before.is_some()), None, 1)?
                            + before.unwrap_or(0),
                    ),
                    ("features.columns", features.columns()?.shallow_clone()),
                    ("features.values", features.values()?.shallow_clone()),
                    ("labels", batch["labels"].data()?.f_view([-1])?),
                    ("qid", batch["qid"].data()?.shallow_clone()),
                    ("ids", batch.ids.shallow_clone()),
                ])
            })?
        }
    };
    let axis = usize::from(matches!(loader, Any::Omniglot(_)));
    Ok(tch_feed::write_atomically(out, |partial| npz::write(partial, &tensors, axis))?)
}

fn collect<B>(
    loader: &Loader<B>,
    flags: &Dump,
    mut parts: impl FnMut(B) -> Result<Vec<(&'static str, Tensor)>>,
) -> Result<Vec<Array>> {
    let most_batches = flags.batches.map_or(usize::MAX, |count| count as usize);
    let mut arrays = Vec::new();
    let mut total = 0;
    for (done, batch) in loader.epoch(flags.epoch).take(most_batches).enumerate() {
        let mut bytes = 0;
        for (position, (name, tensor)) in parts(batch?)?.into_iter().enumerate() {
            // NumPy has no bfloat16, and f32 holds each of its values.
            let tensor =
                if tensor.kind() == Kind::BFloat16 { tensor.f_to_kind(Kind::Float)? } else { tensor };
            bytes += tensor.numel() * tensor.kind().elt_size_in_bytes();
            if position == arrays.len() {
                arrays.push(Array { name, pieces: Vec::new() });
            }
            arrays[position].pieces.push(tensor.f_to_device(Device::Cpu)?);
        }
        // Where the steps are known, all but the last are as large as this one.
        let full_batches = loader.steps().map_or(0, |steps| most_batches.min(steps - 1));
        let least = total + bytes.saturating_mul(full_batches.saturating_sub(done).max(1));
        let fitting = done + (LARGEST - total) / bytes.max(1);
        let cure = if fitting > 0 {
            format!("give --batches {fitting} or fewer")
        } else {
            "lower --batch-size".into()
        };
        ensure!(least <= LARGEST, "the dump would be over the limit of 4 GiB; {cure}");
        total += bytes;
    }
    ensure!(!arrays.is_empty(), "there is no batch to dump");
    Ok(arrays)
}

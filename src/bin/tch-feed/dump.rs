//! Batches joined into one .npz file.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, Loader};

use crate::arguments::Dump;
use crate::readers::Any;

/// What the .npz writer's 32-bit zip format can hold.
const LARGEST: usize = (1 << 32) - (1 << 20);

pub fn save(loader: &Any, flags: &Dump, out: &Path) -> Result<()> {
    let tensors = match loader {
        Any::Images(loader) => {
            join(loader, flags, 0, |b| Ok(vec![("images", b.images), ("labels", b.labels), ("ids", b.ids)]))?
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
            let mut tensors = join(loader, flags, 0, parts)?;
            tensors.pop_if(|(_, labels)| labels.kind() == Kind::Int64 && labels.max().int64_value(&[]) < 0);
            tensors
        }
        Any::Episodes(loader) => join(loader, flags, 0, |b| {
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
        Any::Omniglot(loader) => join(loader, flags, 1, |b| {
            Ok(vec![("x", b.x), ("y", b.y), ("target", b.target), ("ids", b.ids)])
        })?,
        Any::Libsvm(loader) => {
            let mut entries = None;
            join(loader, flags, 0, |batch| {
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
    Ok(tch_feed::write_atomically(out, |partial| Ok(Tensor::write_npz(&tensors, partial)?))?)
}

type Arrays = Vec<(&'static str, Tensor)>;

fn join<B>(
    loader: &Loader<B>,
    flags: &Dump,
    axis: i64,
    mut parts: impl FnMut(B) -> Result<Arrays>,
) -> Result<Arrays> {
    let mut columns = Vec::<(&str, Vec<Tensor>)>::new();
    let mut bytes = 0;
    for (done, batch) in
        loader.epoch(flags.epoch).take(flags.batches.map_or(usize::MAX, |count| count as usize)).enumerate()
    {
        for (i, (name, tensor)) in parts(batch?)?.into_iter().enumerate() {
            // NumPy has no bfloat16, and f32 holds each of its values.
            let tensor =
                if tensor.kind() == Kind::BFloat16 { tensor.f_to_kind(Kind::Float)? } else { tensor };
            bytes += tensor.numel() * tensor.kind().elt_size_in_bytes();
            ensure!(
                bytes <= LARGEST,
                "the dump would be over the limit of 4 GiB; give --batches {done} or fewer"
            );
            columns.resize_with(columns.len().max(i + 1), || (name, Vec::new()));
            columns[i].1.push(tensor.f_to_device(Device::Cpu)?);
        }
    }
    ensure!(!columns.is_empty(), "there is no batch to dump");
    columns.into_iter().map(|(name, tensors)| Ok((name, Tensor::f_cat(&tensors, axis)?))).collect()
}

//! A provider's batch, and its conversions to what torch's layers take. None reads the device.

use std::collections::BTreeMap;
use std::ops;

use tch::{Kind, Tensor};

use super::buffer::{Content, Spec};
use super::lists::List;
use super::padding::{Padded, pad};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::{BatchSize, NamedTensors};

/// The field `[2, n]` of each packed sample's first place, and its number in its row.
pub(super) const PACKING: &str = "packing";

/// A batch of slots, on the loader's device. Index it by a slot's name or position.
///
/// See the [example of the module](crate::provider).
#[derive(Debug)]
#[non_exhaustive]
pub struct ProviderBatch {
    /// The slots, in the order declared.
    pub slots: Vec<SlotBatch>,
    /// `[n]`, i64: the file's position times 2^40, plus the sample's position in its file.
    pub ids: Tensor,
    /// The number of samples.
    pub samples: usize,
    /// The sum of their costs.
    pub cost: usize,
}

impl ProviderBatch {
    pub(super) fn new(specs: &[Spec], mut tensors: NamedTensors, size: BatchSize) -> Self {
        let packing = size.packed.map(|shape| (tensors.take(PACKING), shape));
        let mut slots = Vec::new();
        for (slot, spec) in specs.iter().enumerate() {
            let lists = List::of(spec).map(|list| (list, tensors.take(&list.field_name(slot)))).collect();
            slots.push(SlotBatch {
                spec: spec.clone(),
                lists,
                longest: size.longest[slot],
                packing: shared(&packing),
            });
        }
        Self { slots, ids: tensors.take("ids"), samples: size.samples, cost: size.cost }
    }

    /// The same batch with each of its slots' tensors passed through `change`.
    pub(crate) fn map_slots(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let mut slots = Vec::new();
        for slot in &self.slots {
            let mut lists = BTreeMap::new();
            for (&list, tensor) in &slot.lists {
                lists.insert(list, change(tensor)?);
            }
            slots.push(SlotBatch {
                spec: slot.spec.clone(),
                lists,
                longest: slot.longest,
                packing: shared(&slot.packing),
            });
        }
        Ok(Self { slots, ids: self.ids.shallow_clone(), ..*self })
    }

    /// Whether its samples were [packed](super::ProviderReader::pack) into rows.
    pub fn is_packed(&self) -> bool {
        self.slots.iter().any(|slot| slot.packing.is_some())
    }

    /// The slot of that name, if there is one.
    pub fn get(&self, name: &str) -> Option<&SlotBatch> {
        self.slots.iter().find(|slot| slot.name() == name)
    }

    /// A slot as `[n]` class numbers, where -1 is class 0 if there are just two. A float that is no
    /// class becomes one that no model has.
    pub(crate) fn classes(&self, name: &str, two: bool) -> Result<Tensor> {
        let slot = self
            .get(name)
            .ok_or_else(|| Error::settings(format!("the provider has no slot named {name:?}")))?;
        let Spec { content, dim, depth, .. } = slot.spec;
        let fits = depth == 0
            && (matches!(content, Content::Index | Content::Integer)
                || (content == Content::Dense && dim == 1));
        require!(fits, "labels must be an Index, an Integer or a Dense(1), but the slot is {}", slot.spec);
        let labels = slot.data()?.f_view([-1])?;
        let labels = if two { labels.f_masked_fill(&labels.f_eq(-1)?, 0)? } else { labels };
        let whole = labels.f_clamp_min(0)?.f_to_kind(Kind::Int64)?;
        Ok(whole.f_masked_fill(&whole.f_ne_tensor(&labels)?, i64::MAX)?)
    }
}

impl ops::Index<&str> for ProviderBatch {
    type Output = SlotBatch;

    /// Panics if there is no such slot.
    fn index(&self, name: &str) -> &SlotBatch {
        self.get(name).unwrap_or_else(|| panic!("the provider has no slot named {name:?}"))
    }
}

impl ops::Index<usize> for ProviderBatch {
    type Output = SlotBatch;

    fn index(&self, position: usize) -> &SlotBatch {
        &self.slots[position]
    }
}

/// One slot of all `n` samples, concatenated over their `T` time steps without padding.
///
/// A method fails if the slot's type has no such tensor.
///
/// See the [example of the module](crate::provider).
#[derive(Debug)]
pub struct SlotBatch {
    spec: Spec,
    lists: BTreeMap<List, Tensor>,
    longest: [usize; 2],
    packing: Option<Packing>,
}

/// The tensor of [`PACKING`], and the number and length of the rows.
type Packing = (Tensor, [usize; 2]);

fn shared(packing: &Option<Packing>) -> Option<Packing> {
    packing.as_ref().map(|(tensor, shape)| (tensor.shallow_clone(), *shape))
}

/// A sequence slot with its samples side by side in rows, from [`SlotBatch::packed`].
///
/// ```no_run
/// use tch_feed::provider::{Index, Seq, Table};
///
/// let table = Table::new(["corpus"]).slot("input_ids", Seq(Index(50_000)));
/// for batch in table.train()?.pack(2048).loader().batch_size(8).build()?.epoch(0) {
///     let rows = batch?["input_ids"].packed(0.0)?;
///     println!("{:?} {:?}", rows.data.size(), rows.segments.size());
/// }
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Packed {
    /// `[rows, L]` for indices and `[rows, L, dim]` for the rest.
    pub data: Tensor,
    /// `[rows, L]`, i64: each step's position in its own sample, and 0 at padding.
    pub positions: Tensor,
    /// `[rows, L]`, i64: the number of each step's sample in its row, from 1, and 0 at padding.
    pub segments: Tensor,
}

/// The arguments of `embedding_bag` with one bag for each sample, from [`SlotBatch::bag`].
///
/// ```no_run
/// # let batch: tch_feed::provider::ProviderBatch = todo!();
/// # let embeddings: tch_feed::tch::Tensor = todo!();
/// use tch_feed::tch::Tensor;
///
/// let bag = batch["words"].bag()?;
/// let (sums, ..) = Tensor::embedding_bag(&embeddings, &bag.indices, &bag.offsets, false, 0, false, bag.weights, false);
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Bag {
    /// Every index or column, i64.
    pub indices: Tensor,
    /// `[n]`, i64: where each bag begins, so `include_last_offset` is false.
    pub offsets: Tensor,
    /// The `per_sample_weights` of a slot that has values.
    pub weights: Option<Tensor>,
}

fn lengths(starts: &Tensor) -> Result<Tensor> {
    Ok(starts.f_slice(0, 1, None, 1)?.f_sub(&starts.f_slice(0, 0, -1, 1)?)?)
}

impl SlotBatch {
    /// The slot's name, or its position if it was given none.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The slot's dimension.
    pub fn dim(&self) -> usize {
        self.spec.dim
    }

    /// Whether it is a [`Seq`](super::Seq).
    pub fn is_sequence(&self) -> bool {
        self.spec.depth > 0
    }

    /// Its tensors under the names of their methods, such as `data` and `starts`.
    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        let all = [
            ("data", self.data()),
            ("offsets", self.offsets()),
            ("columns", self.columns()),
            ("values", self.values()),
            ("starts", self.starts()),
            ("sub_starts", self.sub_starts()),
        ];
        all.into_iter().filter_map(|(name, tensor)| Some((name, tensor.ok()?)))
    }

    /// Those that are known to lie below the dimension.
    fn indices(&self, name: &str) -> Result<Tensor> {
        self.list(List::Indices, self.spec.content != Content::Integer, name).map(Tensor::shallow_clone)
    }

    /// One row for each step.
    pub(crate) fn steps(&self) -> Result<Tensor> {
        if self.spec.is_sparse() { self.to_dense() } else { self.data().map(Tensor::shallow_clone) }
    }

    fn list(&self, list: List, allowed: bool, name: &str) -> Result<&Tensor> {
        let found = self.lists.get(&list).filter(|_| allowed);
        found.ok_or_else(|| Error::settings(format!("the slot {} has no {name}", self.spec)))
    }

    /// `[T, dim]` floats of a dense slot, or `[T]` i64 of an index or integer slot.
    pub fn data(&self) -> Result<&Tensor> {
        let list = if self.spec.content == Content::Dense { List::Values } else { List::Indices };
        self.list(list, !self.spec.is_sparse(), "plain data; use its offsets and columns, or to_dense")
    }

    /// `[T + 1]`, i64: where each step of a sparse slot begins among its columns, as in CSR.
    pub fn offsets(&self) -> Result<&Tensor> {
        self.list(List::Offsets, true, "offsets")
    }

    /// The i64 columns of a sparse slot, in the order given.
    pub fn columns(&self) -> Result<&Tensor> {
        self.list(List::Indices, self.spec.is_sparse(), "columns")
    }

    /// The value at each of the [`columns`](Self::columns), for a slot that has values.
    pub fn values(&self) -> Result<&Tensor> {
        self.list(List::Values, self.spec.is_sparse(), "sparse values")
    }

    /// `[n + 1]`, i64: the step at which each sample of a sequence begins.
    pub fn starts(&self) -> Result<&Tensor> {
        self.list(List::Starts, true, "starts, as it is no sequence")
    }

    /// `[parts + 1]`, i64: the step at which each inner sequence of a nested slot begins.
    pub fn sub_starts(&self) -> Result<&Tensor> {
        self.list(List::SubStarts, true, "sub-starts, as it is not nested")
    }

    /// A sequence slot, padded with `fill`. Sparse steps become dense.
    pub fn padded(&self, fill: f64) -> Result<Padded> {
        let starts = self.starts()?;
        let [parts, steps] = self.longest;
        let rows = self.steps()?;
        let firsts = |starts: &Tensor| starts.f_slice(0, 0, -1, 1);
        let Some(part_starts) = self.lists.get(&List::PartStarts) else {
            return pad(&rows, &firsts(starts)?, lengths(starts)?, steps, fill);
        };
        let by_sample = |of_parts: &Tensor| {
            pad(of_parts, &firsts(part_starts)?, lengths(part_starts)?, parts, 0.0).map(|p| p.data)
        };
        let sub_starts = self.sub_starts()?;
        pad(&rows, &by_sample(&firsts(sub_starts)?)?, by_sample(&lengths(sub_starts)?)?, steps, fill)
    }

    /// A sequence slot in the rows that [`pack`](super::ProviderReader::pack) has planned, with `fill` in the room that is
    /// left. A sample begins at the same place in all slots. Sparse steps become dense.
    pub fn packed(&self, fill: f64) -> Result<Packed> {
        let starts = self.starts()?;
        let unplanned = || Error::settings(message!("the batch is not packed; {}", Setting::Pack.set()));
        let (packing, [rows, length]) = self.packing.as_ref().ok_or_else(unplanned)?;
        let steps = self.steps()?;
        let count = steps.size()[0];
        let samples = Tensor::f_repeat_interleave(&lengths(starts)?, count)?;
        let of_steps = |of_samples: &Tensor| of_samples.f_index_select(0, &samples);
        let positions = Tensor::f_arange(count, (Kind::Int64, steps.device()))?.f_sub(&of_steps(starts)?)?;
        let places = of_steps(&packing.f_select(0, 0)?)?.f_add(&positions)?;
        let lay_out = |values: &Tensor, fill: f64| -> Result<Tensor> {
            let mut shape = values.size();
            shape[0] = (rows * length) as i64;
            let mut all = Tensor::f_full(shape, fill, (values.f_kind()?, values.device()))?;
            Ok(all
                .f_index_put_(&[Some(&places)], values, false)?
                .f_unflatten(0, [*rows as i64, *length as i64])?)
        };
        Ok(Packed {
            data: lay_out(&steps, fill)?,
            positions: lay_out(&positions, 0.0)?,
            segments: lay_out(&of_steps(&packing.f_select(0, 1)?)?, 0.0)?,
        })
    }

    /// An index or sparse slot as the arguments of `embedding_bag`.
    pub fn bag(&self) -> Result<Bag> {
        let indices = self.indices("indices to look up")?;
        let borders = match (self.offsets(), self.starts()) {
            (Ok(offsets), Ok(starts)) => offsets.f_index_select(0, starts)?,
            (Ok(borders), _) | (_, Ok(borders)) => borders.shallow_clone(),
            _ => Tensor::f_arange(indices.numel() as i64 + 1, (Kind::Int64, indices.device()))?,
        };
        Ok(Bag {
            indices,
            offsets: borders.f_slice(0, 0, -1, 1)?,
            weights: self.values().ok().map(Tensor::shallow_clone),
        })
    }

    /// The rows, columns and values of the entries that are set, and the number of rows.
    fn entries(&self) -> Result<([Tensor; 3], i64)> {
        let columns = self.indices("sparse form")?;
        let count = columns.numel() as i64;
        let device = columns.device();
        let (rows, steps) = match self.offsets() {
            Ok(offsets) => {
                (Tensor::f_repeat_interleave(&lengths(offsets)?, count)?, offsets.numel() as i64 - 1)
            }
            Err(_) => (Tensor::f_arange(count, (Kind::Int64, device))?, count),
        };
        let values = self.values().map_or_else(
            |_| Tensor::f_ones([count], (Kind::Float, device)),
            |values| Ok(values.shallow_clone()),
        )?;
        Ok(([rows, columns, values], steps))
    }

    /// An index or sparse slot as a `[T, dim]` sparse COO tensor, not coalesced.
    pub fn to_sparse(&self) -> Result<Tensor> {
        let ([rows, columns, values], steps) = self.entries()?;
        let indices = Tensor::f_stack(&[rows, columns], 0)?;
        let options = (values.f_kind()?, values.device());
        Ok(Tensor::f_internal_sparse_coo_tensor_unsafe(
            &indices,
            &values,
            [steps, self.dim() as i64],
            options,
            false,
        )?)
    }

    /// Any slot as `[T, dim]` floats. Indices become one-hot rows.
    pub fn to_dense(&self) -> Result<Tensor> {
        if self.spec.content == Content::Dense {
            return self.data().map(Tensor::shallow_clone);
        }
        let ([rows, columns, values], steps) = self.entries()?;
        let mut dense = Tensor::f_zeros([steps, self.dim() as i64], (values.f_kind()?, values.device()))?;
        Ok(dense.f_index_put_(&[Some(rows), Some(columns)], &values, false)?)
    }
}

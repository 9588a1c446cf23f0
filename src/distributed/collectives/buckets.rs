//! A `VarStore`'s tensors, sent in a few flat buckets.

use std::collections::HashSet;

use tch::Tensor;
use tch::nn::VarStore;

use super::back_ends::Collectives;
use super::collective::{Collective, Reduce};
use super::shim;
use crate::error::{ErrorKind, Result, require};
use crate::kinds;
use crate::order::Digest;

/// One is packed while the one before is on its way.
const BUCKET_BYTES: usize = 16 << 20;

/// The store's tensors that pass, sorted by name and each once, with a hash of what they are.
fn sorted(store: &VarStore, passes: impl Fn(&Tensor) -> bool) -> Result<(Vec<Tensor>, Digest)> {
    let mut named: Vec<_> =
        store.variables().into_iter().filter(|(_, tensor)| tensor.numel() > 0 && passes(tensor)).collect();
    named.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut seen = HashSet::new();
    named.retain(|(_, tensor)| seen.insert((tensor.data_ptr(), tensor.numel())));
    let mut digest = Digest::default();
    for (name, tensor) in &named {
        digest = describe(tensor, digest.bytes(name.as_bytes()))?;
    }
    Ok((named.into_iter().map(|(_, tensor)| tensor).collect(), digest))
}

pub(crate) fn describe(tensor: &Tensor, digest: Digest) -> Result<Digest> {
    let digest =
        digest.bytes(kinds::name(tensor.f_kind()?).as_bytes()).number(tensor.device().is_cuda().into());
    Ok(digest.bytes(bytemuck::cast_slice(&tensor.size())))
}

/// Groups of one type and device.
fn buckets(tensors: &[Tensor]) -> Vec<Vec<&Tensor>> {
    let mut buckets = Vec::<(Vec<&Tensor>, usize)>::new();
    for tensor in tensors {
        let bytes = tensor.numel() * tensor.kind().elt_size_in_bytes();
        let is_alike = |first: &Tensor| first.kind() == tensor.kind() && first.device() == tensor.device();
        match buckets.iter_mut().rfind(|(members, _)| is_alike(members[0])) {
            Some((members, total)) if *total + bytes <= BUCKET_BYTES => {
                members.push(tensor);
                *total += bytes;
            }
            _ => buckets.push((vec![tensor], bytes)),
        }
    }
    buckets.into_iter().map(|(members, _)| members).collect()
}

/// Sends what `pack` makes of each bucket, and then hands `unpack` each tensor with its part of the result.
fn send(
    collectives: &mut Collectives,
    tensors: &[Tensor],
    operation: Collective,
    pack: impl Fn(&[&Tensor]) -> Result<Tensor>,
    unpack: impl Fn(&Tensor, &Tensor) -> Result<()>,
) -> Result<()> {
    let buckets = buckets(tensors);
    let mut flats = Vec::new();
    for bucket in &buckets {
        let flat = pack(bucket)?;
        collectives.start(&flat, operation)?;
        flats.push(flat);
    }
    collectives.finish()?;
    for (bucket, flat) in buckets.iter().zip(flats) {
        let lengths: Vec<i64> = bucket.iter().map(|tensor| tensor.numel() as i64).collect();
        for (tensor, part) in bucket.iter().zip(flat.f_split_with_sizes(lengths, 0)?) {
            unpack(tensor, &part.f_view_as(tensor)?)?;
        }
    }
    Ok(())
}

fn joined(tensors: impl Iterator<Item = Result<Tensor>>) -> Result<Tensor> {
    let flat = tensors.map(|tensor| Ok(tensor?.f_reshape([-1])?)).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::f_cat(&flat, 0)?)
}

pub(crate) fn broadcast_variables(collectives: &mut Collectives, store: &VarStore) -> Result<()> {
    let (tensors, digest) = sorted(store, |_| true)?;
    collectives.agree_on("broadcast_variables", digest, false)?;
    broadcast(collectives, &tensors)
}

fn broadcast(collectives: &mut Collectives, tensors: &[Tensor]) -> Result<()> {
    let pack = |bucket: &[&Tensor]| joined(bucket.iter().map(|tensor| Ok(tensor.shallow_clone())));
    send(collectives, tensors, Collective::Broadcast { from: 0 }, pack, |own, first| {
        Ok(own.shallow_clone().f_copy_(first)?)
    })
}

pub(crate) fn average_gradients(collectives: &mut Collectives, store: &VarStore) -> Result<()> {
    let (mut parameters, digest) = sorted(store, Tensor::requires_grad)?;
    // Frozen parameters are among these, and do not drift apart as batch norm's statistics do.
    let trainable: HashSet<_> = store.trainable_variables().iter().map(Tensor::data_ptr).collect();
    let (buffers, of_buffers) =
        sorted(store, |tensor| !tensor.requires_grad() && !trainable.contains(&tensor.data_ptr()))?;
    let digest = digest.number(of_buffers.value());
    let mut are_used = Vec::new();
    for parameter in &parameters {
        let gradient = parameter.f_grad()?;
        require!(!gradient.defined() || !gradient.is_sparse(), "sparse gradients cannot be averaged");
        are_used.push(i64::from(gradient.defined()));
    }
    if collectives.agree_on("average_gradients", digest, are_used.contains(&0))? {
        // One that no rank used keeps no gradient, so that the optimizer passes it over as in one process.
        let mut are_used_anywhere = collectives.greatest(&are_used)?.into_iter();
        parameters.retain(|_| are_used_anywhere.next() == Some(1));
    }
    if !buffers.is_empty() {
        broadcast(collectives, &buffers)?;
    }
    let share = 1.0 / collectives.member().world as f64;
    let gradient_or_zeros = |parameter: &&Tensor| {
        let gradient = parameter.f_grad()?;
        Ok(if gradient.defined() { gradient } else { parameter.f_zeros_like()? })
    };
    // Dividing first keeps a sum in half precision from overflowing.
    let pack = |bucket: &[&Tensor]| Ok(joined(bucket.iter().map(gradient_or_zeros))?.f_mul_scalar_(share)?);
    send(collectives, &parameters, Collective::AllReduce(Reduce::Sum), pack, |parameter, mean| {
        // An optimizer's `zero_grad` fails on a gradient that counts as a view.
        let mean = mean.f_detach()?;
        // SAFETY: both tensors are alive.
        unsafe { shim::tch_feed_set_gradient(parameter.as_ptr().cast(), mean.as_ptr().cast()) }
            .check(ErrorKind::Device)
    })
}

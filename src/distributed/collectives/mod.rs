//! Tensors between ranks: Gloo for the CPU, and NCCL for CUDA.

mod back_ends;
mod buckets;
mod gloo;
mod nccl;
mod operation;
mod shim;
mod watch;

pub(super) use back_ends::Collectives;
pub(super) use buckets::{average_gradients, broadcast_variables, describe};
pub(super) use operation::Collective;
pub use operation::Reduce;
pub(super) use watch::post_failure;

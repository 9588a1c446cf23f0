//! Tensors between ranks: Gloo for the CPU, and NCCL for CUDA.

mod back_ends;
mod buckets;
mod collective;
mod gloo;
mod nccl;
mod shim;
mod watchdog;

pub(super) use back_ends::Collectives;
pub(super) use buckets::{average_gradients, broadcast_variables, describe};
pub(super) use collective::Collective;
pub use collective::Reduce;
pub(super) use watchdog::post_failure;

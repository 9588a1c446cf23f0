//! Random changes to an image, after its geometry and before its normalisation.

mod affine;
mod change;
mod check;
mod constructors;
mod draw;
mod timm;
mod torchvision;
mod transform;

pub use affine::Affine;
pub(crate) use draw::Changes;
pub use transform::Augment;
pub(crate) use transform::listed;

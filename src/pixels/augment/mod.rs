//! Random changes to an image, after its geometry and before its normalisation.

mod affine;
mod change;
mod check;
mod constructors;
mod draw;
mod operation;
mod timm;
mod torchvision;

pub use affine::Affine;
pub(crate) use draw::Changes;
pub use operation::Augment;
pub(crate) use operation::listed;

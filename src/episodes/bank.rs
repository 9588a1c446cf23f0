//! A whole image set, decoded once.

use tch::{Kind, Tensor};

use super::classes::Unreadable;
use crate::cure::{Message, Setting, message};
use crate::device::Resident;
use crate::error::{Error, Result};
use crate::loader::Settings;
use crate::memory;
use crate::parallel;
use crate::pixels::canvas::Pixel;
use crate::random::Rng;
use crate::render::pipeline::Pipeline;
use crate::storage::Requests;

/// The images as bytes on the device.
pub(super) struct ImageBank {
    images: Resident,
    pub unreadable: Unreadable,
}

fn too_large() -> Message {
    message!("use {} in place of {}, or a smaller size", Setting::CacheBytes, Setting::OnDevice)
}

fn check_room(pipeline: &Pipeline, bytes_each: usize) -> Result<()> {
    let images = pipeline.set().len();
    memory::check_room(&format!("keeping all {images} images"), images.saturating_mul(bytes_each))
        .map_err(|e| e.hint(too_large()))
}

/// On the CPU the pipeline's own cache is the bank, and workers convert straight out of it.
pub(super) fn warm(pipeline: &Pipeline, settings: &Settings) -> Result<()> {
    let (width, height) = pipeline.recipe.geometry.size();
    check_room(pipeline, width * height * size_of::<Pixel>())?;
    let read = |id| pipeline.render(id, Rng::new(0).into(), &Requests::default(), &mut |_, _| {}).map(drop);
    let outcomes = parallel::map_waiting(settings.workers.count(), 0..pipeline.set().len(), read);
    Unreadable::of(0, outcomes, settings).map(drop)
}

impl ImageBank {
    pub(super) fn load(pipeline: &Pipeline, settings: &Settings) -> Result<Self> {
        let field = pipeline.field("image", &[]);
        let shape = field.batch_shape(pipeline.set().len());
        check_room(pipeline, field.item_bytes())?;
        // So that a device without room says so before the set is decoded.
        drop(
            Tensor::f_empty(&shape, (Kind::Uint8, settings.device))
                .map_err(|e| Error::from(e).hint(too_large()))?,
        );
        let host = Tensor::f_zeros(shape, (Kind::Uint8, tch::Device::Cpu))?;
        // SAFETY: the tensor is contiguous, zeroed and ours alone, and outlives the slice's last use.
        let bytes = unsafe { std::slice::from_raw_parts_mut(host.data_ptr().cast::<u8>(), host.numel()) };
        let rows = bytes.chunks_mut(field.item_bytes()).enumerate();
        let read = |(id, out)| pipeline.write(id, Rng::new(0).into(), &Requests::default(), out);
        let outcomes = parallel::map_waiting(settings.workers.count(), rows, read);
        Ok(Self {
            unreadable: Unreadable::of(0, outcomes, settings)?,
            images: Resident::upload(&host, settings.device)?,
        })
    }

    /// A copy of the images at `ids`, which has any shape.
    pub(super) fn gather(&self, ids: &Tensor) -> Result<Tensor> {
        Ok(self.images.get().f_index_select(0, &ids.f_view([-1])?)?.f_unflatten(0, ids.size())?)
    }
}

/// Turns each way of `[B, N, images, ..]` by its `[B, N]` right angles. `axes` are those of the height and width.
pub(super) fn turn_ways(images: &Tensor, turns: &Tensor, axes: [i64; 2]) -> Result<Tensor> {
    let (episodes, ways) = turns.size2()?;
    let turns = turns.f_view([episodes, ways, 1, 1, 1, 1])?;
    let mut turned = images.shallow_clone();
    for count in 1..4 {
        turned = turned.f_where_self(&turns.f_ne(count)?, &images.f_rot90(count, axes)?)?;
    }
    Ok(turned.f_contiguous()?)
}

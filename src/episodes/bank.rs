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
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::views::Outgoing;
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

/// The images as pixels in memory, which workers convert straight into a batch on the CPU.
pub(super) struct HostBank {
    images: Vec<Vec<Pixel>>,
    unreadable: Unreadable,
}

impl HostBank {
    pub(super) fn load(pipeline: &Pipeline, settings: &Settings) -> Result<Self> {
        let (width, height) = pipeline.recipe.geometry.size();
        check_room(pipeline, width * height * size_of::<Pixel>())?;
        let mut images = vec![Vec::new(); pipeline.set().len()];
        let read = |(id, pixels): (usize, &mut Vec<Pixel>)| {
            let mut keep = |_, image: Outgoing| *pixels = image.into_pixels();
            pipeline.render(id, Rng::new(0).into(), &Requests::default(), &mut keep).map(drop)
        };
        let outcomes = parallel::map_waiting(settings.workers.count(), images.iter_mut().enumerate(), read);
        Ok(Self { unreadable: Unreadable::of(0, outcomes, settings)?, images })
    }

    /// Writes an image, turned anticlockwise by so many right angles.
    pub(super) fn write(
        &self,
        pipeline: &Pipeline,
        id: usize,
        quarter_turns: usize,
        out: &mut [u8],
    ) -> Result<()> {
        self.unreadable.check(id)?;
        let size = pipeline.recipe.geometry.size();
        let Some(turn) = Motion::quarter_turns(quarter_turns, size) else {
            pipeline.packer.write(Outgoing::Finished(&self.images[id]), out);
            return Ok(());
        };
        Scratch::with(|Scratch { image, spare, .. }| {
            image.reshape(size.0, size.1).copy_from_slice(&self.images[id]);
            turn.render(image, spare);
            pipeline.packer.write(Outgoing::Finished(image.pixels()), out);
        });
        Ok(())
    }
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

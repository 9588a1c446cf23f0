//! The border between pixels and tensors.

use std::array;

use tch::{Device, Kind, Tensor};

use crate::device::Resident;
use crate::error::{Error, Result, require};
use crate::pixels::canvas::Canvas;
use crate::pixels::{Layout, Packing, Picture, pack};

/// A format on its way to one device: the worker's half and the device's half.
pub(crate) struct Packer {
    pub packing: Packing,
    /// The scale and bias, when the conversion is left to `finish`.
    on_device: Option<[Resident; 2]>,
}

impl Packer {
    pub(crate) fn new(packing: Packing, fused: bool, device: Device) -> Result<Self> {
        let shape: &[i64] = if packing.layout == Layout::Chw { &[-1, 1, 1] } else { &[-1] };
        let upload = |values: [f32; 3]| {
            Resident::upload(&Tensor::f_from_slice(&values[..packing.channels()])?.f_view(shape)?, device)
        };
        let on_host = fused || packing.kind == Kind::Uint8;
        let on_device = if on_host { None } else { Some([upload(packing.scale)?, upload(packing.bias)?]) };
        Ok(Self { packing, on_device })
    }

    /// The type that workers write.
    pub(crate) fn host_kind(&self) -> Kind {
        if self.on_device.is_some() { Kind::Uint8 } else { self.packing.kind }
    }

    /// The shape of one image as workers write it.
    pub(crate) fn host_shape(&self, (width, height): (usize, usize)) -> [usize; 3] {
        let channels = self.packing.channels();
        if self.packing.layout == Layout::Chw { [channels, height, width] } else { [height, width, channels] }
    }

    pub(crate) fn write(&self, image: &Canvas, out: &mut [u8]) {
        pack::write(&self.packing, self.host_kind(), image.pixels(), out);
    }

    pub(crate) fn finish(&self, images: &Tensor) -> Result<Tensor> {
        let mut images = images.shallow_clone();
        if let Some([scale, bias]) = &self.on_device {
            // Multiplying by floats converts the bytes in the same pass.
            images = images.f_mul(&scale.get())?.f_add_(&bias.get())?.f_to_kind(self.packing.kind)?;
        }
        Ok(if self.packing.layout == Layout::ChannelsLast { images.f_movedim([-1], [-3])? } else { images })
    }
}

impl Packing {
    /// The pictures in a finished tensor of any leading axes, with normalisation undone.
    pub(crate) fn pictures(&self, images: &Tensor) -> Result<Vec<Picture>> {
        let images =
            if self.layout == Layout::Hwc { images.shallow_clone() } else { images.f_movedim([-3], [-1])? };
        let &[.., height, width, channels] = &images.size()[..] else {
            return Err(Error::settings("these are not images"));
        };
        let [height, width, channels] = [height, width, channels].map(|size| size as usize);
        require!(
            channels == self.channels() && width * height > 0,
            "the images no longer have the reader's format"
        );
        let raw = images.f_kind()? == Kind::Uint8;
        let values =
            Vec::<f32>::try_from(images.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_flatten(0, -1)?)?;
        let picture = |image: &[f32]| {
            Picture::from_fn(width, height, |x, y| {
                array::from_fn(|colour| {
                    let c = self.order.sources().iter().position(|&source| source == colour).unwrap_or(0);
                    let value = image[(y * width + x) * channels + c];
                    (if raw { value } else { (value - self.bias[c]) / self.scale[c] }).round() as u8
                })
            })
        };
        Ok(values.chunks_exact(height * width * channels).map(picture).collect())
    }
}

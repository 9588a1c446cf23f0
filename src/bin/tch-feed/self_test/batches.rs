//! The tensors of one small epoch, for each kind of batch.

use std::path::Path;

use anyhow::Result;
use tch_feed::dataset::{DatasetReader, Tensors};
use tch_feed::episodes::EpisodeReader;
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::omniglot::{OmniglotReader, OmniglotSet};
use tch_feed::pixels::{Layout, PixelFormat};
use tch_feed::provider::Libsvm;
use tch_feed::tch::{Kind, Tensor, kind};
use tch_feed::{Device, LoaderBuilder, eval};

use super::data::CLASSES;

type Make = fn(&Path, Device) -> Result<Vec<Tensor>>;

pub const KINDS: &[(&str, Make)] = &[
    ("images", images),
    ("mixing", mixing),
    #[cfg(feature = "slides")]
    ("slides", slides),
    ("episodes", episodes),
    ("omniglot", omniglot),
    ("provider", provider),
    ("dataset", dataset),
    ("validation", validation),
];

fn epoch<B: 'static>(
    builder: LoaderBuilder<B>,
    device: Device,
    tensors: fn(B) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let loader = builder.batch_size(4).device(device).build()?;
    let mut all = Vec::new();
    for batch in loader.epoch(0) {
        all.extend(tensors(batch?)?);
    }
    Ok(all)
}

fn images(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let reader = ImageReader::train(ImageSet::folder(data.join("photos"))?, 32);
    let mut all = Vec::new();
    for kind in [Kind::Uint8, Kind::Float, Kind::Half, Kind::BFloat16] {
        for layout in [Layout::Chw, Layout::ChannelsLast] {
            let builder = reader.clone().format(PixelFormat::new().kind(kind).layout(layout)).loader();
            all.extend(epoch(builder, device, |batch| Ok(vec![batch.images, batch.labels, batch.ids]))?);
        }
    }
    Ok(all)
}

fn mixing(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let reader = ImageReader::train(ImageSet::folder(data.join("photos"))?, 32);
    let builder = reader.loader().map(|batch, rng| Ok(batch.cutmix(1.0, rng)?.mixup(1.0, rng)?));
    epoch(builder, device, |batch| Ok(vec![batch.images, batch.labels]))
}

#[cfg(feature = "slides")]
fn slides(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    use tch_feed::slides::{Patch, PatchSet, SlideReader};
    let set = PatchSet::new([data.join("slide.tif")], (0..10).map(|i| Patch::new(0, 9 * i, 5 * i)))?;
    epoch(SlideReader::eval(set, 32).loader(), device, |batch| Ok(vec![batch.images, batch.coords]))
}

fn episodes(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let reader =
        EpisodeReader::train(ImageSet::folder(data.join("photos"))?, 16).ways(CLASSES).shots(2).queries(2);
    let builder = reader.episodes(8).shuffle_queries(true).on_device(true).loader();
    epoch(builder, device, |batch| Ok(vec![batch.support, batch.query, batch.query_labels]))
}

fn omniglot(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let reader = OmniglotReader::train(OmniglotSet::folder(data.join("drawings"))?, 12).shots(1).steps(2);
    epoch(reader.loader(), device, |batch| Ok(vec![batch.x, batch.y, batch.target]))
}

fn provider(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let builder = Libsvm::new([data.join("rows")]).train()?.loader();
    epoch(builder, device, |batch| Ok(vec![batch["features"].to_dense()?, batch.ids]))
}

fn dataset(_: &Path, device: Device) -> Result<Vec<Tensor>> {
    let rows = Tensor::f_arange(60, kind::FLOAT_CPU)?.f_view([10, 6])?;
    epoch(DatasetReader::train(Tensors::new([("x", &rows)])?).loader(), device, |batch| Ok(batch.tensors))
}

fn validation(data: &Path, device: Device) -> Result<Vec<Tensor>> {
    let reader = ImageReader::eval(ImageSet::folder(data.join("photos"))?, 32)
        .format(PixelFormat::new().kind(Kind::Uint8));
    let loader = reader.loader().batch_size(4).device(device).build()?;
    // The logits are the three colours of one pixel.
    let model = |images: &Tensor| Ok(images.f_select(2, 5)?.f_select(2, 5)?.f_div_scalar(64.0)?);
    let report = eval::classify(&loader, model)?;
    Ok(vec![Tensor::f_from_slice(&[report.top1(), report.top_k(2), report.loss()])?])
}

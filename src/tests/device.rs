//! The device's `finish` beside the workers' fused path: on the CPU always, and on CUDA if there is one.

use tch::{Cuda, Device, Kind, Tensor};

use super::fixtures::*;
use crate::dataset::{DatasetReader, Tensors};
use crate::episodes::EpisodeReader;
use crate::eval::Validation;
use crate::images::ImageReader;
use crate::omniglot::{OmniglotReader, OmniglotSet, translate};
use crate::pixels::{ChannelOrder, Layout, PixelFormat};
use crate::provider::{Index, ProviderReader, Seq, Sparse};
use crate::{LoaderBuilder, OnError, Rng};

const CUDA: Device = Device::Cuda(0);

/// Integers must be equal, and floats within a unit or two in their last place.
fn compare<B: 'static>(
    device: Device,
    builder: impl Fn() -> LoaderBuilder<B>,
    tensors: fn(B) -> Vec<Tensor>,
) {
    let all = |builder: LoaderBuilder<B>| {
        epoch(&builder.batch_size(5).on_error(OnError::Skip).build().unwrap(), 1)
            .into_iter()
            .flat_map(tensors)
            .collect::<Vec<_>>()
    };
    let (fused, finished) = (all(builder()), all(builder().unfused().device(device)));
    assert!(!fused.is_empty() && fused.len() == finished.len());
    for (fused, finished) in fused.iter().zip(&finished) {
        let tolerance = match fused.kind() {
            Kind::Float if device == CUDA => 1e-6,
            Kind::Half if device == CUDA => 2e-3,
            Kind::BFloat16 if device == CUDA => 2e-2,
            _ => 0.0,
        };
        assert_eq!((finished.device(), finished.kind()), (device, fused.kind()));
        let strides = |tensor: &Tensor| {
            tensor.size().into_iter().zip(tensor.stride()).filter(|axis| axis.0 > 1).collect::<Vec<_>>()
        };
        assert!(strides(finished) == strides(fused) && gap(finished, fused) <= tolerance);
    }
}

fn every_reader_equals_the_fused_path(device: Device) {
    let (photos, drawings) = (Folder::photos(3, 5), Folder::omniglot());
    photos.write("c1/03.jpg", "broken");
    for kind in [Kind::Float, Kind::Half, Kind::BFloat16, Kind::Uint8] {
        for (layout, order) in [
            (Layout::Chw, ChannelOrder::Gbr),
            (Layout::ChannelsLast, ChannelOrder::Rgb),
            (Layout::Hwc, ChannelOrder::Grey),
        ] {
            let format = PixelFormat::new().kind(kind).layout(layout).channel_order(order);
            for reader in [ImageReader::train, ImageReader::eval] {
                compare(
                    device,
                    || reader(photos.set(), 19).format(format).loader(),
                    |b| vec![b.images, b.labels, b.ids],
                );
            }
            for on_device in [false, true] {
                let reader = EpisodeReader::train(photos.set(), 9)
                    .ways(2)
                    .shots(1)
                    .queries(2)
                    .episodes(7)
                    .shuffle_queries(true);
                compare(
                    device,
                    || reader.clone().on_device(on_device).format(format).loader(),
                    |b| vec![b.support, b.query, b.query_labels],
                );
            }
        }
    }
    let reader = OmniglotReader::train(OmniglotSet::folder(drawings.root()).unwrap(), 17).steps(3);
    for reader in [reader.for_eval(), reader] {
        compare(device, || reader.clone().loader(), |b| vec![b.x, b.y, b.target]);
    }
    #[cfg(feature = "slides")]
    {
        use crate::slides::{Patch, PatchSet, SlideReader};
        let set = PatchSet::new(
            [photos.write("a.svs", pyramid::Pyramid::default().bytes())],
            (0..9).map(|i| Patch::new(0, 50 * i, 7)),
        )
        .unwrap();
        compare(device, || SlideReader::eval(set.clone(), 30).loader(), |b| vec![b.images, b.coords]);
    }
    let sample = |i: usize| Ok((vec![vec![i; i % 3]; i % 4], vec![(i, 0.5); i % 2]));
    let provider = || {
        ProviderReader::train(["any"], (Seq(Seq(Index(12))), Sparse(12)), move |_| Ok((0..12).map(sample)))
            .loader()
    };
    compare(device, provider, |b| {
        let (padded, sparse) = (b[0].padded(-1.0).unwrap(), b[1].to_sparse().unwrap().to_dense(None, false));
        vec![padded.data, padded.mask, b[0].bag().unwrap().offsets, b[1].to_dense().unwrap(), sparse]
    });
}

#[test]
fn finish_on_the_cpu_equals_the_fused_path() {
    every_reader_equals_the_fused_path(Device::Cpu);
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_batches_equal_the_cpus() {
    every_reader_equals_the_fused_path(CUDA);
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_translation_mixing_and_metrics_equal_the_cpus() {
    let images = Tensor::rand([50, 9, 9], tch::kind::FLOAT_CPU).gt(0.97).to_kind(Kind::Float);
    let moved = |device| translate(&images.to_device(device), 0.0, &mut Rng::new(1)).unwrap();
    assert_eq!(gap(&moved(CUDA), &moved(Device::Cpu)), 0.0);

    let photos = Folder::photos(3, 5);
    let mixed = || {
        ImageReader::train(photos.set(), 8)
            .loader()
            .map(|batch, rng| Ok(batch.cutmix(1.0, rng)?.mixup(1.0, rng)?))
    };
    compare(CUDA, mixed, |b| vec![b.images, b.labels]);
    let [on_cpu, on_cuda] = [Device::Cpu, CUDA].map(|device| {
        let loader = ImageReader::eval(photos.set(), 8)
            .format(raw())
            .loader()
            .batch_size(4)
            .device(device)
            .build()
            .unwrap();
        Validation::new()
            .classify(&loader, |images| Ok(images.select(2, 3).select(2, 3).to_kind(Kind::Float) / 64))
            .unwrap()
    });
    assert_eq!((on_cuda.confusion(), on_cuda.top_k(2)), (on_cpu.confusion(), on_cpu.top_k(2)));
    assert!((on_cuda.loss() - on_cpu.loss()).abs() < 1e-5);
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_batches_stay_intact_under_a_busy_consumer() {
    let rows = Tensor::arange(512, tch::kind::FLOAT_CPU).view([-1, 1]).repeat([1, 1 << 16]);
    let loader = DatasetReader::train(Tensors::new([("x", &rows)]).unwrap())
        .loader()
        .batch_size(8)
        .prefetch(8)
        .device(CUDA)
        .build()
        .unwrap();
    let (matrix, mut held, mut errors) =
        (Tensor::ones([4096, 4096], (Kind::Float, CUDA)), Vec::new(), Vec::new());
    let error = |batch: &crate::dataset::DatasetBatch| (&batch["x"] - batch.ids.view([-1, 1])).abs().max();
    for (step, batch) in loader.endless().take(300).map(Result::unwrap).enumerate() {
        // The batch is read behind a long queue, and mostly dropped before that read has run.
        drop(matrix.matmul(&matrix));
        errors.push(error(&batch));
        held.extend((step % 10 == 0).then_some(batch));
    }
    drop(loader);
    Cuda::synchronize(0);
    errors.extend(held.iter().map(error));
    assert_eq!(Tensor::stack(&errors, 0).max().double_value(&[]), 0.0);
}

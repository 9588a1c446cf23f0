//! Every reader's `finish` beside the workers' fused path: on the CPU, and on each CUDA device.

use tch::{Device, Kind, Tensor};

use super::fixtures::cuda::{on_each_device, waiting_at_most};
use super::fixtures::*;
use crate::dataset::{DatasetReader, Tensors};
use crate::episodes::EpisodeReader;
use crate::images::{ImageReader, Masks, Mix};
use crate::omniglot::{OmniglotReader, OmniglotSet};
use crate::pixels::{ChannelOrder, Layout, Picture, PixelFormat, Views};
use crate::provider::{Index, Libsvm, ProviderReader, Seq, Sparse};
use crate::set::ImageSet;
use crate::{LoaderBuilder, OnError};

/// Integers must be equal, and floats within a unit or two in their last place.
fn compare<B: 'static>(
    device: Device,
    builder: impl Fn() -> LoaderBuilder<B>,
    tensors: fn(B) -> Vec<Tensor>,
) {
    let all = |builder: LoaderBuilder<B>| {
        let loader = builder.batch_size(5).on_error(OnError::Skip).overlap_epochs(false).build().unwrap();
        // The one wait is the loader's, when it goes idle.
        waiting_at_most(1, || loader.epoch(1).flat_map(|batch| tensors(batch.unwrap())).collect::<Vec<_>>())
    };
    let fused = all(builder());
    let finished = all(builder().unfused().device(device));
    assert!(!fused.is_empty() && fused.len() == finished.len());
    for (fused, finished) in fused.iter().zip(&finished) {
        let tolerance = match fused.kind() {
            Kind::Float if device.is_cuda() => 1e-6,
            Kind::Half if device.is_cuda() => 2e-3,
            Kind::BFloat16 if device.is_cuda() => 2e-2,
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
    let photos = Folder::photos(3, 5);
    let drawings = Folder::omniglot();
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
            let views = ImageReader::train(photos.set(), 9).views(Views::dino(9, 3, 5)).format(format);
            compare(device, || views.clone().loader(), |b| b.views.into_iter().chain([b.images]).collect());
            for on_device in [false, true] {
                let reader = EpisodeReader::train(photos.set(), 9)
                    .ways(2)
                    .shots(1)
                    .queries(2)
                    .episodes(7)
                    .rotations(on_device && kind != Kind::Float)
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
        use crate::slides::{Annotations, Patch, PatchSet, SlideReader};
        let set = PatchSet::new(
            [photos.write("a.svs", pyramid::Pyramid::default().bytes())],
            (0..9).map(|i| Patch::new(0, 50 * i, 7)),
        )
        .unwrap();
        compare(device, || SlideReader::eval(set.clone(), 30).loader(), |b| vec![b.images, b.coords]);
        compare(device, || SlideReader::eval(set.clone(), 30).views(Views::simclr(9)).loader(), |b| b.views);
        let triangle = r#"{"type": "Polygon", "coordinates": [[[0, 0], [300, 0], [0, 99]]]}"#;
        let drawn = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&drawn, triangle).unwrap();
        let masked =
            set.with_masks(&[Annotations::load(&drawn).unwrap()], &["glass", "unclassified"]).unwrap();
        let concentric = || SlideReader::eval(masked.clone(), 30).concentric([1.0, 3.0]).loader();
        compare(device, concentric, |b| b.views.into_iter().chain(b.masks).collect());
    }
    let sample = |i: usize| Ok((vec![vec![i; i % 3]; i % 4], vec![(i, 0.5); i % 2]));
    let provider = || {
        ProviderReader::train(["any"], (Seq(Seq(Index(12))), Sparse(12)), move |_| Ok((0..12).map(sample)))
            .loader()
    };
    compare(device, provider, |b| {
        let padded = b[0].padded(-1.0).unwrap();
        let sparse = b[1].to_sparse().unwrap().to_dense(None, false);
        vec![padded.data, padded.mask, b[0].bag().unwrap().offsets, b[1].to_dense().unwrap(), sparse]
    });
    let rows = photos.write("rows", "1 1:1 3:2\n-1 2:5\nbroken\n1 3:1\n".repeat(6));
    let libsvm = || Libsvm::new([&rows]).dim(3).train().unwrap().kind(Kind::Half).loader();
    compare(device, libsvm, |b| vec![b["features"].to_dense().unwrap(), b.ids]);
    let table = Tensors::new([("x", &Tensor::arange(34, tch::kind::FLOAT_CPU).view([17, 2]))]).unwrap();
    compare(device, || DatasetReader::train(table.clone()).loader(), |b| b.tensors);
    let mixed = || {
        ImageReader::train(photos.set(), 8).loader().map(|b, rng| Ok(b.cutmix(1.0, rng)?.mixup(1.0, rng)?))
    };
    compare(device, mixed, |b| vec![b.images, b.labels]);
    let mix = Mix::new().mixup(0.8).cutmix(1.0).label_smoothing(0.1);
    let lists = photos.set().with_multi_labels((0..15).map(|id| 0..id % 3)).unwrap();
    for set in [photos.set(), lists] {
        let mixed = || ImageReader::train(set.clone(), 8).loader().map(move |b, rng| Ok(b.mix(mix, rng)?));
        compare(device, mixed, |b| vec![b.images, b.labels]);
    }

    let grey =
        ImageSet::from_pixels([0; 12], |id| Ok(Picture::from_fn(9, 7, |x, y| [(id + x * y) as u8; 3])))
            .unwrap();
    let boxes = (0..12).map(|id| vec![([1.0, 2.0, 6.0, 5.0], 4); id / 10]);
    let set = grey.clone().with_masks(Masks::from_set(grey)).unwrap().with_boxes(boxes).unwrap();
    compare(
        device,
        || ImageReader::eval(set.clone(), 8).loader(),
        |b| {
            let boxes = b.boxes.unwrap();
            vec![b.masks.unwrap(), boxes.values, boxes.labels, boxes.offsets]
        },
    );
}

#[test]
fn finish_on_the_cpu_equals_the_fused_path() {
    every_reader_equals_the_fused_path(Device::Cpu);
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_batches_equal_the_cpus() {
    on_each_device(every_reader_equals_the_fused_path);
}

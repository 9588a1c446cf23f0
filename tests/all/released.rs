//! Batches and positions that a release gave, which every later one has to give too.
//!
//! `fixtures/batches-da20ac6.txt` holds hashes that this file made when built against that release. Only that of CutMix
//! is newer, since that release paired an image with its own repeat.

use std::collections::BTreeMap;

use tch_feed::dataset::DatasetReader;
use tch_feed::episodes::{EpisodeBatch, EpisodeReader};
use tch_feed::images::{ImageBatch, ImageReader};
use tch_feed::omniglot::{OmniglotReader, OmniglotSet, Protocol, translate};
use tch_feed::pixels::{Augment, ChannelOrder, Filter, Geometry, Layout, PixelFormat};
use tch_feed::provider::{Index, Libsvm, ProviderReader, Seq, Sparse};
use tch_feed::slides::{Patch, PatchBatch, PatchSet, SlideReader};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{LoaderBuilder, OnError, Phase, Rng, Shard};

use crate::fixtures::*;

/// FNV-1a, by each case's name.
#[derive(Default)]
struct Hashes(BTreeMap<String, u64>);

impl Hashes {
    fn bytes(&mut self, name: &str, bytes: &[u8]) {
        let hash = self.0.entry(name.into()).or_insert(0xcbf2_9ce4_8422_2325);
        for &byte in bytes {
            *hash = (*hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn tensor(&mut self, name: &str, tensor: &Tensor) {
        let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
        tensor.contiguous().copy_data_u8(&mut bytes, tensor.numel());
        self.bytes(name, format!("{:?}", tensor.size()).as_bytes());
        self.bytes(name, &bytes);
    }

    /// Two epochs, with the position after each batch.
    fn loader<B: 'static>(&mut self, name: &str, builder: LoaderBuilder<B>, tensors: fn(B) -> Vec<Tensor>) {
        let loader = builder.seed(11).batch_size(4).on_error(OnError::Skip).build().unwrap();
        for batch in loader.epoch(0).chain(loader.epoch(1)) {
            for tensor in tensors(batch.unwrap()) {
                self.tensor(name, &tensor);
            }
            // That release's providers did not say whether there is a cost.
            let position = loader.position().to_json().replace("    \"cost\": \"1 a sample\",\n", "");
            self.bytes(name, position.as_bytes());
        }
    }

    /// Compares with the stored hashes whose names start with `reader`.
    fn check(self, reader: &str) {
        let found: Vec<_> =
            self.0.iter().map(|(name, hash)| format!("{reader} {name} {hash:016x}")).collect();
        let stored = include_str!("fixtures/batches-da20ac6.txt").lines();
        let stored: Vec<_> = stored.filter(|line| line.starts_with(reader)).collect();
        assert!(found == stored, "the batches have moved; their hashes are now\n{}", found.join("\n"));
    }
}

/// JPEGs of each kind, a PNG, and one file that has to be skipped.
fn photos() -> Folder {
    let folder = Folder::photos(3, 10);
    folder.write("c0/png.png", encode(&photo(70, 50, 5), "png"));
    folder.write("c1/03.jpg", "broken");
    folder
}

fn every_augmentation() -> Vec<Augment> {
    let noise = Augment::custom(|picture, rng| {
        let place = rng.below(picture.pixels().len());
        picture.pixels_mut()[place] = [rng.bits() as u8; 3];
        Ok(())
    });
    vec![
        Augment::horizontal_flip(0.5),
        Augment::quarter_turns(),
        Augment::one_of([noise.clone(), Augment::rotate(-30.0..=30.0), Augment::hue(-0.2..=0.2)]),
        Augment::brightness(0.5..=1.5).with_probability(0.7),
        noise,
        Augment::contrast(0.5..=1.5),
        Augment::saturation(0.5..=1.5),
        Augment::stain(0.1),
        Augment::erase(0.5, [1, 2, 3]),
        Augment::vertical_flip(0.3),
    ]
}

#[test]
fn images_are_the_released_ones() {
    let folder = photos();
    let train = ImageReader::train(folder.set(), 24);
    let eval = ImageReader::eval(folder.set(), 24);
    let half =
        PixelFormat::new().kind(Kind::Half).layout(Layout::ChannelsLast).channel_order(ChannelOrder::Bgr);
    let grey = PixelFormat::new().kind(Kind::BFloat16).layout(Layout::Hwc).channel_order(ChannelOrder::Grey);
    let cases = [
        ("train", train.clone().loader()),
        ("train-cached", train.clone().loader().cache_bytes(1 << 18)),
        ("train-sharded", train.clone().loader().shard(Shard::new(1, 2).unwrap())),
        ("balanced", train.clone().loader().balanced()),
        ("augmented", train.clone().augmentations(every_augmentation()).loader()),
        ("padded", train.clone().geometry(Geometry::pad_crop(24, 4)).format(raw()).loader()),
        ("shrunk", ImageReader::train(folder.set(), 8).dct_downscale(true).loader().cache_bytes(1 << 20)),
        ("cutmix", train.format(raw()).loader().map(|batch, rng| Ok(batch.cutmix(1.0, rng)?))),
        ("eval", eval.clone().loader()),
        ("eval-augmented", eval.clone().augmentations(every_augmentation()).loader().cache_bytes(1 << 20)),
        ("half", eval.clone().filter(Filter::Bicubic).format(half).loader()),
        ("grey", eval.filter(Filter::Nearest).format(grey).loader()),
        ("paddlehub", ImageReader::paddlehub(folder.set(), Phase::Train, 20, 12).loader()),
    ];
    let mut hashes = Hashes::default();
    for (name, builder) in cases {
        hashes.loader(name, builder, |batch: ImageBatch| {
            let percents = (batch.labels * 100i64).to_kind(Kind::Float).round();
            vec![batch.images, percents, batch.ids]
        });
    }
    hashes.check("images");
}

#[test]
fn episodes_are_the_released_ones() {
    let folder = photos();
    let cropped = ImageReader::train(folder.set(), 12).augmentations(every_augmentation());
    let cases = [
        ("train", EpisodeReader::train(folder.set(), 12).shuffle_queries(true)),
        ("eval", EpisodeReader::eval(folder.set(), 12)),
        ("on-device", EpisodeReader::train(folder.set(), 12).on_device(true)),
        ("augmented", EpisodeReader::new(cropped)),
        ("mini-imagenet", EpisodeReader::mini_imagenet(folder.set(), Phase::Eval, true)),
    ];
    let mut hashes = Hashes::default();
    for (name, reader) in cases {
        hashes.loader(name, reader.ways(2).shots(2).queries(3).episodes(9).loader(), |b: EpisodeBatch| {
            vec![b.support, b.support_labels, b.support_ids, b.query, b.query_labels, b.query_ids]
        });
    }
    hashes.check("episodes");
}

#[test]
fn slide_patches_are_the_released_ones() {
    let folder = Folder::new();
    let slide = folder.write("a.svs", pyramid::Pyramid::default().bytes());
    let patches = (0..14).map(|i| Patch::new(0, 37 * i, 22 * i));
    let set = PatchSet::new([slide], patches).unwrap().with_labels((0..14).map(|i| i % 3)).unwrap();
    let augmented =
        every_augmentation().into_iter().fold(SlideReader::train(set.clone(), 40), SlideReader::augment);
    let cases = [
        ("eval", SlideReader::eval(set.clone(), 40)),
        ("resized", SlideReader::eval(set.clone(), 40).resize(17).format(raw())),
        ("snapped", SlideReader::eval(set, 40).level(1).snap_to_level(true)),
        ("augmented", augmented),
    ];
    let mut hashes = Hashes::default();
    for (name, reader) in cases {
        hashes.loader(name, reader.loader(), |b: PatchBatch| {
            vec![b.images, b.labels, b.ids, b.coords, b.slides]
        });
    }
    hashes.check("slides");
}

#[test]
fn omniglot_sequences_are_the_released_ones() {
    let folder = Folder::omniglot();
    let train = OmniglotReader::train(OmniglotSet::folder(folder.root()).unwrap(), 14).episodes(9);
    let cases = [
        ("eval", train.for_eval()),
        ("within", train.clone().protocol(Protocol::WithinAlphabet).kind(Kind::Uint8)),
        ("train", train),
    ];
    let mut hashes = Hashes::default();
    for (name, reader) in cases {
        let drawings = first(reader.clone().loader()).x.view([-1, 14, 14]);
        hashes.tensor(name, &translate(&drawings, 0.0, &mut Rng::new(3)).unwrap());
        hashes.loader(name, reader.loader(), |b| vec![b.x, b.y, b.target, b.ids]);
    }
    hashes.check("omniglot");
}

#[test]
fn provider_and_data_set_samples_are_the_released_ones() {
    let mut hashes = Hashes::default();
    let sample = |i: usize| Ok((vec![vec![i; i % 3]; i % 4], vec![(i, 0.5); i % 2]));
    let slots = (Seq(Seq(Index(30))), Sparse(30));
    let reader = ProviderReader::train(["a", "b"], slots, move |_| Ok((0..30).map(sample)));
    hashes.loader("nested", reader.pool_size(9).loader(), |batch| {
        vec![batch[0].padded(-1.0).unwrap().data, batch[1].to_dense().unwrap(), batch.ids]
    });

    let folder = Folder::new();
    let rows: String = (0..25).map(|i| format!("{} {}:0.{i}\n", i % 2, 1 + i % 5)).collect();
    let reader = Libsvm::new([folder.write("rows", rows)]).train().unwrap();
    hashes.loader("libsvm", reader.kind(Kind::Half).loader(), |batch| {
        vec![batch["features"].to_dense().unwrap(), batch["labels"].data().unwrap().copy(), batch.ids]
    });

    hashes.loader("dataset", DatasetReader::train(numbers(21)).loader(), |b| vec![b["draw"].copy(), b.ids]);
    hashes.check("samples");
}

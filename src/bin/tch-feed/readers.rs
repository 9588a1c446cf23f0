//! From flags to loaders.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tch_feed::episodes::{EpisodeBatch, EpisodeReader};
use tch_feed::images::{ImageBatch, ImageReader, ImageSet};
use tch_feed::omniglot::{OmniglotBatch, OmniglotReader, OmniglotSet, Protocol};
use tch_feed::pixels::Geometry;
use tch_feed::provider::{self, ProviderBatch};
use tch_feed::{Loader, LoaderBuilder, Phase};

use crate::arguments::{Episodes, Images, Libsvm, Listing, Omniglot, Reader};
use crate::context::Context;
use crate::with::With;

pub enum Any {
    Images(Loader<ImageBatch>),
    #[cfg(feature = "slides")]
    Slides(Loader<tch_feed::slides::PatchBatch>),
    Episodes(Loader<EpisodeBatch>),
    Omniglot(Loader<OmniglotBatch>),
    Libsvm(Loader<ProviderBatch>),
}

impl Context {
    pub fn open(&self, reader: &Reader) -> Result<Any> {
        Ok(match reader {
            Reader::Images(flags) => Any::Images(self.configure(self.images(flags)?.loader()).build()?),
            #[cfg(feature = "slides")]
            Reader::Slides(flags) => Any::Slides(self.configure(flags.reader(self)?.loader()).build()?),
            Reader::Episodes(flags) => Any::Episodes(self.configure(self.episodes(flags)?.loader()).build()?),
            Reader::Omniglot(flags) => Any::Omniglot(self.configure(self.omniglot(flags)?.loader()).build()?),
            Reader::Libsvm(flags) => Any::Libsvm(self.configure(self.libsvm(flags)?).build()?),
        })
    }

    fn set(&self, Listing { path, root, classes }: &Listing) -> Result<ImageSet> {
        let markers = ["train_list.txt", "validate_list.txt", "test_list.txt", "data/train"];
        let has = |name: &str| path.join(name).exists();
        let has_splits = markers.into_iter().any(has)
            || has("train.csv") && has("val.csv")
            || has("train") && (has("val") || has("test"));
        let default = has_splits.then_some(if self.flags.train { "train" } else { "val" });
        ensure!(
            root.is_none() || !path.is_dir(),
            "--root is for a list file, but {} is a folder",
            path.display()
        );
        ensure!(
            self.flags.split.is_none() || !path.is_file(),
            "--split is for a folder, but {} is a file",
            path.display()
        );
        let set = match (self.flags.split.as_deref().or(default), root) {
            (Some("predict"), _) if !has("predict") && !has("predict_list.txt") && !has_splits => {
                ImageSet::unlabelled(path)
            }
            (Some(split), _) => ImageSet::split(path, split),
            (None, Some(root)) => ImageSet::list_in(path, root),
            (None, None) if path.is_dir() => ImageSet::folder(path),
            (None, None) => ImageSet::list(path),
        }?;
        let names = |path: &Path| {
            if path.is_dir() {
                ImageSet::folder(path).map(|set| set.classes().to_vec())
            } else {
                ImageSet::read_classes(path)
            }
        };
        Ok(match classes {
            Some(classes) => set.with_classes(&names(classes)?)?,
            None => set,
        })
    }

    fn images(&self, flags: &Images) -> Result<ImageReader> {
        let set = self.set(&flags.listing)?;
        let size = flags.size;
        let reader = match self.phase() {
            phase if flags.paddlehub => ImageReader::paddlehub(set, phase, size, size),
            Phase::Train => ImageReader::train(set, size),
            _ => ImageReader::eval(set, size)
                .geometry(Geometry::center_crop(size, flags.resize.unwrap_or(256))),
        };
        if !(self.flags.train || flags.stretch || flags.paddlehub || flags.resize.is_some() || size == 0) {
            ensure!(
                size <= 256,
                "--size {size} does not fit in the default --resize 256; give --resize, such as {}",
                size.saturating_add(size / 7)
            );
            if size < 224 {
                log::warn!(
                    "this crops {size} pixels out of the default --resize 256; for the usual proportion give --resize {}",
                    size + size / 7
                );
            }
        }
        Ok(reader
            .with(flags.stretch.then(|| Geometry::stretch(size, size)), ImageReader::geometry)
            .with(flags.pixels.filter, ImageReader::filter)
            .with(flags.max_pixels, ImageReader::max_pixels)
            .format(self.format(&flags.pixels, flags.paddlehub.then_some([0.0, 1.0]))?)
            .own_jpeg_decoder(!flags.pixels.no_own_jpeg)
            .exif_orientation(flags.exif_orientation)
            .dct_downscale(flags.dct_downscale))
    }

    fn episodes(&self, flags: &Episodes) -> Result<EpisodeReader> {
        let set = self.set(&flags.listing)?;
        let reader = match self.phase() {
            phase if flags.mini_imagenet => EpisodeReader::mini_imagenet(set, phase, flags.subtract_mean),
            Phase::Train => EpisodeReader::train(set, flags.size),
            _ => EpisodeReader::eval(set, flags.size),
        };
        Ok(reader
            .ways(flags.ways)
            .shots(flags.shots)
            .queries(flags.queries)
            .episodes(flags.episodes)
            .shuffle_queries(flags.shuffle_queries)
            .own_jpeg_decoder(!flags.pixels.no_own_jpeg)
            .on_device(flags.on_device)
            .skip_small_classes(flags.skip_small_classes)
            .with(flags.pixels.filter, EpisodeReader::filter)
            .format(self.format(&flags.pixels, flags.mini_imagenet.then_some([0.0, 1.0 / 255.0]))?))
    }

    fn omniglot(&self, flags: &Omniglot) -> Result<OmniglotReader> {
        let split = match self.flags.split.as_deref() {
            None => None,
            Some("train" | "background") => Some(Phase::Train),
            Some("test" | "val" | "evaluation") => Some(Phase::Eval),
            Some(other) => bail!("Omniglot's splits are train and test, not {other}"),
        };
        Ok(OmniglotReader::new(OmniglotSet::folder(&flags.path)?, self.phase(), flags.size)
            .protocol(if flags.within_alphabet {
                Protocol::WithinAlphabet
            } else {
                Protocol::AcrossAlphabets
            })
            .ways(flags.ways)
            .shots(flags.shots)
            .with(flags.steps, OmniglotReader::steps)
            .with(flags.episodes, OmniglotReader::episodes)
            .kind(self.flags.dtype.kind())
            .split_by_half(flags.split_by_half)
            .with(split, OmniglotReader::characters_of)
            .with(flags.classes_used, OmniglotReader::classes_used)
            .with(flags.no_rotate.then_some(false), OmniglotReader::rotate)
            .with(flags.no_translate.then_some(false), OmniglotReader::translate))
    }

    fn libsvm(&self, flags: &Libsvm) -> Result<LoaderBuilder<ProviderBatch>> {
        ensure!(self.flags.split.is_none(), "libsvm files have no splits");
        let paths = flags.file_list.as_ref().map_or(Ok(flags.paths.clone()), provider::read_file_list)?;
        let files =
            provider::Libsvm::new(paths).zero_based(flags.zero_based).with(flags.dim, provider::Libsvm::dim);
        let reader = files.reader(self.phase())?;
        Ok(reader.kind(self.flags.dtype.kind()).pool_size(flags.pool_size.unwrap_or(usize::MAX)).loader())
    }
}

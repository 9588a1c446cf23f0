//! Writing a set as WebDataset shards.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use super::indexing;
use super::manifest::{MANIFEST, Manifest, VERSION};
use super::selection::Selection;
use crate::error::{Error, Result, catch_panic, require};
use crate::images::set::ImageSet;
use crate::loader::OnError;
use crate::logging::warning;
use crate::order::{Order, Shuffle, Windows};
use crate::pixels::data::ImageData;
use crate::pixels::decode::Decoding;
use crate::pixels::scratch::Scratch;
use crate::pixels::{Filter, Picture, check_size};
use crate::storage::{self, Contents, Storage, Store, Turn};
use crate::{parallel, progress};

const JPEG_QUALITY: u8 = 90;
/// How many images are held in memory for each thread, between reading and writing.
const IMAGES_FOR_EACH_THREAD: usize = 64;

/// Writes a set as standard WebDataset shards, each with its index. A sample is its image and a `.cls`
/// member with its class number. Running it again goes on where it stopped.
///
/// ```
/// use tch_feed::images::{ImageSet, Listing, Pack};
/// # let folder = tempfile::tempdir()?;
/// # let [photos, shards] = ["photos", "shards"].map(|name| folder.path().join(name));
/// # tch_feed::pixels::Picture::from_fn(8, 8, |_, _| [0; 3]).save(photos.join("cat/0.png"))?;
///
/// Pack::new(ImageSet::folder(photos)?, &shards).max_side(512).run()?;
/// assert_eq!(Listing::new(shards).read()?.classes(), ["cat"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pack {
    set: ImageSet,
    folder: PathBuf,
    seed: u64,
    keep_order: bool,
    max_side: Option<usize>,
    shard_size: usize,
    on_error: OnError,
    threads: usize,
    shows_progress: bool,
}

/// What one run of a [`Pack`] did. Printing it gives a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed {
    /// The shards that it wrote.
    pub written: Vec<PathBuf>,
    /// The shards that an earlier run had finished.
    pub kept: Vec<PathBuf>,
    /// The images that it could not read.
    pub skipped: u64,
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} shards written, {} already finished, {} images skipped",
            self.written.len(),
            self.kept.len(),
            self.skipped
        )
    }
}

impl Pack {
    /// The folder must hold no other tar files. Nothing is written until [`run`](Self::run).
    pub fn new(set: ImageSet, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref().into();
        Self {
            set,
            folder,
            seed: 0,
            keep_order: false,
            max_side: None,
            shard_size: 2000,
            on_error: OnError::Fail,
            threads: parallel::cores(),
            shows_progress: true,
        }
    }

    /// Decides how the samples are mixed, so that a shard or a window has many classes. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Whether the samples keep their order, and so their ids. The default is to mix them.
    pub fn keep_order(mut self, keep: bool) -> Self {
        self.keep_order = keep;
        self
    }

    /// Shrinks each image that has a longer side, and saves it as JPEG of quality 90 with no EXIF data.
    /// That **changes pixels**. Other files are copied as they are, and raw pixels become PNG.
    pub fn max_side(mut self, pixels: usize) -> Self {
        self.max_side = Some(pixels);
        self
    }

    /// The samples in a shard. The default is 2,000.
    pub fn shard_size(mut self, samples: usize) -> Self {
        self.shard_size = samples;
        self
    }

    /// Whether an image that cannot be read is left out with a warning. The default is to fail. A file
    /// that is only copied is not decoded, so damage in it goes unseen.
    pub fn on_error(mut self, policy: OnError) -> Self {
        self.on_error = policy;
        self
    }

    /// The threads that read and shrink images. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.shows_progress = show;
        self
    }

    /// Writes the shards that are missing.
    pub fn run(&self) -> Result<Packed> {
        require!(self.shard_size > 0, "the size of a shard is 0, but must be at least 1");
        require!(
            (1..=1024).contains(&self.threads),
            "the thread count is {}, but must be from 1 to 1024",
            self.threads
        );
        require!(
            !storage::is_url(&self.folder),
            "shards are written to a folder on the disk; upload it afterwards"
        );
        require!(
            !self.set.has_other_targets(),
            "a packed sample has one class, so the set's other targets would be lost"
        );
        self.max_side.map_or(Ok(()), |side| check_size("longest side", side))?;
        self.set.warn_of_doubts();
        let order = match self.set.usual_shuffle() {
            _ if self.keep_order => Order::Sequential,
            Shuffle::Window => Order::Windows(Windows::new(self.set.blocks())),
            Shuffle::Global => Order::Shuffled,
        };
        let shards = self.set.len().div_ceil(self.shard_size);
        let _turn = self.claim_folder(shards, &order)?;

        let bar = progress::bar(self.shows_progress, Some(shards), "shards");
        let mut packed = Packed::default();
        for number in 0..shards {
            let path = self.folder.join(Manifest::shard_name(number));
            if path.exists() {
                packed.kept.push(path.clone());
            } else {
                packed.skipped += self.write_shard(number, &path, &order)? as u64;
                packed.written.push(path.clone());
            }
            indexing::write_all(&[path], &Selection::default(), &Storage::default())?;
            bar.inc(1);
        }
        Ok(packed)
    }

    /// Locks the folder, checks that what is in it is of this same packing, and clears what a kill left.
    fn claim_folder(&self, shards: usize, order: &Order) -> Result<Turn> {
        let Self { set, folder, seed, max_side, shard_size, .. } = self;
        let file =
            fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(|e| Error::io(folder, e))?;
        let Some(turn) = Turn::try_take(file) else {
            return Err(Error::settings("another process is packing into it").at(folder));
        };
        let source = format!(
            "{}, {}, seed {seed}, longest side {}, {shard_size} a shard",
            set.fingerprint(),
            order.describe(),
            max_side.unwrap_or(0)
        );
        let manifest = Manifest {
            version: VERSION,
            shards,
            class_count: set.class_count(),
            classes: set.classes().to_vec(),
            source,
        };
        let has_shards =
            Contents::of(folder)?.files.iter().any(|file| storage::has_extension(file, &["tar"]));
        if !has_shards {
            storage::write(&folder.join(MANIFEST), |out| Ok(serde_json::to_writer_pretty(out, &manifest)?))?;
        } else if Manifest::read(folder, &Storage::default())?.as_ref() != Some(&manifest) {
            return Err(Error::settings("it has tar files of other data or settings")
                .at(folder)
                .hint("pack into another folder"));
        }
        for entry in fs::read_dir(folder).map_err(|e| Error::io(folder, e))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(".shard-") && name.ends_with(".partial") {
                fs::remove_file(entry.path()).map_err(|e| Error::io(&entry.path(), e))?;
            }
        }
        Ok(turn)
    }

    /// Gives the number of images that it skipped.
    fn write_shard(&self, number: usize, path: &Path, order: &Order) -> Result<usize> {
        let len = self.set.len();
        let first = number * self.shard_size;
        let positions: Vec<usize> = (first..len.min(first.saturating_add(self.shard_size))).collect();
        let prepare = |&position: &usize| {
            let id = order.index(len, self.seed, 0, position as u64);
            match catch_panic(|| self.image_file(id)).map_err(|e| e.at(&self.set.path(id)).of_sample(id)) {
                Err(error) if self.on_error == OnError::Skip && error.is_skippable() => {
                    warning!("skipped {error}");
                    Ok(None)
                }
                outcome => outcome.map(|file| Some((position, self.set.label(id), file))),
            }
        };
        let failed = |e| Error::io(path, e);
        let mut written = 0;
        storage::replace(path, |partial| {
            let mut tar = tar::Builder::new(io::BufWriter::new(File::create(partial).map_err(failed)?));
            for positions in positions.chunks(IMAGES_FOR_EACH_THREAD * self.threads) {
                for (position, label, (extension, image)) in
                    parallel::try_map(self.threads, positions, prepare)?.into_iter().flatten()
                {
                    if label >= 0 {
                        append(&mut tar, &format!("{position:09}.cls"), label.to_string().as_bytes())
                            .map_err(failed)?;
                    }
                    append(&mut tar, &format!("{position:09}.{extension}"), &image).map_err(failed)?;
                    written += 1;
                }
            }
            tar.into_inner().and_then(|mut out| out.flush()).map_err(failed)
        })?;
        Ok(positions.len() - written)
    }

    /// The extension and the contents of a sample's file.
    fn image_file(&self, id: usize) -> Result<(&'static str, Bytes)> {
        let data = self.set.read(id)?;
        let opened = self.set.decoding(Decoding::default())?.open(&data)?;
        let (width, height) = opened.header.size;
        let longest = width.max(height);
        let smaller = self.max_side.filter(|&side| side < longest);
        if let (ImageData::Encoded(bytes), None) = (&data, smaller) {
            let format = image::guess_format(bytes).unwrap_or(image::ImageFormat::Tiff);
            let extension =
                if format == image::ImageFormat::Pnm { "ppm" } else { format.extensions_str()[0] };
            return Ok((extension, bytes.clone()));
        }
        let picture = Scratch::with(|scratch| {
            opened.decode_whole(&mut scratch.image)?;
            let fit = |len: usize| smaller.map_or(len, |side| ((len * side + longest / 2) / longest).max(1));
            scratch.stretch((fit(width), fit(height)), Filter::Bicubic);
            Result::<_>::Ok(Picture::of(&scratch.image))
        })?;
        let mut file = Vec::new();
        let pixels = picture.pixels().as_flattened();
        let [width, height] = [picture.width(), picture.height()].map(|side| side as u32);
        let (extension, outcome) = match smaller {
            Some(_) => (
                "jpg",
                JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).write_image(
                    pixels,
                    width,
                    height,
                    ExtendedColorType::Rgb8,
                ),
            ),
            None => (
                "png",
                PngEncoder::new(&mut file).write_image(pixels, width, height, ExtendedColorType::Rgb8),
            ),
        };
        outcome.map_err(Error::data)?;
        Ok((extension, file.into()))
    }
}

/// With no time or owner, so that the same data gives the same bytes.
fn append(tar: &mut tar::Builder<impl Write>, name: &str, contents: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(contents.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, name, contents)
}

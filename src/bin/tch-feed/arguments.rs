//! The flags. Every action takes the same readers, each with its own options after its path.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tch_feed::pixels::{ChannelOrder, Filter};
use tch_feed::tch::Kind;
use tch_feed::{Device, Shard};

/// Loads, inspects, times and validates on data for libtorch.
#[derive(Parser)]
#[command(name = "tch-feed", version)]
pub enum Command {
    /// Validate a TorchScript model and print the report
    Eval(Action<Eval>),
    /// Save exactly what a model would get, as .npz
    Dump(Action<Dump>),
    /// Time the loader
    Bench(Action<Bench>),
    /// Save a contact sheet of the first batch
    Preview(Action<Preview>),
    /// Write one feature file for each slide
    #[cfg(feature = "slides")]
    Extract(Action<Extract>),
    /// Show the libtorch version, the devices and the codecs
    Doctor,
}

#[derive(Args)]
#[command(subcommand_value_name = "READER", subcommand_help_heading = "Readers")]
pub struct Action<T: Args> {
    #[command(subcommand)]
    pub reader: Reader,
    #[command(flatten)]
    pub own: T,
    #[command(flatten)]
    pub common: Common,
}

// An action's flags are global, so that they may stand before or after the reader. Clap does not
// let a global flag be required, so `actions` checks for those that are.

#[derive(Args)]
pub struct Eval {
    /// The TorchScript file (required)
    #[arg(long, global = true, value_name = "M.pt")]
    pub model: Option<PathBuf>,
    /// The index or key to take from a tuple or dict output
    #[arg(long, global = true, value_name = "KEY")]
    pub output: Option<String>,
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Write id,label,prediction,probability
    #[arg(long, global = true, value_name = "F.csv")]
    pub predictions: Option<PathBuf>,
}

#[derive(Args)]
pub struct Dump {
    /// The file to write (required)
    #[arg(long, global = true, value_name = "F.npz")]
    pub out: Option<PathBuf>,
    /// Only the first N batches [default: all of the epoch]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub batches: Option<u64>,
    /// The epoch to save
    #[arg(long, global = true, default_value_t = 0)]
    pub epoch: u64,
}

#[derive(Args)]
pub struct Bench {
    /// The epochs to drain
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    pub epochs: u64,
    /// Print the figures as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args)]
pub struct Preview {
    /// The file to write (required)
    #[arg(long, global = true, value_name = "F.png")]
    pub out: Option<PathBuf>,
    /// For slides: draw the patches over the first slide's thumbnail instead
    #[arg(long, global = true)]
    pub overview: bool,
}

#[cfg(feature = "slides")]
#[derive(Args)]
pub struct Extract {
    /// The TorchScript encoder (required)
    #[arg(long, global = true, value_name = "M.pt")]
    pub model: Option<PathBuf>,
    /// The index or key to take from a tuple or dict output
    #[arg(long, global = true, value_name = "KEY")]
    pub output: Option<String>,
    /// The folder for the feature files (required)
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every reader")]
pub struct Common {
    /// Samples in a batch [default: 32; episodes 4; omniglot 100]
    #[arg(long, global = true, value_name = "N")]
    pub batch_size: Option<usize>,
    /// Decides the order and every random draw
    #[arg(long, global = true, default_value_t = 0)]
    pub seed: u64,
    /// Workers [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
    /// Batches to work ahead [default: enough to keep the workers busy]
    #[arg(long, global = true, value_name = "N")]
    pub prefetch: Option<usize>,
    /// cpu, cuda or cuda:N [default: CUDA where usable]
    #[arg(long, global = true, value_parser = device)]
    pub device: Option<Device>,
    /// Shuffle and augment, in place of the reader's evaluation settings
    #[arg(long, global = true)]
    pub train: bool,
    /// The split to read where PATH holds several, such as train, val, test or predict
    #[arg(long, global = true, value_name = "NAME")]
    pub split: Option<String>,
    /// Go on without samples that cannot be read, and name them
    #[arg(long, global = true)]
    pub skip_errors: bool,
    /// Stop after this many skips in an epoch [default: 1000]
    #[arg(long, global = true, value_name = "N", requires = "skip_errors")]
    pub max_skips: Option<usize>,
    /// The type of the values; u8 is not normalised
    #[arg(long, global = true, default_value = "f32", ignore_case = true)]
    pub dtype: Dtype,
    /// The budget for all caches in MiB; 0 turns them off [default: 0; slides 256]
    #[arg(long, global = true, value_name = "N")]
    pub cache_mb: Option<usize>,
    /// Refuse a larger batch, in MiB [default: 4096]
    #[arg(long, global = true, value_name = "N")]
    pub max_batch_mb: Option<usize>,
    /// Take one share of the data [default: the launcher's, under torchrun or srun]
    #[arg(long, global = true, value_name = "RANK/WORLD")]
    pub shard: Option<Shard>,
}

fn device(text: &str) -> Result<Device, String> {
    match text.to_lowercase().as_str() {
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda(0)),
        other => other
            .strip_prefix("cuda:")
            .and_then(|n| n.parse().ok())
            .map(Device::Cuda)
            .ok_or("use cpu, cuda or cuda:N".into()),
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Dtype {
    U8,
    F32,
    F16,
    Bf16,
}

impl Dtype {
    pub fn kind(self) -> Kind {
        [Kind::Uint8, Kind::Float, Kind::Half, Kind::BFloat16][self as usize]
    }
}

#[derive(Subcommand)]
pub enum Reader {
    /// Classification images
    Images(Images),
    /// Whole-slide patches
    #[cfg(feature = "slides")]
    Slides(crate::slides::Slides),
    /// N-way K-shot episodes
    Episodes(Episodes),
    /// Omniglot sequences
    Omniglot(Omniglot),
    /// Sparse rows in libsvm text
    Libsvm(Libsvm),
}

#[derive(Args)]
pub struct Pixels {
    /// bilinear, bicubic, lanczos, nearest or tf-nearest [default: bilinear]
    #[arg(long)]
    pub filter: Option<Filter>,
    /// One number, or R,G,B, from 0 to 1 [default: ImageNet's]
    #[arg(long, value_delimiter = ',', num_args = 1..=3, allow_negative_numbers = true, action = clap::ArgAction::Set)]
    pub mean: Option<Vec<f64>>,
    /// One number, or R,G,B [default: ImageNet's]
    #[arg(long, value_delimiter = ',', num_args = 1..=3, allow_negative_numbers = true, action = clap::ArgAction::Set)]
    pub std: Option<Vec<f64>>,
    /// rgb, rbg, gbr, grb, bgr, brg or grey
    #[arg(long, default_value = "rgb")]
    pub channel_order: ChannelOrder,
}

#[derive(Args)]
pub struct Listing {
    /// A folder of class folders, a list file or table, or a folder of splits
    pub path: PathBuf,
    /// Where a list's relative paths start [default: its folder]
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Number the classes as this file of names, or this folder of class folders, does
    #[arg(long, value_name = "PATH")]
    pub classes: Option<PathBuf>,
}

#[derive(Args)]
pub struct Images {
    #[command(flatten)]
    pub listing: Listing,
    /// The side of the output
    #[arg(long, default_value_t = 224)]
    pub size: usize,
    /// The shorter side before the centre crop [default: 256]
    #[arg(long, conflicts_with_all = ["stretch", "paddlehub"])]
    pub resize: Option<usize>,
    /// Resize straight to the size, with no crop
    #[arg(long)]
    pub stretch: bool,
    /// Use PaddleHub's recipe: stretch with Lanczos, to values from 0 to 1
    #[arg(long)]
    pub paddlehub: bool,
    /// Turn images upright by their EXIF tag
    #[arg(long)]
    pub exif_orientation: bool,
    /// Let the JPEG decoder shrink large photos, which changes pixels slightly
    #[arg(long)]
    pub dct_downscale: bool,
    /// Refuse a larger image [default: 134217728]
    #[arg(long, value_name = "N")]
    pub max_pixels: Option<usize>,
    #[command(flatten)]
    pub pixels: Pixels,
}

#[derive(Args)]
pub struct Episodes {
    #[command(flatten)]
    pub listing: Listing,
    /// Classes in an episode
    #[arg(long, default_value_t = 5)]
    pub ways: usize,
    /// Support images of each class
    #[arg(long, default_value_t = 5)]
    pub shots: usize,
    /// Query images of each class
    #[arg(long, default_value_t = 15)]
    pub queries: usize,
    /// The side of the output
    #[arg(long, default_value_t = 84, conflicts_with = "mini_imagenet")]
    pub size: usize,
    /// Episodes in an epoch
    #[arg(long, default_value_t = 600)]
    pub episodes: usize,
    /// Use the miniImageNet recipe: TensorFlow's nearest filter, and values from 0 to 255
    #[arg(long)]
    pub mini_imagenet: bool,
    /// With it, subtract miniImageNet's mean colour
    #[arg(long, requires = "mini_imagenet")]
    pub subtract_mean: bool,
    /// Put each episode's queries in a random order
    #[arg(long)]
    pub shuffle_queries: bool,
    /// Decode the whole set once and keep it on the device
    #[arg(long)]
    pub on_device: bool,
    /// Leave out classes with too few images
    #[arg(long)]
    pub skip_small_classes: bool,
    #[command(flatten)]
    pub pixels: Pixels,
}

#[derive(Args)]
pub struct Omniglot {
    /// The folder that holds both halves, unpacked or zipped
    pub path: PathBuf,
    /// Classes in an episode
    #[arg(long, default_value_t = 5)]
    pub ways: usize,
    /// Support drawings of each class
    #[arg(long, default_value_t = 5)]
    pub shots: usize,
    /// The side of a drawing
    #[arg(long, default_value_t = 28)]
    pub size: usize,
    /// Batches in an epoch
    #[arg(long)]
    pub steps: Option<usize>,
    /// Episodes in an epoch, in place of --steps [default: 10000]
    #[arg(long, conflicts_with = "steps")]
    pub episodes: Option<usize>,
    /// Draw each episode from one alphabet
    #[arg(long)]
    pub within_alphabet: bool,
    /// Split into the official 964 and 659 characters, not 1200 and 423
    #[arg(long)]
    pub split_by_half: bool,
    /// Train on only the first N characters
    #[arg(long, value_name = "N")]
    pub classes_used: Option<usize>,
    /// Do not turn classes
    #[arg(long)]
    pub no_rotate: bool,
    /// Do not move drawings in training
    #[arg(long)]
    pub no_translate: bool,
}

#[derive(Args)]
pub struct Libsvm {
    /// One or more files of libsvm text
    #[arg(required_unless_present = "file_list")]
    pub paths: Vec<PathBuf>,
    /// A file that names them, one on each line
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    pub file_list: Option<PathBuf>,
    /// The number of columns [default: found by reading the files once more]
    #[arg(long)]
    pub dim: Option<usize>,
    /// The files count columns from 0
    #[arg(long)]
    pub zero_based: bool,
    /// Rows in the shuffling pool [default: all]
    #[arg(long, value_name = "N")]
    pub pool_size: Option<usize>,
}

//! The flags for slides, and for bags of their features.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use tch_feed::images::Targets;

use super::pixels::Pixels;
use super::recipes::Recipe;

#[derive(Args)]
pub struct Slides {
    /// A slide, a folder of slides or a cohort's table, to tile; or a patch table or .h5 file
    pub path: PathBuf,
    /// The slide, or folder of slides, for patch files that do not name theirs, or for a cohort's table
    #[arg(long, value_name = "FILE")]
    pub slide: Option<PathBuf>,
    /// The side of patches that have no size of their own [default when tiling: 256]
    #[arg(long)]
    pub size: Option<usize>,
    /// The level of patches that have none of their own [default: 0, if the slides are of one magnification]
    #[arg(long)]
    pub level: Option<usize>,
    /// Read at this many microns per pixel
    #[arg(long, conflicts_with = "level")]
    pub mpp: Option<f64>,
    /// The share by which a level may differ from --mpp and not be resized [default: 0.01]
    #[arg(long, value_name = "SHARE")]
    pub mpp_tolerance: Option<f64>,
    /// The microns per pixel of slides that state none
    #[arg(long, value_name = "MPP", conflicts_with = "slide_mpp")]
    pub default_mpp: Option<f64>,
    /// The microns per pixel of every slide, whatever it states
    #[arg(long, value_name = "MPP")]
    pub slide_mpp: Option<f64>,
    /// Resize each patch to this side after reading it
    #[arg(long, value_name = "SIZE")]
    pub resize: Option<usize>,
    /// An epoch of N patches from each slide, at fresh positions with --train
    #[arg(long, value_name = "N")]
    pub random_positions: Option<usize>,
    /// Read each patch at these multiples of its side, such as 1,4,16
    #[arg(long, value_name = "SCALES", value_delimiter = ',')]
    pub concentric: Vec<f64>,
    /// Also save the patches as a table
    #[arg(long, value_name = "F.csv")]
    pub save_table: Option<PathBuf>,
    /// Convert from each slide's ICC profile to sRGB
    #[arg(long)]
    pub icc: bool,
    /// Normalise each patch's stain
    #[arg(long, value_name = "METHOD", ignore_case = true)]
    pub stain_norm: Option<StainMethod>,
    /// The picture whose stain they are to have [default for macenko: the usual stains]
    #[arg(long, value_name = "PICTURE", requires = "stain_norm")]
    pub stain_target: Option<PathBuf>,
    /// With --train: add stain jitter of this strength, such as 0.05
    #[arg(long, value_name = "STRENGTH", requires = "train")]
    pub stain: Option<f64>,
    /// Deliver patches that lie wholly outside their slide, as background
    #[arg(long)]
    pub allow_outside: bool,
    /// Read everything through OpenSlide
    #[arg(long)]
    pub no_direct: bool,
    /// Above level 0, move patches to whole pixels, which changes them slightly
    #[arg(long, conflicts_with = "no_direct")]
    pub snap_to_level: bool,
    #[command(flatten)]
    pub recipe: Recipe,
    #[command(flatten)]
    pub pixels: Pixels,
    #[command(flatten)]
    pub tiling: Tiling,
    #[command(flatten)]
    pub labelling: Labelling,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum StainMethod {
    Macenko,
    Reinhard,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "When tiling")]
pub struct Tiling {
    /// The distance between patches [default: their size]
    #[arg(long)]
    pub stride: Option<usize>,
    /// The pixels that neighbours share
    #[arg(long, conflicts_with = "stride")]
    pub overlap: Option<usize>,
    /// The share of a patch that must be tissue; 0 keeps all [default: 0.25]
    #[arg(long, value_name = "SHARE")]
    pub min_tissue: Option<f64>,
    /// Tissue has a saturation above this, of 255 [default: Otsu's threshold]
    #[arg(long, value_name = "N")]
    pub tissue_threshold: Option<u8>,
    /// Count enclosed gaps such as fat as tissue: all, or those up to the area of so many patches
    #[arg(long, value_name = "PATCHES", num_args = 0..=1, default_missing_value = "inf")]
    pub fill_holes: Option<f64>,
    /// Leave out green, blue, red and black pen
    #[arg(long)]
    pub remove_pen: bool,
    /// A mask of the whole slide in which all but 0 is tissue, or a folder of them named as the slides
    #[arg(long, value_name = "PATH")]
    pub tissue_mask: Option<PathBuf>,
    /// With --skip-errors: list the slides that failed in this table. extract writes its own
    #[arg(long, value_name = "F.csv", requires = "skip_errors")]
    pub failures: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub struct Labelling {
    /// The column of labels in a cohort's table, or with --slide in a patch table
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
    /// What the label in a cohort's table is: class or values
    #[arg(long)]
    pub targets: Option<Targets>,
    /// One of CLAM's files, such as splits_0.csv, from which --split takes its slides
    #[arg(long, value_name = "F.csv", conflicts_with = "fold")]
    pub splits: Option<PathBuf>,
    /// Accept a --splits file that has one patient in several splits
    #[arg(long, requires = "splits")]
    pub allow_shared_patients: bool,
    /// Number the classes in this order: A,B,C or a file of names
    #[arg(long, value_name = "NAMES")]
    pub classes: Option<PathBuf>,
    /// Patients whose names differ only in case are different people
    #[arg(long)]
    pub exact_patients: bool,
    /// Keep and label patches by a QuPath, ASAP or ImageScope file, or a folder of them named as the slides
    #[arg(long, value_name = "PATH")]
    pub annotations: Option<PathBuf>,
    /// The class of patches in no annotated region [default: they are left out]
    #[arg(long, value_name = "NAME")]
    pub outside_class: Option<String>,
    /// Draw a mask for each patch from the annotations, in place of keeping and labelling it
    #[arg(long)]
    pub annotation_masks: bool,
    /// GeoJSON counts from the slide's corner, and not from that of its scanned area
    #[arg(long)]
    pub count_from_slide_corner: bool,
    /// Count cells and other detections as annotations
    #[arg(long)]
    pub detections: bool,
}

#[derive(Args)]
pub struct Bags {
    /// A folder of feature files: ours, CLAM's or TRIDENT's, as .h5 or .pt
    pub path: PathBuf,
    /// A cohort's table, with each slide's label
    #[arg(long, value_name = "COHORT.csv")]
    pub labels: Option<PathBuf>,
    /// Its column of labels, or several values, or for survival TIME,EVENT
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',', requires = "labels")]
    pub label_column: Vec<String>,
    /// What a label is: class, values or survival [default: class, or a value if any is fractional]
    #[arg(long, requires = "labels")]
    pub targets: Option<Targets>,
    /// One of CLAM's files, such as splits_0.csv, from which --split takes its slides
    #[arg(long, value_name = "F.csv", requires = "labels", conflicts_with = "fold")]
    pub splits: Option<PathBuf>,
    /// Accept a --splits file that has one patient in several splits
    #[arg(long, requires = "splits")]
    pub allow_shared_patients: bool,
    /// Make one bag of each patient's slides
    #[arg(long, requires = "labels")]
    pub patient_bags: bool,
    /// Number the classes in this order: A,B,C or a file of names
    #[arg(long, value_name = "NAMES", requires = "labels")]
    pub classes: Option<PathBuf>,
    /// Patients whose names differ only in case are different people
    #[arg(long)]
    pub exact_patients: bool,
    /// Take at most N patches of each bag, at random
    #[arg(long, value_name = "N")]
    pub sample: Option<usize>,
    /// Pad a batch's bags to its longest, with a mask
    #[arg(long)]
    pub padded: bool,
}

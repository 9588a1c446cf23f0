//! The settings that errors and warnings advise, kept as values so that each program can name them in its own terms.

use std::fmt::Display;
use std::sync::OnceLock;

macro_rules! settings {
    ($($setting:ident => $method:literal,)*) => {
        /// A setting that an error or a warning can name. Any release may add more.
        ///
        /// See the [example of `Cure`](crate::Cure).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = concat!("`", $method, "`")] $setting,)*
        }

        impl Setting {
            /// What the library calls it.
            pub fn method(self) -> &'static str {
                match self {
                    $(Self::$setting => $method,)*
                }
            }
        }
    };
}

settings! {
    AllowOutside => "SlideReader::allow_outside",
    AllowSharedPatients => "Cohort::allow_shared_patients",
    AllowTrainingClasses => "EpisodeReader::allow_training_classes",
    AllowTrainingMode => "Validation::allow_training_mode",
    Anonymous => "Listing::anonymous",
    BagSample => "BagReader::sample",
    Bands => "ImageReader::bands",
    BearerToken => "Listing::bearer_token",
    BlankLabel => "Listing::blank_label",
    BoxLabels => "Listing::box_labels",
    Boxes => "Listing::boxes",
    CacheBytes => "cache_bytes",
    CacheFolder => "cache_folder",
    Classes => "ImageSet::with_classes",
    ClipBoxes => "Listing::clip_boxes",
    CohortClasses => "Cohort::classes",
    CohortLabelColumn => "Cohort::label_column",
    CohortTargets => "Cohort::targets",
    Columns => "Listing::columns",
    CountFromSlideCorner => "Annotations::count_from_slide_corner",
    DefaultMpp => "with_default_mpp or Cohort::default_mpp",
    Details => "Validation::details",
    Detections => "Annotations::detections",
    DrawnOn => "ImageReader::targets_drawn_on",
    DropBands => "ImageReader::drop_bands",
    ExactPatients => "Cohort::exact_patients",
    Extension => "Listing::extension",
    FirstLabel => "the first label",
    GridLevel => "Grid::level",
    GridMpp => "Grid::mpp",
    ImageSuffix => "Masks::image_suffix",
    ImportedSlide => "PatchSet::import",
    Instances => "Listing::instances",
    KeepCache => "keep_cache",
    LabelColumn => "Listing::label_column",
    LabelColumns => "Listing::label_columns",
    MaskColumn => "Masks::column",
    MaskIgnore => "Masks::ignore",
    MaskRemap => "Masks::remap",
    MaskSuffix => "Masks::suffix",
    MasksInColumn => "Masks::in_column",
    MasksFromOne => "Masks::count_from_one",
    MaxBatchBytes => "max_batch_bytes",
    MaxPixels => "max_pixels",
    MaxScores => "Validation::max_scores",
    MaxSkips => "max_skips",
    ModelOutput => "Model::output",
    OnDevice => "on_device",
    Outputs => "Validation::outputs",
    OutsideClass => "Cohort::outside_class",
    Pack => "ProviderReader::pack",
    PaddedBudget => "ProviderReader::padded_budget",
    PatchClasses => "Cohort::classes or PatchSet::with_classes",
    PathColumn => "Listing::path_column",
    PixelKind => "PixelFormat::kind",
    Pool => "Extractor::pool",
    Resize => "SlideReader::resize",
    Root => "Listing::root",
    SkipErrors => "on_error(Skip)",
    SlideMpp => "with_mpp",
    SlotClasses => "Table::classes",
    SlotColumns => "Table::columns",
    SlidesFolder => "Cohort::slides_folder",
    Split => "ImageSet::split or Listing::split",
    Steps => "ProviderReader::steps",
    StoreTimeout => "Listing::store_timeout",
    TargetSuffix => "TargetImages::suffix",
    Targets => "Listing::targets",
    Text => "Listing::text",
    Unlabelled => "Listing::unlabelled",
    UnsureLabel => "Listing::unsure_label",
    ValueRange => "ImageSet::with_value_range",
    Vinyals => "Protocol::Vinyals",
    WholeShard => "RANK=0 and WORLD_SIZE=1",
    ZeroBased => "zero_based(true)",
}

impl Setting {
    /// The advice to turn it on, which reads "set Listing::anonymous".
    pub(crate) fn set(self) -> Cure {
        Cure { setting: self, values: Vec::new() }
    }

    /// The advice to give it a value, which reads "set Listing::extension to jpg".
    pub(crate) fn set_to(self, value: impl Display) -> Cure {
        self.set_to_one_of(&[value])
    }

    /// The same, where only the user can tell which value is right.
    pub(crate) fn set_to_one_of(self, values: &[impl Display]) -> Cure {
        Cure { setting: self, values: values.iter().map(ToString::to_string).collect() }
    }
}

/// A setting that would cure an error, from [`Error::cures`](crate::Error::cures).
///
/// ```
/// use tch_feed::{Error, Setting};
///
/// fn needs_a_root(error: &Error) -> bool {
///     error.cures().any(|cure| cure.setting == Setting::Root)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cure {
    /// The setting to change.
    pub setting: Setting,
    /// The value that is suggested, or several to choose from. It is empty if none is suggested.
    pub values: Vec<String>,
}

/// How messages speak of settings, which by default is by their methods.
/// A program whose users give flags installs its own with [`set_wording`].
///
/// ```no_run
/// use tch_feed::{Setting, Wording};
///
/// struct Flags;
///
/// impl Wording for Flags {
///     fn name(&self, setting: Setting) -> String {
///         match setting {
///             Setting::SkipErrors => "--keep-going".into(),
///             other => other.method().into(),
///         }
///     }
/// }
///
/// tch_feed::set_wording(&Flags);
/// ```
pub trait Wording: Sync {
    /// The setting's name, as in "choose one with *Listing::path_column*".
    fn name(&self, setting: Setting) -> String {
        setting.method().into()
    }

    /// The advice to change it, as in "there is a.jpg, so *set Listing::extension to jpg*".
    fn advice(&self, cure: &Cure) -> String {
        match &cure.values[..] {
            [] => format!("set {}", self.name(cure.setting)),
            values => format!("set {} to {}", self.name(cure.setting), values.join(" or ")),
        }
    }
}

struct Methods;

impl Wording for Methods {}

static WORDING: OnceLock<&dyn Wording> = OnceLock::new();

/// Chooses how all later errors, warnings, skips and reports name settings. Like a logger, it is for the
/// whole process, and only the first call counts.
pub fn set_wording(wording: &'static dyn Wording) {
    WORDING.get_or_init(|| wording);
}

fn wording() -> &'static dyn Wording {
    WORDING.get().copied().unwrap_or(&Methods)
}

/// A text with the cures that it names. Neither it nor a setting is `Display`, so `format!` cannot lose them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub text: String,
    pub cures: Vec<Cure>,
}

impl<T: Display> From<T> for Message {
    fn from(text: T) -> Self {
        Self { text: text.to_string(), cures: Vec::new() }
    }
}

impl From<Setting> for Message {
    fn from(setting: Setting) -> Self {
        Self { text: wording().name(setting), cures: vec![setting.set()] }
    }
}

impl From<Cure> for Message {
    fn from(cure: Cure) -> Self {
        Self { text: wording().advice(&cure), cures: vec![cure] }
    }
}

/// Like `format!`, but an argument may also be a [`Setting`], a [`Cure`] or another [`Message`].
macro_rules! message {
    ($text:literal $(, $part:expr)* $(,)?) => {{
        let mut cures = Vec::new();
        let text = format!($text $(, {
            let part = $crate::cure::Message::from($part);
            cures.extend(part.cures);
            part.text
        })*);
        $crate::cure::Message { text, cures }
    }};
}

pub(crate) use message;

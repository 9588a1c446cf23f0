//! The flag for each setting that the library's messages name.

use tch_feed::{Cure, Setting, Wording};

pub struct Flags;

impl Wording for Flags {
    fn name(&self, setting: Setting) -> &str {
        match setting {
            Setting::AllowOutside => "--allow-outside",
            Setting::AllowTrainingClasses => "--allow-training-classes",
            Setting::AllowTrainingMode => "--allow-training-mode",
            Setting::Anonymous => "--anonymous",
            Setting::BagSample => "--sample",
            Setting::BlankLabel => "--blank-label",
            Setting::CacheBytes => "--cache-mb",
            Setting::CacheFolder => "--cache-folder",
            Setting::Classes => "--classes",
            Setting::ClipBoxes => "--clip-boxes",
            Setting::CohortClasses => "--classes",
            Setting::CohortLabelColumn => "--label-column",
            Setting::CountFromSlideCorner => "--count-from-slide-corner",
            Setting::DefaultMpp => "--default-mpp",
            Setting::Details => "--details",
            Setting::Detections => "--detections",
            Setting::DrawnOn => "--drawn-on",
            Setting::DropBands => "--drop-bands",
            Setting::ExactPatients => "--exact-patients",
            Setting::Extension => "--extension",
            Setting::FirstLabel => "--first-label",
            Setting::GridLevel => "--level",
            Setting::GridMpp => "--mpp",
            Setting::ImageSuffix => "--image-suffix",
            Setting::ImportedSlide => "--slide",
            Setting::LabelColumn => "--label-column",
            Setting::LabelColumns => "--label-column A,B",
            Setting::MaskColumn | Setting::MasksInColumn => "--mask-column",
            Setting::MaskIgnore => "--mask-ignore",
            Setting::MaskRemap => "--mask-remap",
            Setting::MaskSuffix => "--mask-suffix",
            Setting::MasksFromOne => "--masks-from-one",
            Setting::MaxBatchBytes => "--max-batch-mb",
            Setting::MaxPixels => "--max-pixels",
            Setting::MaxScores => "--max-scores",
            Setting::MaxSkips => "--max-skips",
            Setting::ModelOutput => "--output",
            Setting::OnDevice => "--on-device",
            Setting::Outputs => "--outputs",
            Setting::OutsideClass => "--outside-class NAME",
            Setting::PatchClasses => "--classes",
            Setting::PathColumn => "--path-column",
            Setting::PixelKind => "--dtype",
            Setting::Pool => "--pool",
            Setting::Resize => "--resize",
            Setting::Root => "--root",
            Setting::SkipErrors => "--skip-errors",
            Setting::SlideMpp => "--slide-mpp",
            Setting::SlidesFolder => "--slide",
            Setting::Split => "--split",
            Setting::Steps => "--steps",
            Setting::Targets => "--targets",
            Setting::Text => "--text",
            Setting::Unlabelled => "--split predict",
            Setting::UnsureLabel => "--unsure-label",
            Setting::ValueRange => "--value-range LOW,HIGH",
            Setting::WholeShard => "--shard 0/1",
            Setting::ZeroBased => "--zero-based",
        }
    }

    fn advice(&self, cure: &Cure) -> String {
        let flag = self.name(cure.setting);
        let values = cure.values.join(" or ");
        match (cure.setting, values.as_str()) {
            (_, "") => format!("give {flag}"),
            (Setting::PixelKind, "Half") => format!("give {flag} f16"),
            (Setting::PixelKind, "BFloat16") => format!("give {flag} bf16"),
            (Setting::PixelKind, "Float") => format!("give {flag} f32"),
            _ => format!("give {flag} {values}"),
        }
    }
}

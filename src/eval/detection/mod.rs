//! Validation of detectors, by COCO's twelve figures.

mod answers;
mod figures;
mod matching;
mod report;
mod results;
mod run;
mod single;

pub use answers::Detections;
pub use report::DetectionReport;
pub(super) use single::single_images;

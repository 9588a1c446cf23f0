//! A detector's scores.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::figures::{self, Figures, NAMES};
use super::matching::ScoredImage;
use crate::error::Result;
use crate::eval::outcome::{Mergeable, Outcome, percent, report_methods};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::eval) struct Images {
    pub(super) scored: Vec<ScoredImage>,
    /// By category.
    pub(super) names: BTreeMap<u32, String>,
    #[serde(skip)]
    pub(super) figures: OnceLock<BTreeMap<u32, Figures>>,
}

impl Mergeable for Images {
    fn merge(mut self, other: Self) -> Result<Self> {
        self.scored.extend(other.scored);
        Ok(Self { figures: OnceLock::new(), ..self })
    }
}

/// The result of validating a detector. Printing it gives a summary. A figure is NaN where pycocotools has -1, since there is
/// no object of that size.
///
/// ```no_run
/// let report = tch_feed::eval::DetectionReport::of_files("instances_val2017.json", "results.json")?;
/// println!("mAP {:.3}, and at an overlap of one half {:.3}", report.map(), report.map50());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct DetectionReport(pub(super) Outcome<Images>);

report_methods!(DetectionReport, samples);

impl DetectionReport {
    fn of_categories(&self) -> &BTreeMap<u32, Figures> {
        self.0.counts.figures.get_or_init(|| figures::of_categories(&self.0.counts.scored))
    }

    /// COCO's twelve figures, as pycocotools' `stats`: mean average precision over the overlaps from 0.5 to 0.95, at 0.5, at
    /// 0.75, and for small, medium and large objects; then mean recall with 1, 10 and 100 detections, and for those three sizes.
    pub fn figures(&self) -> [f64; 12] {
        figures::means(self.of_categories())
    }

    /// The mean average precision over the overlaps from 0.5 to 0.95.
    pub fn map(&self) -> f64 {
        self.figures()[0]
    }

    /// The same at an overlap of 0.5.
    pub fn map50(&self) -> f64 {
        self.figures()[1]
    }

    /// The same at an overlap of 0.75.
    pub fn map75(&self) -> f64 {
        self.figures()[2]
    }

    /// The average precision of each class that has an object, with its name, or else its id.
    pub fn per_class(&self) -> Vec<(String, f64)> {
        let name =
            |category: &u32| self.0.counts.names.get(category).cloned().unwrap_or(category.to_string());
        self.of_categories().iter().map(|(category, figures)| (name(category), figures[0])).collect()
    }

    /// One line of JSON with `samples`, `skipped`, `random`, `map`, `map50`, `map75`, `map_small`, `map_medium`, `map_large`,
    /// `mar1`, `mar10`, `mar100`, `mar_small`, `mar_medium`, `mar_large` and `ap_by_class`. NaN is `null`.
    pub fn to_json(&self) -> String {
        let mut metrics = json!({ "ap_by_class": BTreeMap::from_iter(self.per_class()) });
        NAMES.into_iter().zip(self.figures()).for_each(|(name, figure)| metrics[name] = figure.into());
        self.0.to_json("samples", metrics)
    }
}

impl fmt::Display for DetectionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            self.figures().map(|figure| if figure.is_nan() { "none".into() } else { percent(figure) });
        let by_size = |first: usize| {
            format!("{} small, {} medium, {} large", shown[first], shown[first + 1], shown[first + 2])
        };
        let metrics = [
            ("mAP", format!("{} ({})", shown[0], by_size(3))),
            ("mAP 0.5", shown[1].clone()),
            ("mAP 0.75", shown[2].clone()),
            ("recall", format!("{} ({})", shown[8], by_size(9))),
            ("recall@1", shown[6].clone()),
            ("recall@10", shown[7].clone()),
        ];
        self.0.show(f, "samples", &metrics)
    }
}

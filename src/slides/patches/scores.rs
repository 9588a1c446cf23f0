//! Each patch's score, from a table of predictions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::set::PatchSet;
use super::table::open_table;
use crate::cure::{Setting, message};
use crate::error::Result;
use crate::logging::warning;
use crate::order::Digest;
use crate::slides::file::content_ids;

impl PatchSet {
    /// For each of these patches, a hash of its slide's content and its corner. It has 32 bits, so that a
    /// spreadsheet saves it unchanged. Patches of a slide that cannot be read have none.
    pub(crate) fn patch_hashes(&self, ids: &[i64]) -> Result<BTreeMap<i64, u32>> {
        let patches =
            || ids.iter().filter_map(|&id| Some((id, self.entries.get(usize::try_from(id).ok()?)?.patch())));
        let slides: BTreeSet<usize> = patches().map(|(_, patch)| patch.slide).collect();
        let contents = content_ids(slides.iter().map(|&slide| self.slides[slide].as_path()))?;
        let contents: BTreeMap<_, _> = slides.into_iter().zip(contents).collect();
        let hashes = patches().filter_map(|(id, patch)| {
            let content = contents[&patch.slide]?;
            Some((
                id,
                Digest::of([content.len, content.digest, patch.x as u64, patch.y as u64]).value() as u32,
            ))
        });
        Ok(hashes.collect())
    }

    /// Each patch's probability of `class`, for a [`heat_map`](Self::heat_map), from the predictions that a
    /// validation of this set saved. A table of your own needs the columns `id` and `score`. A patch with no row gets NaN.
    /// Predictions that were made from other slides or patches are refused.
    pub fn read_scores(&self, predictions: impl AsRef<Path>, class: usize) -> Result<Vec<f32>> {
        let path = predictions.as_ref();
        let mut table = open_table(path, &[&["id"]])?;
        let id = table.column(&["id"])?.expect("the header has it");
        let place = table.column(&["x"])?.zip(table.column(&["y"])?);
        let hash = table.column(&["patch_hash"])?;
        let own = table.column(&["score", &format!("probability_{class}")])?;
        let (score, prediction) = match (own, table.column(&["probability"])?, table.column(&["prediction"])?)
        {
            (Some(own), ..) => (own, None),
            (None, Some(probability), Some(prediction)) => (probability, Some(prediction)),
            _ => {
                return Err(table.header_error(format!(
                    "there is no column score or probability_{class}, nor prediction with probability"
                )));
            }
        };

        let mut scores = vec![f32::NAN; self.len()];
        let all: Vec<i64> = hash.map_or(Vec::new(), |_| (0..self.len() as i64).collect());
        let hashes = self.patch_hashes(&all)?;
        let mut rows = 0;
        while let Some(row) = table.next()? {
            rows += 1;
            let id = row.whole(id, i64::MAX)? as usize;
            let mismatch = |message: String| Err(row.error(message).hint(SAME_PATCHES));
            let Some(patch) = self.entries.get(id).map(|entry| entry.patch()) else {
                return mismatch(format!("the id is {id}, but there are only {} patches", self.len()));
            };
            let corner = (patch.x, patch.y);
            if let Some((x, y)) = place
                && [row.real(x)?, row.real(y)?] != [patch.x as f64, patch.y as f64]
            {
                return mismatch(format!("patch {id} is at {corner:?}, and not where this row says"));
            }
            if let Some(column) = hash.filter(|&column| !row.optional(column).is_empty())
                && let Some(&own) = hashes.get(&(id as i64))
                && row.whole(column, i64::MAX)? != i64::from(own)
            {
                return mismatch(format!(
                    "this prediction was made from another slide or place than patch {id}, which is at {corner:?} of {}",
                    self.slides[patch.slide].display()
                ));
            }
            if row.optional(score).eq_ignore_ascii_case("nan") {
                continue;
            }
            let probability = row.real(score)? as f32;
            scores[id] = match prediction.map(|column| row.whole(column, i64::MAX)).transpose()? {
                None => probability,
                // With two classes, the one that was predicted has at least a half.
                Some(predicted) if predicted > 1 || class > 1 || probability < 0.5 => {
                    let message = "with over two classes, the probability of the one predicted does not give the others'";
                    return Err(row
                        .error(message)
                        .hint(message!("save the predictions with {}", Setting::Details)));
                }
                Some(predicted) if predicted as usize == class => probability,
                Some(_) => 1.0 - probability,
            };
        }
        if place.is_none() && hash.is_none() && rows != self.len() {
            warning!(
                "{}: it has {rows} rows for {} patches, so its scores may be of other patches; {SAME_PATCHES}",
                path.display(),
                self.len()
            );
        }
        Ok(scores)
    }
}

const SAME_PATCHES: &str = "give the same slides and settings as for the predictions";

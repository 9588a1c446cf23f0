//! Overviews and heat maps of slides.

use std::path::Path;

use anyhow::{Result, bail};
use tch_feed::slides::{Patch, PatchSet};

use crate::arguments::{Preview, Slides};
use crate::context::Context;
use crate::destination::is_png;
use crate::output::print;

const LONGEST: usize = 1024;

impl Slides {
    /// `out` is the first slide's picture, or a folder for all.
    pub fn save_overviews(&self, context: &Context, flags: &Preview, out: &Path) -> Result<()> {
        let set = self.sized(self.patches(context)?)?;
        let scores =
            flags.heat_map.as_ref().map(|table| set.read_scores(table, flags.heat_class)).transpose()?;
        let draw = |slide| match &scores {
            Some(scores) => set.heat_map(slide, scores, LONGEST),
            None => set.preview(slide, LONGEST),
        };
        let failed: Vec<_> = set.failed_slides().into_iter().filter_map(|failure| failure.path).collect();
        let slides: Vec<_> =
            (0..set.slides().len()).filter(|&slide| !failed.contains(&set.slides()[slide])).collect();
        if is_png(out) {
            if slides.len() > 1 {
                log::info!("this shows the first of {} slides; for all, give --out a folder", slides.len());
            }
            return Ok(draw(slides.first().copied().unwrap_or(0))?.save(out)?);
        }
        let mut names: Vec<_> = slides.iter().map(|&slide| set.slide_name(slide)).collect();
        names.sort_unstable();
        if let Some(twins) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("two slides are called {:?}, so their pictures would have one name", twins[0]);
        }
        let mut saved = 0;
        for slide in slides {
            let mut name = set.slide_name(slide).to_owned();
            name.push(".png");
            match draw(slide) {
                Err(error) if context.flags.skip_errors && error.path() == Some(&set.slides()[slide]) => {
                    log::warn!("skipped the slide {error}")
                }
                picture => {
                    picture?.save(out.join(name))?;
                    saved += 1;
                }
            }
        }
        print(format!("{}: {saved} pictures", out.display()))
    }

    /// With the size and level of the flags for patches that have none.
    fn sized(&self, set: PatchSet) -> Result<PatchSet> {
        if self.tiles() {
            return Ok(set);
        }
        let sized = |patch: Patch| {
            let levelled = patch.level(patch.level.or(self.level).unwrap_or(0));
            if patch.size.is_some() { levelled } else { levelled.size(self.size()) }
        };
        Ok(PatchSet::new(set.slides(), set.patches().map(sized))?)
    }
}

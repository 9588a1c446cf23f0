//! The slide reader from its flags.

use anyhow::{Context as _, Result, bail, ensure};
use tch_feed::pixels::{Augment, Picture};
use tch_feed::slides::{SlideReader, StainNormalizer};

use crate::arguments::{Slides, StainMethod};
use crate::context::Context;
use crate::with::With;

impl Slides {
    pub fn reader(&self, context: &Context) -> Result<SlideReader> {
        let configure = self.reader_settings(context)?;
        let set = self.patches(context)?;
        let own = set
            .patches()
            .map(|patch| Some(patch.resize.unwrap_or(patch.size?[0])))
            .reduce(Option::and)
            .flatten();
        Ok(configure(SlideReader::new(set, context.phase(), self.size.or(own).unwrap_or(self.size()))))
    }

    pub(super) fn reader_settings(
        &self,
        context: &Context,
    ) -> Result<impl FnOnce(SlideReader) -> SlideReader> {
        ensure!(context.flags.split.is_none(), "slides have no splits");
        let mut augments = Vec::new();
        if context.flags.train {
            augments.extend([Augment::horizontal_flip(0.5), Augment::vertical_flip(0.5)]);
        }
        augments.extend(self.stain.map(Augment::stain));
        augments.extend(self.recipe.augment());
        let views = self.recipe.views()?;
        let normalizer = self.normalizer()?;
        let format = context.format(&self.pixels)?;
        Ok(move |reader| {
            let augmented = augments.into_iter().fold(reader, SlideReader::augment);
            augmented
                .with(self.level, SlideReader::level)
                .allow_outside(self.allow_outside)
                .with(self.mpp, SlideReader::mpp)
                .with(self.mpp_tolerance, SlideReader::mpp_tolerance)
                .with(self.resize, SlideReader::resize)
                .with(self.random_positions, SlideReader::random_positions)
                .concentric(self.concentric.clone())
                .icc(self.icc)
                .with(normalizer, SlideReader::normalize_stain)
                .views(views)
                .with(self.pixels.filter, SlideReader::filter)
                .own_jpeg_decoder(!self.pixels.no_own_jpeg)
                .direct(!self.no_direct)
                .snap_to_level(self.snap_to_level)
                .format(format)
        })
    }

    fn normalizer(&self) -> Result<Option<StainNormalizer>> {
        let (fit, target): (fn(&Picture) -> _, _) = match (self.stain_norm, &self.stain_target) {
            (None, _) => return Ok(None),
            (Some(StainMethod::Macenko), None) => return Ok(Some(StainNormalizer::macenko_standard())),
            (Some(StainMethod::Reinhard), None) => bail!("--stain-norm reinhard needs --stain-target"),
            (Some(StainMethod::Macenko), Some(target)) => (StainNormalizer::macenko, target),
            (Some(StainMethod::Reinhard), Some(target)) => (StainNormalizer::reinhard, target),
        };
        fit(&Picture::open(target)?).map(Some).with_context(|| target.display().to_string())
    }
}

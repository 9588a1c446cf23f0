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
    ) -> Result<impl Fn(SlideReader) -> SlideReader + use<>> {
        ensure!(context.flags.split.is_none(), "slides have no splits");
        let Self {
            level,
            mpp,
            mpp_tolerance,
            resize,
            random_positions,
            icc,
            no_direct,
            snap_to_level,
            allow_outside,
            ..
        } = *self;
        let flips = context.flags.train.then(|| [Augment::horizontal_flip(0.5), Augment::vertical_flip(0.5)]);
        let augments: Vec<_> = flips
            .into_iter()
            .flatten()
            .chain(self.stain.map(Augment::stain))
            .chain(self.recipe.augment())
            .collect();
        let views = self.recipe.views()?;
        let scales = self.concentric.clone();
        let normalizer = self.normalizer()?;
        let format = context.format(&self.pixels)?;
        let filter = self.pixels.filter;
        let uses_own_jpeg = !self.pixels.no_own_jpeg;
        Ok(move |reader| {
            let augmented = augments.iter().cloned().fold(reader, SlideReader::augment);
            augmented
                .with(level, SlideReader::level)
                .allow_outside(allow_outside)
                .with(mpp, SlideReader::mpp)
                .with(mpp_tolerance, SlideReader::mpp_tolerance)
                .with(resize, SlideReader::resize)
                .with(random_positions, SlideReader::random_positions)
                .concentric(scales.clone())
                .icc(icc)
                .with(normalizer, SlideReader::normalize_stain)
                .views(views.clone())
                .with(filter, SlideReader::filter)
                .own_jpeg_decoder(uses_own_jpeg)
                .direct(!no_direct)
                .snap_to_level(snap_to_level)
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

//! Stain normalisation as users choose it.

use super::macenko::{Stains, is_blank};
use super::reinhard::Moments;
use crate::error::{Error, Result};
use crate::pixels::Picture;
use crate::pixels::canvas::{Pixel, pixel};

/// Brings the colours of H&E patches to a target's. Each patch is measured by itself, as in torchstain. One with
/// under 2% of tissue stays as it is, and for Macenko's method so does one that shows a single stain.
///
/// ```no_run
/// use tch_feed::pixels::Picture;
/// use tch_feed::slides::{PatchSet, SlideReader, StainNormalizer};
///
/// let normalizer = StainNormalizer::macenko(&Picture::open("target.png")?)?;
/// let reader = SlideReader::eval(PatchSet::table("patches.csv")?, 256).normalize_stain(normalizer);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StainNormalizer(Target);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Macenko(Stains),
    Reinhard(Moments),
}

impl StainNormalizer {
    /// Macenko's method, with the stains of `target`.
    pub fn macenko(target: &Picture) -> Result<Self> {
        let stains = Stains::estimate(&tissue_of(target)?)
            .ok_or_else(|| Error::data("the stain target does not show two stains"))?;
        Ok(Self(Target::Macenko(stains)))
    }

    /// Macenko's method, with the stains that torchstain and others use where they are given no target.
    pub fn macenko_standard() -> Self {
        Self(Target::Macenko(Stains::USUAL))
    }

    /// Reinhard's method, with the mean and spread of `target` in CIELAB.
    pub fn reinhard(target: &Picture) -> Result<Self> {
        Ok(Self(Target::Reinhard(Moments::of_pixels(&tissue_of(target)?))))
    }

    pub(crate) fn change(&self, pixels: &mut [Pixel]) {
        match &self.0 {
            _ if is_blank(pixels) => {}
            Target::Macenko(target) => {
                Stains::estimate(pixels).iter().for_each(|own| own.change_into(target, pixels))
            }
            Target::Reinhard(target) => target.impose_on(pixels),
        }
    }

    /// Saved positions and feature files depend on this text.
    pub(crate) fn describe(&self) -> String {
        let (method, numbers) = match &self.0 {
            Target::Macenko(stains) => {
                ("macenko", [stains.colours.as_flattened(), &stains.strengths].concat())
            }
            Target::Reinhard(moments) => ("reinhard", [moments.means, moments.spreads].concat()),
        };
        numbers.iter().fold(method.into(), |text, number| format!("{text} {number:.3}"))
    }
}

fn tissue_of(target: &Picture) -> Result<Vec<Pixel>> {
    let pixels: Vec<Pixel> = target.pixels().iter().map(|&colour| pixel(colour)).collect();
    if is_blank(&pixels) { Err(Error::data("the stain target shows next to no tissue")) } else { Ok(pixels) }
}

//! The draw step: every random choice for one image, made from its size alone.

use super::augment::{Augmentations, Changes};
use super::decode::Header;
use super::geometry::{Crop, Geometry};
use super::resize::Filter;
use crate::error::{Result, require};
use crate::order::Fingerprint;
use crate::random::Rng;

/// What is to become of each image.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub geometry: Geometry,
    pub filter: Filter,
    pub dct_downscale: bool,
    pub augmentations: Augmentations,
}

/// What becomes of one image. It is decoded at `1 / shrink` of its size, cropped, and changed.
#[derive(Debug)]
pub(crate) struct Draws<'a> {
    pub shrink: usize,
    pub crop: Crop,
    pub changes: Changes<'a>,
}

impl Recipe {
    pub(crate) fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            filter: Filter::default(),
            dct_downscale: false,
            augmentations: Augmentations::default(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.geometry.check()?;
        self.augmentations.check(self.geometry.size())?;
        require!(
            !self.dct_downscale || cfg!(feature = "turbojpeg"),
            "DCT downscaling needs the turbojpeg feature"
        );
        Ok(())
    }

    /// Whether an image can come out differently from one time to the next.
    pub(crate) fn is_random(&self) -> bool {
        self.geometry.is_random() || !self.augmentations.0.is_empty()
    }

    /// The order of the draws is part of every released stream.
    pub(crate) fn draw(&self, header: Header, mut rng: Rng) -> Result<Draws<'_>> {
        let mut crop = self.geometry.draw(header.size, self.filter, &mut rng)?;
        let shrink = if self.dct_downscale && header.can_shrink { crop.shrink() } else { 1 };
        let changes = self.augmentations.draw(self.geometry.size(), rng);
        Ok(Draws { shrink, crop, changes })
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("geometry", format!("{} {}", self.geometry, self.filter));
        self.augmentations.fingerprint(fingerprint);
        if self.dct_downscale {
            fingerprint.set("dct_downscale", "on");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pixels::Augment;

    #[test]
    fn draws_are_a_value_that_needs_no_pixels() {
        let mut recipe = Recipe::new(Geometry::stretch(10, 10));
        recipe.dct_downscale = true;
        recipe.augmentations.0 = vec![
            Augment::horizontal_flip(1.0),
            Augment::vertical_flip(0.0),
            Augment::contrast(0.5..=0.5),
            Augment::custom(|_, _| unreachable!()),
            Augment::hue(0.1..=0.1),
        ];
        let draws = recipe.draw(Header { size: (45, 90), can_shrink: true }, Rng::new(0)).unwrap();
        assert_eq!(draws.shrink, 4);
        assert_eq!(format!("{:?}", draws.changes), r#"[Motion(FlipHorizontally), Contrast(0.5), "custom"]"#);
    }
}

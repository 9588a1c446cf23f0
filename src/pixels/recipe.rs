//! The draw step: every random choice for one image, made from its size alone.

use super::augment::{Augment, Changes, listed};
use super::canvas::Rect;
use super::canvas::motion::Motion;
use super::canvas::resize::Filter;
use super::decode::ImageHeader;
use super::geometry::Geometry;
use super::orientation::Orientation;
use super::trail::Trail;
use super::views::{View, Views, draw_all};
use crate::error::{Result, require};
use crate::order::Fingerprint;
use crate::random::Rng;

/// What is to become of each image.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub geometry: Geometry,
    pub filter: Filter,
    pub dct_downscale: bool,
    /// In the order in which they are applied.
    pub augmentations: Vec<Augment>,
    /// If there are any, their geometries stand in for the recipe's.
    pub groups: Vec<Views>,
}

/// What one image's draws are made from, apart from its size.
#[derive(Clone)]
pub(crate) struct Chance {
    pub rng: Rng,
    /// Anticlockwise, between the crop and the augmentations.
    pub quarter_turns: usize,
}

impl From<Rng> for Chance {
    fn from(rng: Rng) -> Self {
        Self { rng, quarter_turns: 0 }
    }
}

/// What becomes of one image. It is decoded at `1 / shrink` of its size, and each view is cropped and changed.
#[derive(Debug)]
pub(crate) struct Draws<'a> {
    pub size: (usize, usize),
    pub orientation: Orientation,
    pub shrink: usize,
    pub views: Vec<View<'a>>,
}

impl Draws<'_> {
    /// The area that has to be decoded.
    pub(crate) fn needs(&self) -> Option<Rect> {
        self.views.iter().map(|view| view.crop.resampling(self.shrink).needs()).reduce(Rect::hull)
    }

    /// The trail of the last view, whose changes made these motions.
    pub(crate) fn into_trail(mut self, motions: Vec<Motion>) -> Trail {
        let crop = self.views.pop().expect("a recipe has a view").crop;
        Trail { size: self.size, orientation: self.orientation, crop, motions, on_slide: None }
    }
}

impl Recipe {
    pub(crate) fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            filter: Filter::default(),
            dct_downscale: false,
            augmentations: Vec::new(),
            groups: Vec::new(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !self.has_views() {
            self.geometry.check()?;
            self.augmentations.iter().try_for_each(|augment| augment.check(self.geometry.size()))?;
        }
        self.groups.iter().try_for_each(|group| group.check(&self.augmentations))?;
        require!(
            !self.dct_downscale || cfg!(feature = "turbojpeg"),
            "DCT downscaling needs the turbojpeg feature"
        );
        Ok(())
    }

    pub(crate) fn has_views(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Whether an image has one crop, which is the same every time.
    pub(crate) fn has_fixed_crop(&self) -> bool {
        !self.has_views() && !self.geometry.is_random()
    }

    /// Whether an image can come out differently from one time to the next.
    pub(crate) fn is_random(&self) -> bool {
        !self.has_fixed_crop() || !self.augmentations.is_empty()
    }

    /// The order of the draws is part of every released stream.
    pub(crate) fn draw(
        &self,
        header: ImageHeader,
        Chance { mut rng, quarter_turns }: Chance,
    ) -> Result<Draws<'_>> {
        let mut views = if self.has_views() {
            draw_all(&self.groups, &self.augmentations, header.size, self.filter, rng)?
        } else {
            let crop = self.geometry.draw(header.size, self.filter, &mut rng)?;
            let mut changes = Changes::of(self.augmentations.iter(), self.geometry.size(), rng);
            if let Some(turn) = Motion::quarter_turns(quarter_turns, self.geometry.size()) {
                changes.begin_with(turn);
            }
            vec![View { crop, changes }]
        };
        let may_shrink = self.dct_downscale && header.can_shrink;
        let shrink =
            views.iter().map(|view| view.crop.most_shrink()).min().filter(|_| may_shrink).unwrap_or(1);
        let lead = header.orientation.lead(header.size, shrink);
        views.iter_mut().for_each(|view| view.crop.lead = lead);
        Ok(Draws { size: header.size, orientation: header.orientation, shrink, views })
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let Self { geometry, filter, .. } = self;
        fingerprint.set_sized("geometry", format!("{geometry} {filter}"), format!("{geometry:#} {filter}"));
        self.fingerprint_views(fingerprint);
        self.fingerprint_augmentations(fingerprint);
        if self.dct_downscale {
            fingerprint.set("dct_downscale", "on");
        }
    }

    pub(crate) fn fingerprint_views(&self, fingerprint: &mut Fingerprint) {
        if self.has_views() {
            let sized = self.groups.iter().map(|group| group.describe(format!("{}", group.geometry)));
            let open = self.groups.iter().map(|group| group.describe(format!("{:#}", group.geometry)));
            fingerprint.set_sized("views", String::from_iter(sized), String::from_iter(open));
        }
    }

    pub(crate) fn fingerprint_augmentations(&self, fingerprint: &mut Fingerprint) {
        if !self.augmentations.is_empty() {
            fingerprint.set("augmentation", listed(&self.augmentations));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_are_a_value_that_needs_no_pixels() {
        let mut recipe = Recipe::new(Geometry::stretch(10, 10));
        recipe.dct_downscale = true;
        recipe.augmentations = vec![
            Augment::horizontal_flip(1.0),
            Augment::vertical_flip(0.0),
            Augment::contrast(0.5..=0.5),
            Augment::custom(|_, _| unreachable!()),
            Augment::hue(0.1..=0.1),
        ];
        let draws = recipe
            .draw(
                ImageHeader { size: (45, 90), can_shrink: true, orientation: Orientation::default() },
                Rng::new(0).into(),
            )
            .unwrap();
        assert_eq!(draws.shrink, 4);
        assert_eq!(
            format!("{:?}", draws.views[0].changes),
            r#"[Motion(FlipHorizontally), Contrast(0.5), "custom"]"#
        );
    }
}

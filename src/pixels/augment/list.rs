//! A reader's augmentations.

use super::draw::Changes;
use super::operation::{Augment, listed};
use crate::error::Result;
use crate::order::Fingerprint;
use crate::random::Rng;

/// In the order in which they are applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Augmentations(pub Vec<Augment>);

impl Augmentations {
    pub(crate) fn check(&self, size: (usize, usize)) -> Result<()> {
        self.0.iter().try_for_each(|augment| augment.check(size))
    }

    pub(crate) fn draw(&self, size: (usize, usize), rng: Rng) -> Changes<'_> {
        Changes::of(self.0.iter(), size, rng)
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        if !self.0.is_empty() {
            fingerprint.set("augmentation", listed(&self.0));
        }
    }
}

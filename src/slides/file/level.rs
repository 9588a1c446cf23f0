//! A slide's pyramid.

use crate::cure::{Message, Setting, message};
use crate::error::{Result, require};

/// One level of a slide's pyramid.
///
/// ```no_run
/// for level in tch_feed::slides::Slide::open("a.svs")?.levels() {
///     println!("{} x {}, shrunk {} times", level.width, level.height, level.downsample);
/// }
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Level {
    /// Its width in its own pixels.
    pub width: usize,
    /// Its height in its own pixels.
    pub height: usize,
    /// The level 0 pixels to one of its own. It is seldom a whole number.
    pub downsample: f64,
}

/// The share by which a level's scale may differ from the one wanted, so that 4.003 counts as 4.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tolerance(pub f64);

impl Tolerance {
    pub(crate) const DEFAULT: Self = Self(0.01);

    pub(crate) fn check(self) -> Result<()> {
        require!(
            (0.0..1.0).contains(&self.0),
            "the tolerance of the mpp is {}, but must be a share below 1, such as 0.05",
            self.0
        );
        Ok(())
    }

    pub(super) fn factor(self) -> f64 {
        1.0 + self.0
    }

    pub(super) fn allows(self, ratio: f64) -> bool {
        (1.0 / self.factor()..=self.factor()).contains(&ratio)
    }
}

/// Whether two scales, in any one unit, are those of one magnification. Scanners of one differ by less than a fifth.
pub(crate) fn are_one_magnification(a: f64, b: f64) -> bool {
    a.max(b) <= 1.2 * a.min(b)
}

/// The advice for patches whose scales differ.
pub(crate) fn one_scale() -> Message {
    message!(
        "read all at one scale with {}, or if a level is meant, name it with {}",
        Setting::GridMpp,
        Setting::GridLevel
    )
}

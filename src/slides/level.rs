//! A slide's pyramid.

/// One level of a slide's pyramid.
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

//! Annotated regions as polygons with holes.

use std::ops::Range;

use crate::error::{Result, bad_data};

pub(super) const UNCLASSIFIED: &str = "unclassified";
const FARTHEST: f64 = u32::MAX as f64;
/// A ring's edges are grouped into stretches of so many, so that a horizontal line can skip each stretch that it misses.
const STRETCH: usize = 32;

/// x and y.
pub(super) type Point = [f64; 2];

/// The outlines that a file holds, and the number of its points and lines, which enclose nothing.
#[derive(Default)]
pub(super) struct Drawn {
    pub outlines: Vec<Outline>,
    pub without_area: usize,
}

/// What a region is, apart from its shape.
#[derive(Clone, Copy)]
pub(super) struct Meaning<'a> {
    pub class: &'a str,
    /// Whether a program found it, as it does cells.
    pub is_detection: bool,
}

impl Drawn {
    /// `rings` are the outline, and then its holes.
    pub(super) fn add(&mut self, meaning: Meaning, rings: Vec<Vec<Point>>) -> Result<()> {
        if let Some(far) = rings.iter().flatten().flatten().find(|value| value.abs() > FARTHEST) {
            bad_data!("the coordinate {far:e} is over the limit of {FARTHEST}");
        }
        let mut rings = rings.into_iter();
        match rings.next().and_then(Ring::new) {
            None => self.without_area += 1,
            Some(outer) => self.outlines.push(Outline {
                class: meaning.class.into(),
                is_detection: meaning.is_detection,
                area: area(&outer.points),
                bounds: bounds(&outer.points),
                outer,
                holes: rings.filter_map(Ring::new).collect(),
            }),
        }
        Ok(())
    }
}

pub(super) fn area(points: &[Point]) -> f64 {
    let edges = points.iter().zip(points.iter().cycle().skip(1));
    edges.map(|(a, b)| a[0] * b[1] - b[0] * a[1]).sum::<f64>().abs() / 2.0
}

/// The least and the greatest x and y.
pub(super) fn bounds(points: &[Point]) -> [Point; 2] {
    let extreme = |start: f64, pick: fn(f64, f64) -> f64| {
        points.iter().fold([start; 2], |a, b| [pick(a[0], b[0]), pick(a[1], b[1])])
    };
    [extreme(f64::MAX, f64::min), extreme(f64::MIN, f64::max)]
}

pub(super) fn overlap([low, high]: [Point; 2], [other_low, other_high]: [Point; 2]) -> bool {
    (0..2).all(|axis| low[axis] < other_high[axis] && other_low[axis] < high[axis])
}

#[derive(Debug)]
struct Ring {
    /// The first point is repeated at the end.
    points: Vec<Point>,
    /// The range of y that each stretch of edges covers.
    spans: Vec<Range<f64>>,
}

impl Ring {
    fn new(mut points: Vec<Point>) -> Option<Self> {
        if points.len() < 3 {
            return None;
        }
        points.push(points[0]);
        let mut ring = Self { points, spans: Vec::new() };
        let span = |[low, high]: [Point; 2]| low[1]..high[1];
        ring.spans = ring.stretches().map(bounds).map(span).collect();
        Some(ring)
    }

    fn stretches(&self) -> impl Iterator<Item = &[Point]> {
        let last = self.points.len() - 1;
        (0..last).step_by(STRETCH).map(move |first| &self.points[first..=last.min(first + STRETCH)])
    }

    /// The x at which its edges cross the line at `y`.
    fn crossings(&self, y: f64) -> impl Iterator<Item = f64> {
        let near = self.stretches().zip(&self.spans).filter(move |(_, span)| span.contains(&y));
        near.flat_map(|(points, _)| points.iter().zip(&points[1..]))
            .filter(move |(a, b)| (a[1] > y) != (b[1] > y))
            .map(move |(a, b)| a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]))
    }

    fn contains(&self, [x, y]: Point) -> bool {
        self.crossings(y).filter(|&crossing| x < crossing).count() % 2 == 1
    }

    /// Sets the cells that lie inside, whose centres are at `xs` on the line at `y`.
    fn mark(&self, xs: &[f64], y: f64, cells: &mut [bool], value: bool) {
        let mut crossings: Vec<f64> = self.crossings(y).collect();
        crossings.sort_by(f64::total_cmp);
        for pair in crossings.as_chunks::<2>().0 {
            let [from, to] = pair.map(|crossing| xs.partition_point(|&x| x < crossing));
            cells[from..to].fill(value);
        }
    }
}

#[derive(Debug)]
pub(super) struct Outline {
    pub class: String,
    pub is_detection: bool,
    pub area: f64,
    pub bounds: [Point; 2],
    outer: Ring,
    holes: Vec<Ring>,
}

impl Outline {
    pub(super) fn contains(&self, point: Point) -> bool {
        self.outer.contains(point) && !self.holes.iter().any(|hole| hole.contains(point))
    }

    /// [`contains`](Self::contains) for a row of points, at the rising `xs`.
    pub(super) fn contains_each(&self, xs: &[f64], y: f64, answers: &mut [bool]) {
        answers.fill(false);
        self.outer.mark(xs, y, answers, true);
        self.holes.iter().for_each(|hole| hole.mark(xs, y, answers, false));
    }
}

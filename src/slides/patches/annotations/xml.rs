//! The XML of ASAP and of Aperio's ImageScope.

use std::f64::consts::TAU;

use roxmltree::{Document, Node};

use super::outline::{Drawn, Meaning, Point, UNCLASSIFIED, area, bounds, overlap};
use crate::error::{Error, Result, bad_data};

/// The same as serde_json's limit.
const DEEPEST: usize = 128;

pub(super) fn read(text: &str) -> Result<Drawn> {
    let document = Document::parse(text).map_err(|e| Error::data(format!("the XML cannot be read: {e}")))?;
    if document.descendants().any(|node| node.ancestors().nth(DEEPEST).is_some()) {
        bad_data!("the XML is nested deeper than the limit of {DEEPEST}");
    }
    let root = document.root_element();
    let add = match root.tag_name().name() {
        "ASAP_Annotations" => add_asap,
        "Annotations" if within(root, "Coordinate").next().is_none() => add_imagescope_layer,
        other => bad_data!("this is neither ASAP's XML nor ImageScope's: its root is <{other}>"),
    };
    let mut drawn = Drawn::default();
    within(root, "Annotation").try_for_each(|annotation| add(&mut drawn, annotation))?;
    Ok(drawn)
}

fn within<'a>(node: Node<'a, 'a>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants().filter(move |inner| inner.has_tag_name(tag))
}

fn text<'a>(node: Node<'a, 'a>, attribute: &str) -> Option<&'a str> {
    node.attribute(attribute).map(str::trim).filter(|text| !text.is_empty())
}

/// Both programs write a decimal comma under some locales.
fn number(node: Node, attribute: &str) -> Option<f64> {
    text(node, attribute)?.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

fn point(node: Node) -> Result<Point> {
    number(node, "X").zip(number(node, "Y")).map(Point::from).ok_or_else(|| {
        let line = node.document().text_pos_at(node.range().start).row;
        Error::data(format!("a {} has no numbers for X and Y", node.tag_name().name())).on_line(line.into())
    })
}

fn add_asap(drawn: &mut Drawn, annotation: Node) -> Result<()> {
    let mut coordinates: Vec<_> =
        within(annotation, "Coordinate").map(|node| (number(node, "Order").unwrap_or(0.0), node)).collect();
    coordinates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let points = coordinates.into_iter().map(|(_, node)| point(node)).collect::<Result<_>>()?;
    let encloses = !matches!(annotation.attribute("Type"), Some("Dot" | "PointSet" | "Measurement"));
    let class = annotation
        .attribute("PartOfGroup")
        .filter(|group| !matches!(*group, "" | "None"))
        .unwrap_or(UNCLASSIFIED);
    drawn.add(Meaning { class, is_detection: false }, if encloses { vec![points] } else { Vec::new() })
}

/// A negative region is a hole in the larger ones of its layer.
fn add_imagescope_layer(drawn: &mut Drawn, layer: Node) -> Result<()> {
    const ALGORITHM_RESULTS: &str = "3";
    let is_detection = layer.attribute("Type") == Some(ALGORITHM_RESULTS);
    let layer_name = text(layer, "Name").or_else(|| description(layer));
    let unnamed = format!("layer {}", text(layer, "Id").unwrap_or("1"));
    let is_negative = |region: &Node| region.attribute("NegativeROA") == Some("1");
    let (negative, positive): (Vec<_>, Vec<_>) = within(layer, "Region").partition(is_negative);
    let holes = negative.into_iter().map(imagescope_shape).collect::<Result<Vec<_>>>()?;
    let measures: Vec<_> = holes.iter().map(|hole| (bounds(hole), area(hole))).collect();
    for region in positive {
        let class = layer_name.or(text(region, "Text")).or_else(|| description(region)).unwrap_or(&unnamed);
        let outer = imagescope_shape(region)?;
        let outer_bounds = bounds(&outer);
        let outer_area = area(&outer);
        let own = holes
            .iter()
            .zip(&measures)
            .filter(|(_, (bounds, area))| *area < outer_area && overlap(*bounds, outer_bounds));
        let rings = [outer].into_iter().chain(own.map(|(hole, _)| hole.clone()));
        drawn.add(Meaning { class, is_detection }, rings.collect())?;
    }
    Ok(())
}

/// In ImageScope, people type a class as the value of the attribute `Description`, or rename that attribute to it.
fn description<'a>(node: Node<'a, 'a>) -> Option<&'a str> {
    let attributes = node.children().find(|child| child.has_tag_name("Attributes"))?;
    let first = within(attributes, "Attribute").next()?;
    let renamed = text(first, "Name").filter(|name| *name != "Description" && name.parse::<u32>().is_err());
    text(first, "Value").or(renamed)
}

fn imagescope_shape(region: Node) -> Result<Vec<Point>> {
    const ELLIPSE_POINTS: usize = 256;
    let points = within(region, "Vertex").map(point).collect::<Result<Vec<_>>>()?;
    let [[left, top], [right, bottom]] = bounds(&points);
    let on_ellipse = |step: usize| {
        let (sin, cos) = (TAU * step as f64 / ELLIPSE_POINTS as f64).sin_cos();
        [(left + right + (right - left) * cos) / 2.0, (top + bottom + (bottom - top) * sin) / 2.0]
    };
    Ok(match (region.attribute("Type"), points.len()) {
        (Some("1"), 2) => vec![[left, top], [right, top], [right, bottom], [left, bottom]],
        (Some("2"), 2) => (0..ELLIPSE_POINTS).map(on_ellipse).collect(),
        // Arrows, rulers and plots.
        (Some("3" | "4" | "5"), _) => Vec::new(),
        _ => points,
    })
}

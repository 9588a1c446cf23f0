//! QuPath's GeoJSON.

use serde_json::Value;

use super::outline::{Drawn, Meaning, Point, UNCLASSIFIED};
use crate::error::{Error, Result, bad_data};

pub(super) fn read(text: &str) -> Result<Drawn> {
    let json = serde_json::from_str(&with_nulls(text))
        .map_err(|e| Error::data(format!("this is neither GeoJSON nor XML: {e}")))?;
    let mut drawn = Drawn::default();
    add(&mut drawn, &json, Meaning { class: UNCLASSIFIED, is_detection: false })?;
    Ok(drawn)
}

/// QuPath writes a measurement that it lacks as a bare `NaN` or `Infinity`, which JSON does not have.
fn with_nulls(text: &str) -> String {
    let mut json = String::with_capacity(text.len());
    let mut is_in_string = false;
    for piece in text.split_inclusive('"') {
        if is_in_string {
            json += piece;
        } else {
            json += &piece.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null");
        }
        // A quote after an odd number of backslashes belongs to its string.
        let backslashes = piece.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        is_in_string = !is_in_string || backslashes % 2 == 1;
    }
    json
}

/// serde_json refuses nesting deeper than 128, which bounds this recursion.
fn add(drawn: &mut Drawn, json: &Value, meaning: Meaning) -> Result<()> {
    match json["type"].as_str() {
        None if json.is_array() => list(json)?.iter().try_for_each(|part| add(drawn, part, meaning))?,
        Some("FeatureCollection") => add(drawn, &json["features"], meaning)?,
        Some("GeometryCollection") => add(drawn, &json["geometries"], meaning)?,
        Some("Feature") if json["geometry"].is_null() => drawn.without_area += 1,
        Some("Feature") => {
            let class = class(&json["properties"]);
            let class = class.as_deref().unwrap_or(meaning.class);
            add(drawn, &json["geometry"], Meaning { class, is_detection: is_detection(json) })?;
        }
        Some("Polygon") => drawn.add(meaning, polygon(&json["coordinates"])?)?,
        Some("MultiPolygon") => {
            list(&json["coordinates"])?.iter().try_for_each(|part| drawn.add(meaning, polygon(part)?))?
        }
        Some("Point" | "MultiPoint" | "LineString" | "MultiLineString") => drawn.without_area += 1,
        other => bad_data!("this is not GeoJSON: an object has the type {:?}", other.unwrap_or("")),
    }
    Ok(())
}

fn class(properties: &Value) -> Option<String> {
    let given = &properties["classification"];
    let simple = given["name"].as_str().or(given.as_str()).map(String::from);
    let derived =
        || Some(given["names"].as_array()?.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": "));
    let own_name = || properties["name"].as_str().filter(|name| !name.is_empty()).map(String::from);
    simple.or_else(derived).or_else(own_name)
}

/// QuPath has said what an object is in three places, from one version to the next.
fn is_detection(feature: &Value) -> bool {
    const KINDS: [&str; 5] = ["detection", "cell", "tile", "tmacore", "tma_core"];
    const OLD_KINDS: [&str; 4] = ["PathDetectionObject", "PathCellObject", "PathTileObject", "TMACoreObject"];
    let properties = &feature["properties"];
    match properties["objectType"].as_str().or(properties["object_type"].as_str()) {
        Some(kind) => KINDS.iter().any(|known| known.eq_ignore_ascii_case(kind)),
        None => feature["id"].as_str().is_some_and(|id| OLD_KINDS.contains(&id)),
    }
}

fn list(json: &Value) -> Result<&Vec<Value>> {
    json.as_array().ok_or_else(|| Error::data("a list of features, rings or coordinates is missing"))
}

fn polygon(json: &Value) -> Result<Vec<Vec<Point>>> {
    list(json)?.iter().map(|ring| list(ring)?.iter().map(point).collect()).collect()
}

fn point(json: &Value) -> Result<Point> {
    json[0]
        .as_f64()
        .zip(json[1].as_f64())
        .map(Point::from)
        .ok_or_else(|| Error::data("a coordinate is not two numbers"))
}

//! What annotations mean: whose coordinates, which objects, and the masks drawn from them.

use serde_json::{Value, json};
use tch_feed::pixels::{Affine, Augment};
use tch_feed::slides::{Annotations, Grid, Patch, PatchSet, Slide, SlideReader};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Rng, eval};

#[cfg(feature = "cli")]
use crate::command::*;
use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;

pub fn square(x: usize, y: usize, side: usize, properties: Value) -> Value {
    let ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side]];
    json!({"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": [ring]}})
}

pub fn classed(x: usize, y: usize, side: usize, class: &str) -> Value {
    square(x, y, side, json!({"classification": {"name": class}}))
}

fn load(folder: &Folder, text: impl ToString) -> Annotations {
    Annotations::load(folder.write("a.txt", text.to_string())).unwrap()
}

fn grid(folder: &Folder, pyramid: Pyramid) -> PatchSet {
    let slide = Slide::open(folder.write("a.tif", pyramid.bytes())).unwrap();
    PatchSet::grid(&[slide], &Grid::new(128).min_tissue(0.0)).unwrap()
}

fn labelled(set: &PatchSet, annotations: Annotations) -> String {
    let set = set.label_by(&[annotations], None).unwrap();
    let show =
        |(patch, label): (Patch, i64)| format!("{},{} {}", patch.x, patch.y, set.classes()[label as usize]);
    set.patches().zip(set.labels()).map(show).collect::<Vec<_>>().join("; ")
}

#[test]
fn qupath_counts_from_the_scanned_area_and_asap_from_the_slide() {
    let folder = Folder::new();
    let set = grid(&folder, Pyramid { leica_offset: Some(1000), levels: 1, ..Pyramid::default() });
    let cropped = load(&folder, classed(128, 0, 128, "A"));
    assert_eq!(labelled(&set, cropped.clone()), "1128,1000 A");
    refused(
        set.label_by(&[cropped.count_from_slide_corner(true)], None),
        &["a.txt", "miss the slide", "512 x 384 pixels from (1000, 1000)"],
    );
    let uncropped = load(&folder, classed(1128, 1000, 128, "A"));
    assert_eq!(labelled(&set, uncropped.clone().count_from_slide_corner(true)), "1128,1000 A");
    refused(set.keep_annotated(&[uncropped]), &["miss the slide", "Annotations::count_from_slide_corner"]);
    let corners =
        r#"<Coordinate X="1000" Y="1000"/><Coordinate X="1200" Y="1000"/><Coordinate X="1000" Y="1180"/>"#;
    let asap =
        format!(r#"<ASAP_Annotations><Annotation PartOfGroup="B">{corners}</Annotation></ASAP_Annotations>"#);
    assert_eq!(labelled(&set, load(&folder, asap)), "1000,1000 B");
}

#[test]
fn detections_label_nothing_unless_asked_and_a_name_stands_in_for_a_class() {
    let folder = Folder::new();
    let set = grid(&folder, Pyramid::default());
    let mut old_cell = classed(180, 50, 20, "Immune");
    old_cell["id"] = "PathCellObject".into();
    let objects = json!([
        square(
            0,
            0,
            128,
            json!({"objectType": "annotation", "name": "first", "classification": {"name": "Tumor"}})
        ),
        square(50, 50, 20, json!({"objectType": "cell"})),
        square(128, 0, 128, json!({"name": "Stroma"})),
        old_cell,
    ]);
    assert_eq!(labelled(&set, load(&folder, &objects)), "0,0 Tumor; 128,0 Stroma");
    assert_eq!(labelled(&set, load(&folder, &objects).detections(true)), "0,0 unclassified; 128,0 Immune");
}

pub fn imagescope() -> String {
    let region = |attributes: &str, points: &[[usize; 2]]| {
        let vertices: String =
            points.iter().map(|[x, y]| format!(r#"<Vertex X="{x}" Y="{y}" Z="0"/>"#)).collect();
        format!("<Region {attributes}><Attributes/><Vertices>{vertices}</Vertices></Region>")
    };
    let layer = |attributes: &str, description: &str, regions: &[String]| {
        format!(
            "<Annotation {attributes}><Attributes>{description}</Attributes><Regions>{}</Regions></Annotation>",
            regions.concat()
        )
    };
    let whole = region(r#"Type="1""#, &[[0, 0], [300, 0], [300, 100], [0, 100]]);
    let hole = region(r#"Type="0" NegativeROA="1""#, &[[100, 10], [200, 10], [200, 90], [100, 90]]);
    let island = region(r#"Type="1""#, &[[140, 40], [160, 60]]);
    let ellipse = region(r#"Type="2""#, &[[0, 100], [200, 200]]);
    let ruler = region(r#"Type="4""#, &[[0, 0], [9, 9]]);
    let layers = [
        layer(r#"Id="1" Name="Tumour""#, "", &[whole, hole, island, ruler]),
        layer(r#"Id="2" Name="""#, r#"<Attribute Name="CaP" Value=""/>"#, &[ellipse]),
        layer(
            r#"Id="3" Name="""#,
            r#"<Attribute Name="Description" Value=""/>"#,
            &[region(r#"Type="1""#, &[[0, 200], [9, 209]])],
        ),
    ];
    format!("<Annotations>{}</Annotations>", layers.concat())
}

#[test]
fn imagescopes_layers_holes_and_ellipses_are_read() {
    let folder = Folder::new();
    let annotations = load(&folder, imagescope());
    let found = [[50, 50], [120, 50], [150, 50], [10, 150], [10, 110], [5, 205]]
        .map(|[x, y]| annotations.class_at(x.into(), y.into()));
    assert_eq!(found, [Some("Tumour"), None, Some("Tumour"), Some("CaP"), None, Some("layer 3")]);
}

#[test]
#[cfg(feature = "cli")]
fn given_classes_are_numbered_alike_on_every_slide() {
    let folder = Folder::new();
    folder.write("a.svs", Pyramid::default().bytes());
    folder.write("a.json", classed(0, 0, 256, "Tumor").to_string());
    folder.write("names.txt", "Stroma\nTumor\n");
    folder.write("t.csv", "slide,x,y,size\na.svs,0,0,256\n");
    for arguments in [
        "a.svs --min-tissue 0 --classes names.txt",
        "a.svs --min-tissue 0 --classes Stroma,Tumor",
        "t.csv --classes names.txt",
    ] {
        assert_eq!(ints(&dump(&folder, &format!("slides {arguments} --annotations a.json"))["labels"]), [1]);
    }
    let (succeeded, message) = attempt(&folder, "", "bench slides a.svs --annotations a.json --classes A,B");
    assert!(!succeeded && message.contains("a.json: the class \"Tumor\" is not among"), "{message}");
}

/// Star-shaped outlines of up to 200 corners, each with its class's number.
fn stars(rng: &mut Rng) -> Vec<(usize, Vec<[f64; 2]>)> {
    let star = |_| {
        let centre = [rng.uniform(0.0, 512.0), rng.uniform(0.0, 384.0)];
        let reach = rng.uniform(5.0, 150.0);
        let corners = 3 + rng.below(198);
        let class = 1 + rng.below(3);
        let corner = |step: usize| {
            let (sin, cos) = (std::f64::consts::TAU * step as f64 / corners as f64).sin_cos();
            let radius = reach * rng.uniform(0.4, 1.0);
            [centre[0] + radius * cos, centre[1] + radius * sin]
        };
        (class, (0..corners).map(corner).collect())
    };
    (0..40).map(star).collect()
}

/// The plain version: the smallest outline that winds around the point.
fn plain_class(stars: &[(usize, Vec<[f64; 2]>)], [x, y]: [f64; 2]) -> usize {
    let total = |points: &[[f64; 2]], term: fn(f64, f64) -> f64| {
        let edges = points
            .iter()
            .zip(points.iter().cycle().skip(1))
            .map(|(a, b)| [a[0] - x, a[1] - y, b[0] - x, b[1] - y]);
        edges.map(|[ax, ay, bx, by]| term(ax * by - ay * bx, ax * bx + ay * by)).sum::<f64>().abs()
    };
    let around = stars.iter().filter(|(_, points)| total(points, f64::atan2) > 1.0);
    around
        .min_by(|a, b| total(&a.1, |cross, _| cross).total_cmp(&total(&b.1, |cross, _| cross)))
        .map_or(0, |star| star.0)
}

#[test]
fn masks_and_labels_equal_a_search_of_every_outline() {
    let folder = Folder::new();
    let path = folder.write("a.svs", Pyramid::default().bytes());
    let stars = stars(&mut Rng::new(3));
    let feature = |(class, points): &(usize, Vec<[f64; 2]>)| json!({"type": "Feature", "properties": {"name": class.to_string()}, "geometry": {"type": "Polygon", "coordinates": [points]}});
    let annotations = [load(&folder, json!(stars.iter().map(feature).collect::<Vec<_>>()))];
    let set = PatchSet::new([path], [Patch::new(0, 10, 20).level(1).size(160)]).unwrap();
    let masked = set.with_masks(&annotations, &["0", "1", "2", "3"]).unwrap();
    let masks = ints(&first(SlideReader::eval(masked, 160).resize(40).loader()).masks.unwrap());
    for (at, &id) in masks.iter().enumerate() {
        let [x, y] = [10 + 8 * (at % 40) + 4, 20 + 8 * (at / 40) + 4].map(|value| value as f64);
        assert_eq!(id as usize, plain_class(&stars, [x, y]), "{x} {y}");
        assert_eq!(annotations[0].class_at(x, y).unwrap_or("0"), id.to_string());
    }
    assert!((0..4).all(|id| masks.contains(&id)));
}

#[test]
fn masks_follow_their_patches_motions_and_are_scored() {
    let folder = Folder::new();
    let set = grid(&folder, Pyramid { glass: 192, ..Pyramid::default() });
    let annotations = [load(&folder, classed(192, 0, 384, "tissue"))];
    refused(set.clone().with_masks(&annotations, &["glass"]), &["a.txt", "\"tissue\" is not among"]);
    let set = set.with_masks(&annotations, &["glass", "tissue"]).unwrap();
    let shift = Augment::affine(Affine::new().translate(0.25..=0.25, 0.0..=0.0));
    let reader = SlideReader::eval(set, 128).format(raw()).augment(Augment::quarter_turns()).augment(shift);
    let loader = reader.clone().loader().build().unwrap();
    let is_glass = |images: &Tensor| images.amin(1, true).ge(228);
    let report = eval::segment(&loader, |images| Ok(0.5 - is_glass(images).to_kind(Kind::Float))).unwrap();
    assert!(report.mean_iou() > 0.97, "{report}");
    assert_eq!(report.per_class().iter().map(|class| class.samples).sum::<u64>(), 12 * 128 * 96);
    refused(reader.augment(Augment::custom(|_, _| Ok(()))).loader().build(), &["cannot follow a custom"]);
}

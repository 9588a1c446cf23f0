//! Where patches come from, and what is made of them: tables, grids, annotations and feature files.

use std::path::PathBuf;

use tch_feed::rand::seq::SliceRandom;
use tch_feed::slides::{Annotations, Extraction, Grid, Patch, PatchSet, Slide, SlideReader};
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;

/// A slide of 512 by 384 whose left half is glass.
fn slide(folder: &Folder, name: &str) -> [Slide; 1] {
    [Slide::open(folder.write(name, Pyramid { glass: 256, ..Pyramid::default() }.bytes())).unwrap()]
}

fn corners(set: &PatchSet) -> Vec<(usize, usize)> {
    set.patches().map(|patch| (patch.x, patch.y)).collect()
}

fn contents(set: &PatchSet) -> Vec<(PathBuf, Patch, i64)> {
    set.patches()
        .zip(set.labels())
        .map(|(patch, label)| (set.slides()[patch.slide].clone(), patch, label))
        .collect()
}

#[test]
fn a_grid_keeps_whole_patches_of_tissue() {
    let folder = Folder::new();
    let slides = slide(&folder, "a.svs");
    let grid = |grid: Grid| PatchSet::grid(&slides, &grid).unwrap();
    assert_eq!(corners(&grid(Grid::new(150))), [(150, 0), (300, 0), (150, 150), (300, 150)]);
    assert_eq!(corners(&grid(Grid::new(150).min_tissue(0.5))), [(300, 0), (300, 150)]);
    assert_eq!(corners(&grid(Grid::new(192).level(1).overlap(128).min_tissue(0.0))), [(0, 0), (128, 0)]);
    let by_mpp = grid(Grid::new(100).mpp(1.5).min_tissue(0.0)).patches().collect::<Vec<_>>();
    assert_eq!(
        by_mpp.iter().map(|p| (p.level, p.size, p.resize)).collect::<Vec<_>>(),
        [(Some(1), Some([150; 2]), Some(100))]
    );
    refused(PatchSet::grid(&slides, &Grid::new(8).overlap(8)), &["stride"]);
    refused(PatchSet::grid(&slides, &Grid::new(8).level(5)), &["a.svs", "no level 5"]);
    for (glass, kept) in [(0, 12), (512, 0)] {
        let slide =
            Slide::open(folder.write("b.svs", Pyramid { glass, levels: 1, ..Pyramid::default() }.bytes()))
                .unwrap();
        assert_eq!(PatchSet::grid(&[slide], &Grid::new(128).min_tissue(0.8)).unwrap().len(), kept);
    }
}

#[test]
fn a_thumbnail_averages_the_slide_and_takes_a_heat_map() {
    let folder = Folder::new();
    let slides = [Slide::open(
        folder.write("a.svs", Pyramid { size: (1280, 1200), levels: 1, ..Pyramid::default() }.bytes()),
    )
    .unwrap()];
    let tensor = |picture: tch_feed::pixels::Picture| {
        Tensor::from_slice(picture.pixels().as_flattened())
            .view([-1, picture.width() as i64, 3])
            .permute([2, 0, 1])
    };
    let whole = tensor(slides[0].read(0, 0, 0, 1280).unwrap()).narrow(1, 0, 1200).to_kind(Kind::Float);
    let thumbnail = tensor(slides[0].thumbnail(160).unwrap());
    assert!(gap(&thumbnail, &whole.adaptive_avg_pool2d([150, 160])) <= 0.5);
    let set = PatchSet::grid(&slides, &Grid::new(600).min_tissue(0.0)).unwrap();
    let heat = tensor(set.heat_map(0, &[0.0, 1.0, f32::NAN, f32::NAN], 160).unwrap()).to_kind(Kind::Float);
    let redness = |left| {
        (heat.get(0) - heat.get(2)).narrow(0, 0, 75).narrow(1, left, 75).mean(Kind::Float).double_value(&[])
    };
    assert!(
        redness(0) < -80.0
            && redness(75) > 80.0
            && gap(&heat.narrow(1, 75, 75), &thumbnail.narrow(1, 75, 75)) == 0.0
    );
    refused(set.heat_map(0, &[0.0], 160), &["1 scores for 4"]);
}

#[test]
fn tables_read_alike_however_they_were_saved_and_survive_saving() {
    let folder = Folder::new();
    let table = |text: &str| PatchSet::table(folder.write("t.csv", text)).unwrap();
    let clean =
        table("slide,x,y,level,size,label\nin/é 1.svs,900,0,1,32,tumour\n\"b,2.svs\",5,6,,,=stroma\n");
    assert_eq!(
        contents(&clean),
        [
            (folder.path("in/é 1.svs"), Patch::new(0, 900, 0).level(1).size(32), 1),
            (folder.path("b,2.svs"), Patch::new(1, 5, 6), 0)
        ]
    );
    let messy = "\u{feff}Patches, March\r\n;;;\r\n; Label ;Y;X;Patch Size;LEVEL;\"Slide\"\r\n0;tumour;0;900.0;32,0;1;in\\é 1.svs\r\n;;;;;;\r\n1;=stroma;6;5;;;b,2.svs\r\n";
    assert_eq!(contents(&table(messy)), contents(&clean));
    for set in [
        clean,
        PatchSet::grid(&slide(&folder, "a.svs").map(|s| s.with_mpp(0.4)), &Grid::new(50).mpp(0.6)).unwrap(),
    ] {
        set.save(folder.path("saved.csv")).unwrap();
        let saved = PatchSet::table(folder.path("saved.csv")).unwrap();
        assert_eq!((contents(&saved), saved.classes()), (contents(&set), set.classes()));
    }
    table("slide,x,y,label\na.svs,0,0,=1+1\n").save(folder.path("saved.csv")).unwrap();
    assert_eq!(
        std::fs::read_to_string(folder.path("saved.csv")).unwrap(),
        "slide,x,y,label\na.svs,0,0,'=1+1\n"
    );
    table("slide,x,y\na.svs,0,0\n")
        .with_values(vec![2.0], &[])
        .unwrap()
        .save(folder.path("saved.csv"))
        .unwrap();
    assert_eq!(
        first(SlideReader::eval(PatchSet::table(folder.path("saved.csv")).unwrap(), 4).loader())
            .labels
            .kind(),
        Kind::Float
    );
    let floats =
        first(SlideReader::eval(table("slide;x;y;label\na.svs;0;0;0,5\na.svs;0;0;-2\n"), 4).loader()).labels;
    assert_eq!(floats, Tensor::from_slice(&[0.5f32, -2.0]));
    refused(PatchSet::table(folder.write("t.csv", "x,y\n1,2\n")), &["t.csv", "PatchSet::import"]);
    refused(
        PatchSet::table(folder.write("t.csv", "slide,x,y\na.svs,\"1,024\",0\n")),
        &["line 2", "thousands"],
    );
}

#[test]
fn pathaia_files_find_their_slides_by_folder() {
    let folder = Folder::new();
    let [one, two] = ["slides/one.v2.svs", "slides/deep/two.TIF"].map(|name| folder.write(name, ""));
    let header = "id,global_id,x,y,level,dx,dy,size_x,size_y,parent,grade\r\n";
    folder.write(
        "patches/one.v2/patches.csv",
        format!("{header}#1,#1,0,8,1,64,64,32,16,None,high\r\n#2,#1#2,4,4,0,32,32,32,16,#1,low\r\n"),
    );
    folder.write("patches/two/patches.csv", format!("{header}#1,#1,7,7,0,32,32,32,16,None,low\r\n"));
    let set = PatchSet::import_labelled(folder.path("patches"), folder.path("slides"), "Grade").unwrap();
    let found: Vec<_> = contents(&set)
        .into_iter()
        .map(|(path, p, label)| (path, p.x, p.level.unwrap(), p.size.unwrap(), label))
        .collect();
    assert_eq!(
        found,
        [(one.clone(), 0, 1, [32, 16], 0), (one.clone(), 4, 0, [32, 16], 1), (two, 7, 0, [32, 16], 1)]
    );
    assert_eq!(PatchSet::import(folder.path("patches/two/patches.csv"), &one).unwrap().slides(), [one]);
    refused(PatchSet::import(folder.path("patches"), folder.path("slides/deep")), &["patches.csv", "one.v2"]);
}

pub const GEOJSON: &str = r#"{"type": "Feature", "properties": {"classification": {"name": "Tumor"}}, "geometry": {"type": "Polygon",
    "coordinates": [[[0, 0], [384, 0], [384, 384], [0, 384], [0, 0]], [[128, 128], [256, 128], [256, 256], [128, 256]]]}}"#;
pub const ASAP: &str = r#"<?xml version="1.0"?><ASAP_Annotations><Annotations>
    <Annotation Type="Polygon" PartOfGroup="big"><Coordinates><Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="300,5" Y="128"/>
    <Coordinate Order="1" X="300.5" Y="0"/><Coordinate Order="3" X="0" Y="128"/></Coordinates></Annotation>
    <Annotation Type="Polygon" PartOfGroup="None"><Coordinates><Coordinate X="128" Y="0"/><Coordinate X="256" Y="0"/><Coordinate X="192" Y="99"/></Coordinates></Annotation>
    <Annotation Type="Dot"><Coordinates><Coordinate Order="0" X="1" Y="1"/></Coordinates></Annotation></Annotations></ASAP_Annotations>"#;

#[test]
fn annotations_keep_and_label_patches_by_their_centres() {
    let folder = Folder::new();
    let set = PatchSet::grid(&slide(&folder, "a.svs"), &Grid::new(128).min_tissue(0.0)).unwrap();
    let load = |text: &str| Annotations::load(folder.write("a.json", text)).map(|annotations| [annotations]);
    for text in [
        GEOJSON.into(),
        format!("\u{feff}[{GEOJSON}]"),
        format!(r#"{{"type": "FeatureCollection", "features": [{GEOJSON}]}}"#),
    ] {
        let labelled = set.label_by(&load(&text).unwrap(), Some("other")).unwrap();
        assert_eq!(labelled.labels().collect::<Vec<_>>(), [0, 0, 0, 1, 0, 1, 0, 1, 0, 0, 0, 1]);
        assert_eq!(set.keep_annotated(&load(&text).unwrap()).unwrap().len(), 8);
    }
    let labelled = set.label_by(&load(ASAP).unwrap(), None).unwrap();
    assert_eq!((corners(&labelled), labelled.labels().collect()), (vec![(0, 0), (128, 0)], vec![0, 1]));
    assert_eq!(labelled.classes(), ["big", "unclassified"]);
    refused(load(&"[".repeat(1 << 20)), &["a.json", "limit"]);
    refused(
        load(&format!(
            "<ASAP_Annotations>{}{}</ASAP_Annotations>",
            "<a>".repeat(1 << 18),
            "</a>".repeat(1 << 18)
        )),
        &["a.json", "limit"],
    );
    refused(load(&GEOJSON.replace("384, 0", "\"x\", 0")), &["a.json", "two numbers"]);
}

#[test]
fn extraction_writes_each_slide_whole_and_a_second_run_does_the_rest() {
    let folder = Folder::new();
    let mut slides = ["a.svs", "b.1.svs", "c.svs"].map(|name| slide(&folder, name)).concat();
    slides.insert(
        1,
        Slide::open(folder.write("glass.svs", Pyramid { glass: 512, ..Pyramid::default() }.bytes())).unwrap(),
    );
    let set = PatchSet::grid(&slides, &Grid::new(64).level(1)).unwrap();
    let out = folder.path("features");
    let run = |set: &PatchSet, mut batches: i32| {
        Extraction::new(SlideReader::eval(set.clone(), 64), &out).run(
            |loader| loader.batch_size(4),
            |images| {
                batches -= 1;
                anyhow::ensure!(batches >= 0, "interrupted");
                Ok(images.mean_dim(&[2, 3][..], false, Kind::Float))
            },
        )
    };
    refused(run(&set, 3), &["interrupted"]);
    let leftover = folder.write("features/.c.h5.a1B2c3.partial", "half");
    let done = run(&set, 99).unwrap();
    assert_eq!(
        (done.kept, done.written),
        (vec![out.join("a.h5"), out.join("glass.h5")], vec![out.join("b.1.h5"), out.join("c.h5")])
    );
    assert!(!leftover.exists() && run(&set, 0).unwrap().written.is_empty());
    let read_back = PatchSet::import(&out, folder.root()).unwrap();
    assert_eq!((corners(&read_back), read_back.patches().next()), (corners(&set), set.patches().next()));
    refused(run(&set.subset(&[0]).unwrap(), 99), &["a.h5", "other patches"]);
}

#[test]
fn any_class_names_and_slide_names_read_back_as_they_were_saved() {
    let folder = Folder::new();
    let mut names = [
        "3",
        "-1",
        "+1",
        "1.5",
        "a",
        "a ",
        "Tumor",
        "tumor",
        "1 2",
        "\"q\"",
        "'=x",
        "x\ny",
        "NA",
        "label",
        "é",
        "e\u{301}x",
    ];
    let mut files = ["a.svs", " a.svs", "a\\b.svs", "a\nb.svs", "100%41.svs", "=a.svs", "\"a\"", "a.svs "];
    let mut rng = tch_feed::Rng::new(13);
    for case in 0..300 {
        names.shuffle(&mut rng);
        files.shuffle(&mut rng);
        let classes = &names[..1 + case % 4];
        let slides: Vec<_> = files[..1 + case % 2].iter().map(|file| folder.path(file)).collect();
        let patches = (0..4).map(|x| Patch::new(x % slides.len(), x, 0));
        let labels: Vec<i64> = (0..4).map(|_| rng.below(classes.len()) as i64).collect();
        let named =
            PatchSet::new(&slides, patches).unwrap().with_labels(labels).unwrap().with_classes(classes);
        // Numerals that are no labels of the set are refused.
        let Ok(set) = named else { continue };
        set.save(folder.path("t.csv")).unwrap();
        let read = PatchSet::table(folder.path("t.csv")).unwrap();
        assert_eq!(contents(&read), contents(&set), "{classes:?}");
        assert_eq!(read.classes(), classes);
    }
}

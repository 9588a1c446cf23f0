//! Results that can be joined to their files.

use crate::command::*;
use crate::fixtures::*;

fn table(folder: &Folder) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(folder.path("p.csv")).unwrap();
    reader.records().map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

fn colours() -> Folder {
    let folder = Folder::new();
    for (name, colour) in
        [("v/=a/x, y.png", [255, 0, 0]), ("v/b/1.png", [0, 0, 255]), ("v/c/2.png", [0, 0, 255])]
    {
        folder.write(name, encode(&image::RgbImage::from_pixel(4, 4, colour.into()), "png"));
    }
    save_model(&folder);
    folder
}

const PLAIN: &str = "--size 4 --stretch --mean 0 --std 1 --model m.pt";

#[test]
fn details_name_each_sample_and_class_and_give_every_probability() {
    let folder = colours();
    let arguments = format!("eval images v {PLAIN} --predictions p.csv --details --batch-size 2");
    run(&folder, "", &format!("{arguments} --outputs logits"));
    let rows = table(&folder);
    assert_eq!(
        rows[0].join(" "),
        "id label prediction probability name label_name prediction_name probability_0 probability_1 probability_2"
    );
    // They are e and 1 over e + 2.
    assert_eq!(
        rows[1],
        ["0", "0", "0", "0.576117", "v/=a/x, y.png", "'=a", "'=a", "0.576117", "0.211942", "0.211942"]
    );
    assert_eq!(rows[2][..7], ["1", "1", "2", "0.576117", "v/b/1.png", "b", "c"]);

    folder.write("t.csv", "path,r,g,b\nv/b/1.png,0,0,1\n");
    run(&folder, "", &format!("eval images t.csv --targets values {PLAIN} --predictions p.csv --details"));
    assert!(
        table(&folder)[1][1].ends_with("v/b/1.png") && table(&folder)[0][..3] == ["id", "name", "label_0"]
    );
}

#[cfg(feature = "slides")]
#[test]
fn details_place_each_patch_and_give_any_class_its_heat_map() {
    let folder = colours();
    folder.write("a.svs", pyramid::Pyramid::default().bytes());
    let evaluate = "eval slides a.svs --min-tissue 0 --model m.pt --predictions p.csv";
    let draw = "preview slides a.svs --min-tissue 0 --heat-map p.csv --heat-class 2 --out h.png";
    run(&folder, "", evaluate);
    assert!(attempt(&folder, "", draw).1.contains("with --details"));
    run(&folder, "", &format!("{evaluate} --details"));
    assert_eq!(table(&folder)[2][4..7], ["a.svs", "256", "0"]);
    run(&folder, "", draw);

    std::fs::rename(folder.path("a.svs"), folder.path("moved.svs")).unwrap();
    run(&folder, "", &draw.replace("a.svs", "moved.svs"));
    folder.write("a.svs", pyramid::Pyramid { glass: 64, ..Default::default() }.bytes());
    fails(&folder, draw, &["p.csv: line 2", "another slide"]);
}

#[test]
fn extracted_images_have_their_ids_and_names() {
    let folder = colours();
    folder.write("v/b/0.png", "damaged");
    let printed =
        run(&folder, "", &format!("extract images v {PLAIN} --skip-errors --batch-size 2 --out f.h5"));
    assert_eq!(printed, "f.h5: 3 images, 1 skipped\n");
    let file = rust_hdf5::H5File::open(folder.path("f.h5")).unwrap();
    let dataset = |name| file.dataset(name).unwrap();
    assert_eq!(dataset("features").read_raw::<f32>().unwrap(), [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    assert_eq!(dataset("ids").read_raw::<i64>().unwrap(), [0, 2, 3]);
    assert_eq!(dataset("names").read_strings().unwrap(), ["v/=a/x, y.png", "v/b/1.png", "v/c/2.png"]);
    assert!(dataset("features").attr("encoder").unwrap().read_string().unwrap().starts_with("sha256:"));
}

#[test]
fn a_formula_after_white_space_stays_text() {
    let folder = Folder::pictures("v/c/0.png");
    save_model(&folder);
    for class in ["\t=a", "\r=b"] {
        folder.write(&format!("v/{class}/0.png"), encode(&photo(8, 8, 0), "png"));
    }
    run(&folder, "", &format!("eval images v {PLAIN} --predictions p.csv --details"));
    assert_eq!([&table(&folder)[1][5], &table(&folder)[2][5]], ["'\t=a", "'\r=b"]);
}

//! Slides that are sparse, damaged, no slides at all, or wrong about their scale.

use tch_feed::OnError;
use tch_feed::slides::{Grid, Patch, PatchSet, Slide, SlideReader};

use crate::command::*;
use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;

#[test]
fn a_sparse_tiffs_missing_tile_is_background_on_either_path() {
    let folder = Folder::new();
    let read = |aperio, direct| {
        let path = folder.write(
            &format!("{aperio}.tif"),
            Pyramid { aperio, missing: vec![9], ..Pyramid::default() }.bytes(),
        );
        let set = PatchSet::new([path], [Patch::new(0, 64, 64), Patch::new(0, 30, 100)]).unwrap();
        first(SlideReader::eval(set, 64).direct(direct).format(raw()).loader()).images
    };
    // In an Aperio slide, every OpenSlide leaves it blank.
    let expected = read(true, false);
    assert_eq!(ints(&expected.get(0).min()), [255]);
    assert!(read(false, true) == expected && read(false, false) == expected);
}

#[test]
fn a_damaged_thumbnail_tile_costs_no_patch() {
    let folder = Folder::new();
    let corners = |pyramid: Pyramid| {
        let slide =
            Slide::open(folder.write("a.svs", Pyramid { size: (4096, 256), glass: 1024, ..pyramid }.bytes()))
                .unwrap();
        PatchSet::grid(&[slide], &Grid::new(128))
            .unwrap()
            .patches()
            .map(|patch| (patch.x, patch.y))
            .collect::<Vec<_>>()
    };
    let expected = corners(Pyramid::default());
    assert_eq!(expected.len(), 48);
    assert_eq!(corners(Pyramid { corrupt_above: vec![2, 20], ..Pyramid::default() }), expected);
    // Where no level is sound, the patches stay, to be named when they are read.
    assert_eq!(
        corners(Pyramid { corrupt_above: vec![20], corrupt: vec![40], ..Pyramid::default() }),
        expected
    );
}

#[test]
fn a_file_that_is_no_slide_is_named_for_what_it_is() {
    let folder = Folder::new();
    let slide = Pyramid::default().bytes();
    let cases: [(&str, Vec<u8>, &[&str]); 7] = [
        ("empty.svs", Vec::new(), &["is empty", "download it again"]),
        ("cut.svs", slide[..slide.len() / 3].to_vec(), &["cut short", "download it again"]),
        ("strips.tif", encode(&photo(20, 20, 0), "tif"), &["in strips", "vips tiffsave"]),
        ("photo.svs", encode(&photo(20, 20, 0), "png"), &["ordinary image", "vips tiffsave"]),
        ("lone.mrxs", jpeg(&photo(20, 20, 0), 0), &["MIRAX", "Slidedat.ini"]),
        ("pointer.svs", b"version https://git-lfs.github.com/spec/v1".to_vec(), &["Git LFS"]),
        ("scan.dcm", [&[0; 128][..], b"DICM\x02\0"].concat(), &["DICOM"]),
    ];
    for (name, bytes, words) in cases {
        refused(Slide::open(folder.write(name, bytes)), &[&[name], words].concat());
    }
}

/// Overwrites a BigTIFF's entry for `tag`, in directory number `level`, with one 64-bit value for `new_tag`.
fn replace_entry(tiff: &mut [u8], level: usize, tag: u16, (new_tag, value): (u16, u64)) {
    const ENTRY_LEN: usize = 20;
    const LONG8: u16 = 16;
    let word_at = |place: usize| usize::from_le_bytes(tiff[place..place + 8].try_into().unwrap());
    let mut directory = word_at(8);
    for _ in 0..level {
        directory = word_at(directory + 8 + word_at(directory) * ENTRY_LEN);
    }
    let mut entries = tiff[directory + 8..].chunks_exact_mut(ENTRY_LEN);
    let entry = entries.find(|entry| entry[..2] == tag.to_le_bytes()).unwrap();
    entry[..2].copy_from_slice(&new_tag.to_le_bytes());
    entry[2..4].copy_from_slice(&LONG8.to_le_bytes());
    entry[4..12].copy_from_slice(&1u64.to_le_bytes());
    entry[12..].copy_from_slice(&value.to_le_bytes());
}

#[test]
fn a_tile_that_claims_all_memory_is_refused_before_openslide_aborts() {
    let [compression, samples, planes, tile_width, tile_height, tile_lengths] =
        [259, 277, 284, 322, 323, 325];
    let folder = Folder::new();
    let open = |level, changes: &[(u16, (u16, u64))]| {
        let mut tiff = Pyramid { size: (40, 24), big: true, ..Pyramid::default() }.bytes();
        for &(tag, entry) in changes {
            replace_entry(&mut tiff, level, tag, entry);
        }
        Slide::open(folder.write("claims.svs", tiff))
    };
    let wide = (tile_width, (tile_width, 1 << 20));
    let high = (tile_height, (tile_height, 1 << 20));
    let jpeg2000 = (compression, (compression, 33005));
    let repeated_tag = (planes, (samples, 3));
    let words = ["claims.svs", "1048576 × 1048576 pixels"];
    refused(open(0, &[wide, high, jpeg2000]), &words);
    refused(open(1, &[wide, high]), &words);
    refused(open(0, &[wide, high, repeated_tag]), &words);
    refused(open(1, &[(tile_lengths, (tile_lengths, 1 << 50))]), &["claims.svs", "over 4 GiB"]);
}

#[test]
fn the_advice_on_a_missing_mpp_leaves_other_slides_alone() {
    let folder = Folder::new();
    folder.write("c/stated.svs", Pyramid::default().bytes());
    folder.write("c/unstated.svs", Pyramid { mpp: None, ..Pyramid::default() }.bytes());
    let arguments = "slides c --mpp 0.5 --size 128 --min-tissue 0";
    let (succeeded, message) = attempt(&folder, "", &format!("dump {arguments} --out d.npz"));
    assert!(!succeeded && message.contains("unstated.svs") && message.contains("--default-mpp"), "{message}");
    let expected = [vec![0; 12], vec![1; 2]].concat();
    assert_eq!(
        ints(&dump(&folder, &format!("{arguments} --default-mpp 0.25 --save-table t.csv"))["slides"]),
        expected
    );
    folder.write("t.csv", "slide,x,y\nc/stated.svs,0,0\nc/unstated.svs,0,0\n");
    let listed = dump(&folder, "slides t.csv --mpp 0.5 --size 128 --default-mpp 0.25");
    assert_eq!(
        listed["images"].get(1),
        dump(&folder, &format!("{arguments} --default-mpp 0.25"))["images"].get(12)
    );

    let (_, message) = attempt(&folder, "", &format!("dump {arguments} --slide-mpp 0.25 --out d.npz"));
    assert!(message.matches("overridden").count() == 1 && message.contains("c/stated.svs"), "{message}");
    let (_, message) =
        attempt(&folder, "", &format!("dump {arguments} --default-mpp 21 --batches 1 --out d.npz"));
    assert!(message.contains("unstated.svs: patches of 3 pixels are enlarged to 128"), "{message}");
}

#[test]
fn the_tolerance_decides_whether_a_near_level_is_resized() {
    let folder = Folder::new();
    let slides = [Slide::open(folder.write("a.svs", Pyramid::default().bytes())).unwrap()];
    let grid = Grid::new(100).mpp(0.97).min_tissue(0.0);
    let shape =
        |grid: Grid| PatchSet::grid(&slides, &grid).unwrap().patches().next().map(|p| (p.level, p.size));
    assert_eq!(shape(grid), Some((Some(0), Some([194; 2]))));
    assert_eq!(shape(grid.mpp_tolerance(0.05)), Some((Some(1), Some([100; 2]))));
    let reader = SlideReader::eval(PatchSet::new([slides[0].path()], [Patch::new(0, 8, 8)]).unwrap(), 100);
    assert_eq!(
        first(reader.clone().mpp(0.97).mpp_tolerance(0.05).loader()).images,
        first(reader.clone().level(1).loader()).images
    );
    refused(reader.mpp_tolerance(5.0).loader().build(), &["tolerance", "0.05"]);
}

#[test]
fn a_tables_bad_slide_is_skipped_whole_and_the_ids_stay() {
    let folder = Folder::new();
    let slides = [folder.path("gone.svs"), folder.write("a.svs", Pyramid::default().bytes())];
    let set =
        PatchSet::new(&slides, (0..3000).map(|id| Patch::new(usize::from(id % 1000 == 7), 0, 0))).unwrap();
    let loader = SlideReader::eval(set.clone(), 4).loader().on_error(OnError::Skip).build().unwrap();
    assert_eq!(ints(&epoch(&loader, 0)[0].ids), [7, 1007, 2007]);
    let stats = loader.stats();
    assert_eq!((stats.skipped, stats.skips[0].path.as_ref()), (2997, Some(&slides[0])));
    refused(
        SlideReader::eval(set.subset(&[0]).unwrap(), 4).loader().on_error(OnError::Skip).build(),
        &["no slide", "gone.svs"],
    );
}

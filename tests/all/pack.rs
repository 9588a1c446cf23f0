//! Writing shards.

use tch_feed::OnError;
use tch_feed::images::{ImageReader, ImageSet, Pack};
use tch_feed::pixels::{Geometry, Picture};

use crate::fixtures::archives::{tar, trained};
use crate::fixtures::*;

#[test]
fn shards_in_order_give_the_folders_batches_and_classes() {
    let photos = Folder::photos(3, 8);
    let out = Folder::new();
    assert_eq!(
        Pack::new(photos.set(), out.path("p")).keep_order(true).shard_size(5).run().unwrap().written.len(),
        5
    );
    let set = out.listing("p").read().unwrap();
    assert_eq!(set.classes(), photos.set().classes());
    assert!(trained(set).equal(&trained(photos.set())));
    assert!(!out.path(".cache").exists());
}

#[test]
fn packing_goes_on_where_it_stopped_and_only_with_the_same_data() {
    let photos = Folder::photos(3, 8);
    let out = Folder::new();
    let pack = Pack::new(photos.set(), out.path("p")).seed(1).shard_size(5);
    pack.run().unwrap();
    let mixed: Vec<_> = out.listing("p").read().unwrap().labels().collect();
    assert!(!mixed.is_sorted() && mixed.iter().sum::<i64>() == 24);

    let last = std::fs::read(out.path("p/shard-000004.tar")).unwrap();
    std::fs::rename(out.path("p/shard-000004.tar"), out.path("p/.shard-000004.tar.abc123.partial")).unwrap();
    refused(out.listing("p").read(), &["4 tar files", "into 5", "pack it again"]);
    refused(pack.clone().seed(2).run(), &["other data or settings"]);
    let packed = pack.threads(3).run().unwrap();
    assert_eq!([packed.kept.len(), packed.written.len()], [4, 1]);
    assert_eq!(std::fs::read(out.path("p/shard-000004.tar")).unwrap(), last);
    assert_eq!(std::fs::read_dir(out.path("p")).unwrap().count(), 11);
}

#[test]
fn large_images_shrink_and_raw_pixels_stay_exact() {
    let out = Folder::new();
    let picture = |id| Ok(Picture::from_fn([200, 30][id], [100, 20][id], |x, y| [x as u8, y as u8, 9]));
    let set = ImageSet::from_pixels([0, 1], picture).unwrap();
    Pack::new(set.clone(), out.path("p")).keep_order(true).max_side(50).run().unwrap();
    let packed = out.listing("p").read().unwrap();
    let pixels = |set: &ImageSet, id, width, height| {
        let reader =
            ImageReader::eval(set.subset(&[id]).unwrap(), 1).geometry(Geometry::stretch(width, height));
        first(
            reader
                .max_pixels(if set.path(0).is_absolute() { width * height } else { 1 << 20 })
                .format(raw())
                .loader(),
        )
        .images
    };
    assert!(gap(&pixels(&packed, 0, 50, 25), &pixels(&set, 0, 50, 25)) < 6.0);
    assert_eq!(gap(&pixels(&packed, 1, 30, 20), &pixels(&set, 1, 30, 20)), 0.0);
}

#[test]
fn a_bad_image_fails_the_packing_or_is_counted() {
    let photos = Folder::photos(2, 2);
    photos.write("c1/00.jpg", "?");
    let out = Folder::new();
    let pack = Pack::new(photos.set(), out.path("p"));
    refused(pack.run(), &["c1/00.jpg"]);
    assert_eq!(pack.on_error(OnError::Skip).run().unwrap().skipped, 1);
    assert_eq!(out.listing("p").read().unwrap().len(), 3);
}

#[test]
fn packing_again_is_not_refused_while_the_program_starts_other_processes() {
    let photos = Folder::photos(1, 2);
    let out = Folder::new();
    let pack = Pack::new(photos.set(), out.path("p"));
    pack.run().unwrap();
    std::thread::scope(|scope| {
        let start_process = || std::process::Command::new("true").status().unwrap();
        let starter = scope.spawn(move || (0..200).all(|_| start_process().success()));
        while !starter.is_finished() {
            assert_eq!(pack.run().unwrap().kept.len(), 1);
        }
    });
}

#[test]
fn a_folder_that_another_is_packing_into_is_refused() {
    let photos = Folder::photos(1, 2);
    let out = Folder::new();
    let held = std::fs::File::open(out.root()).unwrap();
    held.lock().unwrap();
    let message = format!("{}: another process is packing into it", out.root().display());
    refused(Pack::new(photos.set(), out.root()).run(), &[&message]);
}

fn members_of(shard: std::path::PathBuf) -> Vec<(String, Vec<u8>)> {
    let mut archive = tar::Archive::new(std::fs::File::open(shard).unwrap());
    let read = |entry: std::io::Result<tar::Entry<_>>| {
        let mut entry = entry.unwrap();
        let mut contents = Vec::new();
        std::io::Read::read_to_end(&mut entry, &mut contents).unwrap();
        (entry.path().unwrap().display().to_string(), contents)
    };
    archive.entries().unwrap().map(read).collect()
}

#[test]
fn a_shrunk_photo_keeps_its_orientation() {
    use image::ImageEncoder;
    let folder = Folder::new();
    let corner = image::RgbImage::from_fn(96, 64, |x, y| [if x < 48 && y < 32 { 255 } else { 0 }; 3].into());
    for orientation in 1..=8 {
        let mut file = Vec::new();
        let mut encoder = image::codecs::png::PngEncoder::new(&mut file);
        let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        encoder.write_image(&corner, 96, 64, image::ExtendedColorType::Rgb8).unwrap();
        folder.write(&format!("photos/a/{orientation}.png"), file);
    }
    let photos = folder.listing("photos").read().unwrap();
    Pack::new(photos.clone(), folder.path("p")).keep_order(true).max_side(48).run().unwrap();
    let quarters = |set: &ImageSet, is_upright| {
        let reader = ImageReader::eval(set.clone(), 2).geometry(Geometry::stretch(2, 2));
        first(reader.exif_orientation(is_upright).format(raw()).loader()).images
    };
    let packed = folder.listing("p").read().unwrap();
    assert!(gap(&quarters(&photos, true), &quarters(&photos, false)) > 100.0);
    for is_upright in [true, false] {
        assert!(gap(&quarters(&packed, is_upright), &quarters(&photos, is_upright)) < 6.0);
    }
}

#[test]
fn deep_images_keep_their_bits_and_the_set_its_range_and_mean() {
    let folder = Folder::pictures("photos/a/0.png");
    let ramp = image::ImageBuffer::from_fn(64, 64, |x, y| image::Luma([(64 * y + x) as u16]));
    ramp.save(folder.path("photos/a/0.png")).unwrap();
    let photos = folder.listing("photos").read().unwrap().with_value_range(0.0..=4095.0);
    let photos = photos.with_mean_std([0.1; 3], [2.0; 3]);
    Pack::new(photos.clone(), folder.path("p")).max_side(16).run().unwrap();
    assert_eq!(members_of(folder.path("p/shard-000000.tar"))[1].1, std::fs::read(photos.path(0)).unwrap());
    assert!(trained(folder.listing("p").read().unwrap()).equal(&trained(photos)));
}

#[test]
fn a_shards_other_members_go_along() {
    let folder = Folder::new();
    let [png, jpg] = ["png", "jpg"].map(|extension| encode(&photo(8, 8, 0), extension));
    let member = |name: &str, contents: &[u8]| (name.to_owned(), contents.to_vec());
    let json = br#"{"breed": "pug", "age": 3}"#;
    let source = [
        member("k.txt", b"a dog"),
        member("k.jpg", &jpg),
        member("k.cls", b"7"),
        member("k.json", json),
        member("k.png", &png),
    ];
    folder.write("s.tar", tar(&source));
    let listing = folder.listing("s.tar").extension("jpg");
    Pack::new(listing.clone().label_column("breed").read().unwrap(), folder.path("p")).run().unwrap();
    let expected = [
        member("000000000.cls", b"0"),
        member("000000000.jpg", &jpg),
        member("000000000.txt", b"a dog"),
        member("000000000.source.cls", b"7"),
        member("000000000.json", json),
        member("000000000.source.png", &png),
    ];
    assert_eq!(members_of(folder.path("p/shard-000000.tar")), expected);
    assert_eq!(folder.listing("p").read().unwrap().classes(), ["pug"]);
    assert_eq!(folder.listing("p").label_column("age").read().unwrap().label(0), 3);

    Pack::new(listing.read().unwrap(), folder.path("q")).run().unwrap();
    let with_its_class = members_of(folder.path("q/shard-000000.tar"));
    assert_eq!((with_its_class.len(), &with_its_class[0]), (5, &member("000000000.cls", b"7")));
}

#[test]
fn a_rerun_refuses_shards_of_pictures_that_have_changed_but_not_of_ones_that_have_moved() {
    for has_records in [true, false] {
        let folder = Folder::pictures("photos/a/0.png photos/a/1.png photos/b/2.png photos/b/3.png");
        folder.write("photos/b/3.png", "broken");
        let pack = |photos: &str| {
            if !has_records && let Ok(text) = std::fs::read(folder.path("p/pack.json")) {
                let mut manifest: serde_json::Value = serde_json::from_slice(&text).unwrap();
                manifest.as_object_mut().unwrap().remove("contents");
                folder.write("p/pack.json", manifest.to_string());
            }
            let pack = Pack::new(folder.listing(photos).read().unwrap(), folder.path("p"));
            pack.keep_order(true).shard_size(2).on_error(OnError::Skip).run()
        };
        pack("photos").unwrap();
        std::fs::rename(folder.path("photos"), folder.path("moved")).unwrap();
        assert_eq!(
            pack("moved").unwrap().to_string(),
            "0 shards written, 2 already finished, 1 images skipped"
        );

        for (changed, shard, skipped) in
            [("moved/a/1.png", "shard-000000.tar", 1), ("moved/b/3.png", "shard-000001.tar", 0)]
        {
            folder.write(changed, encode(&photo(8, 8, 5), "png"));
            refused(pack("moved"), &[shard, "does not hold the images as they are now", "1 of 2"]);
            std::fs::remove_file(folder.path("p").join(shard)).unwrap();
            let done = pack("moved").unwrap();
            assert_eq!((done.written.len(), done.kept.len(), done.skipped), (1, 1, skipped));
        }
        assert!(
            trained(folder.listing("p").read().unwrap())
                .equal(&trained(folder.listing("moved").read().unwrap()))
        );
    }
}

#[test]
fn a_packed_folder_must_hold_its_own_shards_and_no_others() {
    let photos = Folder::photos(2, 3);
    for (removed, copied_to, words) in [
        (None, "a-extra.tar", ["a-extra.tar", "none of the 3 shards"]),
        (None, "train-extra.tar", ["train-extra.tar", "none of the 3 shards"]),
        (Some("shard-000001.tar"), "shard-000000 (1).tar", ["(1).tar", "none of the 3 shards"]),
        (None, "shard-000001.tar", ["shard-000001.tar", "not the shard that was packed"]),
    ] {
        let out = Folder::new();
        Pack::new(photos.set(), out.root()).shard_size(2).run().unwrap();
        removed.inspect(|name| std::fs::remove_file(out.path(name)).unwrap());
        std::fs::copy(out.path("shard-000000.tar"), out.path(copied_to)).unwrap();
        refused(out.listing("").read(), &words);
    }
    let out = Folder::new();
    Pack::new(photos.set(), out.path("one")).run().unwrap();
    Pack::new(Folder::photos(3, 1).set(), out.path("two")).run().unwrap();
    refused(out.listing("").read(), &["two", "other classes"]);
}

//! Writing shards.

use tch_feed::OnError;
use tch_feed::images::{ImageReader, ImageSet, Pack};
use tch_feed::pixels::{Geometry, Picture};

use crate::fixtures::archives::trained;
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
    std::fs::rename(out.path("p/shard-000004.tar"), out.path("p/.shard-000004.tar.abc.partial")).unwrap();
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

//! We remove or replace only what is ours.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tch_feed::images::Pack;
use tch_feed::pixels::Picture;

use crate::command::*;
use crate::fixtures::archives::{samples, tar};
use crate::fixtures::*;

#[track_caller]
fn is_kept(folder: &Folder, arguments: &str, input: &str) {
    let before = fs::read(folder.path(input)).unwrap();
    fails(folder, arguments, &["would replace an input"]);
    assert!(fs::read(folder.path(input)).unwrap() == before, "{arguments}");
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn no_output_replaces_a_file_of_an_image_set() {
    let folder = Folder::pictures(
        "d/images/0.png d/images/1.png d/images/2.png s/train/a/0.png s/val/a/0.png masks/0.png far/x.png",
    );
    save_model(&folder);
    for (name, image) in [("train", 0), ("val", 1), ("test", 2)] {
        folder.write(&format!("d/{name}.csv"), format!("path,label\nimages/{image}.png,0\n"));
    }
    folder.write("linked.txt", "s/val/a/0.png 0\nlink.png 0\n");
    symlink("far/x.png", folder.path("link.png")).unwrap();
    folder.write(
        "shards/train-0.tar",
        tar(&samples(&folder.listing("s/val").read().unwrap(), "cls", |_| "0".into())),
    );
    fs::copy(folder.path("shards/train-0.tar"), folder.path("shards/val-0.tar")).unwrap();
    for (arguments, input) in [
        ("eval images d --model m.pt --predictions", "d/val.csv"),
        ("eval images d --model m.pt --predictions", "d/train.csv"),
        ("eval images d/val.csv --model m.pt --predictions", "d/test.csv"),
        ("eval images d --model m.pt --predictions", "./m.pt"),
        ("preview images d/val.csv --out", "d/images/1.png"),
        ("preview images d --out", "d/images/2.png"),
        ("preview images s --out", "s/train/a/0.png"),
        ("preview images s/val --masks masks --out", "masks/0.png"),
        ("preview images linked.txt --batch-size 1 --out", "far/x.png"),
        ("dump images shards --out", "shards/val-0.tar"),
        ("dump images shards --out", "shards/train-0.tar"),
    ] {
        is_kept(&folder, &format!("{arguments} {input}"), input);
    }
}

#[test]
fn a_rerun_replaces_its_own_outputs_though_they_lie_beside_the_set() {
    let folder = Folder::pictures("val/a/0.png val/b/0.png val/c/0.png");
    save_model(&folder);
    for _ in 0..2 {
        run(&folder, "", "eval images val --model m.pt --predictions test.csv");
        run(&folder, "", "preview images val --out val.png");
    }
    assert_eq!(fs::read_to_string(folder.path("test.csv")).unwrap().lines().count(), 4);
}

#[cfg(feature = "slides")]
#[test]
fn no_output_replaces_a_file_of_a_cohort() {
    let folder = crate::cohorts::slides("c/a.svs");
    save_model(&folder);
    folder.write("patches/a/patches.csv", "x,y\n0,0\n");
    folder.write("t.csv", "slide,x,y,note\nc/a.svs,0,0,mine\n");
    folder.write("drawn/a.json", crate::annotations::classed(0, 0, 256, "Tumor").to_string());
    folder.write("tissue/a.png", encode(&image::RgbImage::from_pixel(64, 48, [255; 3].into()), "png"));
    for (arguments, input) in [
        ("bench slides t.csv --size 256 --save-table t.csv", "t.csv"),
        ("bench slides t.csv --size 256 --save-table c/a.svs", "c/a.svs"),
        (
            "eval slides patches --slide c --size 256 --model m.pt --predictions patches/a/patches.csv",
            "patches/a/patches.csv",
        ),
        ("dump slides c --min-tissue 0 --annotations drawn --out drawn/a.json", "drawn/a.json"),
        ("preview slides c --tissue-mask tissue --overview --out tissue", "tissue/a.png"),
    ] {
        is_kept(&folder, arguments, input);
    }
    fails(
        &folder,
        "eval slides t.csv --model m.pt --predictions p.csv --save-table ./p.csv",
        &["two outputs"],
    );

    folder.write("out/failed-slides.csv", "my own notes");
    fails(&folder, "extract slides c --model m.pt --out out", &["failed-slides.csv", "did not write"]);
    assert_eq!(fs::read(folder.path("out/failed-slides.csv")).unwrap(), b"my own notes");
}

#[test]
fn files_of_the_users_that_have_our_names_are_left_alone() {
    let folder = Folder::pictures("photos/a/0.png");
    let photos = folder.listing("photos").read().unwrap();
    let manifest = folder.write("p/pack.json", "{\"name\": \"mine\"}");
    refused(Pack::new(photos.clone(), folder.path("p")).run(), &["pack.json"]);
    folder.write("s.tar", tar(&samples(&photos, "cls", |_| "0".into())));
    let index = folder.write("s.tar.index", "v1.2 another tool's index");
    refused(folder.listing("s.tar").write_indexes(), &["s.tar.index", "did not write"]);
    assert_eq!([manifest, index].map(|file| fs::read(file).unwrap().len()), [16, 25]);
}

#[test]
fn an_output_that_is_a_url_is_refused_and_makes_no_folder() {
    let folder = Folder::pictures("photos/a/0.png");
    let mut commands = vec![
        "dump images photos --out s3://bucket/d.npz",
        "preview images photos --out HTTP://127.0.0.1:9/p.png",
        "eval images photos --model m.pt --predictions gs://bucket/p.csv",
        "pack images photos --out hf://datasets/me/shards",
        "dump images photos --out d.npz --cache-folder s3://bucket/cache",
    ];
    if cfg!(feature = "slides") {
        commands.push("extract slides a.svs --model m.pt --out s3://bucket/features");
        commands.push("bench slides a.svs --save-table s3://bucket/t.csv");
    }
    for arguments in commands {
        fails(&folder, arguments, &["cannot be a URL"]);
    }
    assert_eq!(fs::read_dir(folder.root()).unwrap().count(), 1);
    refused(Picture::from_fn(1, 1, |_, _| [0; 3]).save("s3://bucket/p.png"), &["cannot be a URL"]);
    refused(tch_feed::write_atomically("az://c/weights.ot", |_| Ok(())), &["cannot be a URL"]);
}

#[test]
fn a_rerun_removes_what_a_kill_left_and_nothing_else() {
    let folder = Folder::pictures("photos/a/0.png");
    run(&folder, "", "pack images photos --out p");
    let kept = ["p/.notes.txt.Ab3dE9.partial", "p/.shard-000000.tar.mine.partial", ".d.npz.Locked.partial"];
    let in_use = kept.map(|name| fs::File::open(folder.write(name, "x")).unwrap());
    in_use[2].lock().unwrap();
    for (arguments, left) in [
        ("pack images photos --out p", "p/.shard-000000.tar.Ab3dE9.partial"),
        ("pack images photos --out p", "p/.pack.json.Ab3dE9.partial"),
        ("dump images photos --out d.npz", ".d.npz.Ab3dE9.partial"),
    ] {
        let left = folder.write(left, "x");
        run(&folder, "", arguments);
        assert!(!left.exists(), "{arguments}");
    }
    let left = folder.write("p/.shard-000000.tar.index.Ab3dE9.partial", "x");
    folder.listing("p").write_indexes().unwrap();
    assert!(!left.exists() && kept.iter().all(|name| folder.path(name).exists()));
}

#[test]
fn what_was_private_stays_so() {
    let folder = Folder::pictures("photos/a/0.png");
    let shard = folder
        .write("s.tar", tar(&samples(&folder.listing("photos").read().unwrap(), "cls", |_| "0".into())));
    set_mode(shard, 0o640);
    for old_mode in [0o600, 0o664, 0o444] {
        set_mode(folder.write(&format!("{old_mode}.npz"), "old"), old_mode);
        run(&folder, "umask 022", &format!("dump images s.tar --out {old_mode}.npz"));
        assert_eq!(mode(folder.path(&format!("{old_mode}.npz"))), old_mode);
    }
    run(&folder, "umask 022", "dump images s.tar --out new.npz");
    assert_eq!(mode(folder.path("new.npz")), 0o644);

    let indexes = folder.path(".cache/tch-feed/indexes");
    assert_eq!([mode(folder.path(".cache/tch-feed")), mode(&indexes)], [0o700; 2]);
    let modes: Vec<_> = fs::read_dir(&indexes).unwrap().map(|entry| mode(entry.unwrap().path())).collect();
    assert_eq!(modes, [0o600; 2]);
    folder.listing("s.tar").write_indexes().unwrap();
    assert_eq!(mode(folder.path("s.tar.index")), 0o640);
}

//! No output is lost, half written or left behind, and no memory is taken unchecked.

use std::process::Stdio;
use std::time::Duration;

use crate::command::*;
use crate::fixtures::*;

fn hidden_files(folder: &Folder) -> usize {
    let names = std::fs::read_dir(folder.root()).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.as_encoded_bytes().starts_with(b".")).count()
}

#[test]
fn predictions_are_saved_though_nobody_reads_the_report() {
    let folder = Folder::photos(3, 2);
    save_model(&folder);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&folder, "", "eval images . --model m.pt --predictions p.csv")
        .stdout(writer)
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_eq!(std::fs::read_to_string(folder.path("p.csv")).unwrap().lines().count(), 7);
}

#[test]
fn a_dump_that_lacks_room_for_its_last_byte_leaves_the_old_file() {
    let folder = Folder::photos(2, 2);
    let arguments = "dump images . --size 32 --stretch --out d.npz";
    run(&folder, "", arguments);
    let len = std::fs::metadata(folder.path("d.npz")).unwrap().len();
    for room in [len - 1, len - 100, len - 400, 1000] {
        folder.write("d.npz", "old");
        let (has_run, told) = attempt(&folder, &format!("prlimit --pid $$ --fsize={room}"), arguments);
        assert!(!has_run && told.contains("d.npz: ") && told.lines().count() == 1, "{told}");
        assert_eq!(std::fs::read(folder.path("d.npz")).unwrap(), b"old");
        assert_eq!(hidden_files(&folder), 0);
    }
}

#[test]
fn outputs_are_checked_before_the_work() {
    let folder = Folder::new();
    folder.write("list.txt", "gone.jpg 0\n");
    let too_long = format!("dump images list.txt --out {}", "n".repeat(256));
    for (arguments, cause) in [
        ("dump images list.txt --out list.txt/d.npz", "Not a directory"),
        ("dump images list.txt --out .", "not a regular file"),
        ("dump images list.txt --out /proc/new/d.npz", "nothing can be written in /proc"),
        ("eval images list.txt --model gone.pt --predictions ./list.txt", "would replace an input"),
        ("preview images list.txt --out p.jpg", "must end in .png"),
        (&too_long, "too long"),
    ] {
        let (has_run, told) = attempt(&folder, "", arguments);
        assert!(!has_run && told.contains(cause), "{told}");
    }
}

#[test]
fn a_name_of_250_bytes_is_written_into_a_new_folder() {
    let folder = Folder::new();
    let path = folder.path(&format!("new/{}", "ü".repeat(125)));
    tch_feed::write_atomically(&path, |partial| Ok(std::fs::write(partial, "x")?)).unwrap();
    assert_eq!(std::fs::read(path).unwrap(), b"x");
}

#[test]
fn a_signal_leaves_no_partial_file() {
    let folder = Folder::photos(2, 8);
    for signal in ["INT", "TERM"] {
        let mut child = command(&folder, "", "dump images . --size 1500 --stretch --out d.npz")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        while hidden_files(&folder) == 0 {
            assert!(child.try_wait().unwrap().is_none(), "it ended before it was seen to write");
            std::thread::sleep(Duration::from_millis(1));
        }
        let kill = format!("kill -{signal} {}", child.id());
        std::process::Command::new("bash").args(["-c", &kill]).stdout(Stdio::null()).status().unwrap();
        assert_eq!(child.wait_with_output().unwrap().stderr, b"");
        assert_eq!(hidden_files(&folder), 0);
    }
}

#[test]
fn control_characters_in_names_are_escaped() {
    let folder = Folder::pictures("a/0.png");
    folder.write("a/\x1b[2J\n.png", "");
    for flag in ["", "--skip-errors"] {
        let (_, told) = attempt(&folder, "", &format!("dump images . --out d.npz {flag}"));
        assert!(told.contains("\\u{1b}[2J\\n.png") && told.lines().count() == 1, "{told}");
    }
}

#[test]
fn what_would_not_fit_is_refused_before_it_is_taken() {
    let folder = Folder::pictures("a.png");
    folder.write("many.txt", (0..200_000).map(|row| format!("a.png {}\n", row % 10)).collect::<String>());
    for (arguments, cause) in [
        ("bench episodes many.txt --on-device --size 224", "use --cache-mb in place of --on-device"),
        ("dump images many.txt --out d.npz", "give --batches 222 or fewer"),
    ] {
        let (has_run, told) = attempt(&folder, "ulimit -d 2000000", arguments);
        assert!(!has_run && told.contains(cause), "{told}");
    }
}

#[test]
fn a_preview_and_a_dump_take_little_beyond_their_batches() {
    let folder = Folder::photos(2, 32);
    // The batch has 192 MiB, and so has its sheet.
    let batch = "images . --size 1024 --stretch --dtype u8 --batch-size 64 --threads 2";
    #[allow(clippy::zombie_processes)]
    let peak = |arguments: String| {
        let child = command(&folder, "exec 2>>.told", &arguments).stdout(Stdio::null()).spawn().unwrap().id();
        // SAFETY: zeros are a valid `rusage`, and the call writes only that and the status.
        unsafe {
            let mut status = 0;
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::wait4(child as i32, &mut status, 0, &mut usage);
            assert_eq!(status, 0);
            usage.ru_maxrss >> 10
        }
    };
    let base = peak(format!("bench {batch} --epochs 1"));
    assert!(peak(format!("dump {batch} --out d.npz")) < base + 64);
    assert!(peak(format!("preview {batch} --out p.png")) < base + 2 * 192);
    assert_eq!(std::fs::read_to_string(folder.path(".told")).unwrap(), "");
}

#[test]
fn an_arrays_image_is_held_against_the_limit_before_it_is_read() {
    let folder = Folder::new();
    let header =
        format!("{:117}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 40000, 40000), }");
    let path = folder.write("x.npy", [&b"\x93NUMPY\x01\0\x76\0"[..], header.as_bytes()].concat());
    // The file is sparse, so it takes no room.
    std::fs::File::options().write(true).open(path).unwrap().set_len(128 + 2 * 40_000 * 40_000).unwrap();
    for action in ["bench", "pack --out p"] {
        let (has_run, told) =
            attempt(&folder, "ulimit -d 1000000", &format!("{action} images x.npy --split predict"));
        assert!(
            !has_run && told.contains("x.npy[0]") && told.contains("over the limit of 134217728"),
            "{told}"
        );
    }
}

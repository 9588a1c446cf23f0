//! libsvm files: their syntax, labels and compression.

use std::io::Read;

use tch_feed::provider::Libsvm;
use tch_feed::tch::Kind;
use tch_feed::{ErrorKind, OnError};

use crate::fixtures::*;

/// The labels of a file with one column.
fn labels_in(folder: &Folder, bytes: &[u8], on_error: OnError) -> tch_feed::Result<Vec<i64>> {
    let reader = Libsvm::new([folder.write("rows", bytes)]).dim(1).eval()?;
    let loader = reader.loader().batch_size(5000).on_error(on_error).build()?;
    let mut labels = Vec::new();
    for batch in loader.epoch(0) {
        labels.extend(ints(batch?["labels"].data()?));
    }
    Ok(labels)
}

#[test]
fn libsvm_takes_comments_qid_spaces_and_crlf() {
    let folder = Folder::new();
    let read = |text: &str| {
        Libsvm::new([folder.write("rows.txt", text)])
            .dim(3)
            .eval()?
            .loader()
            .build()?
            .epoch(0)
            .last()
            .unwrap()
    };
    let batch = read("\u{feff}# a title\r\n+1 qid:4 3:-2.5e1\t1:.5  \r\n\r\n-1\r\n 0.25 2:7#why").unwrap();
    assert_eq!(
        floats(&batch["features"].to_dense().unwrap()),
        [0.5, 0.0, -25.0, 0.0, 0.0, 0.0, 0.0, 7.0, 0.0]
    );
    assert_eq!(
        (floats(batch["labels"].data().unwrap()), ints(batch["qid"].data().unwrap())),
        (vec![1.0, -1.0, 0.25], vec![4, 0, 0])
    );
    let many = "1 1:1\n".repeat(50_000);
    for (line, cause) in [
        ("1 0:1", "zero_based"),
        ("1 4:1", "dimension 3"),
        ("1 1:1 1:2", "twice"),
        ("1 1:0,5", "\"1:0,5\""),
        ("1,2 1:1", "label"),
        ("1 -1:1", "column:value"),
    ] {
        refused(read(&format!("{many}{line}\n")), &["rows.txt", "line 50001", "sample 50000", cause]);
    }
}

#[test]
fn libsvm_labels_keep_their_precision() {
    let folder = Folder::new();
    let batch =
        first(Libsvm::new([folder.write("rows", "257 1:1")]).eval().unwrap().kind(Kind::BFloat16).loader());
    assert_eq!(
        (ints(batch["labels"].data().unwrap()), batch["features"].values().unwrap().kind()),
        (vec![257], Kind::BFloat16)
    );
}

#[test]
fn compressed_libsvm_gives_the_same_rows_or_an_error_if_it_is_cut() {
    let folder = Folder::new();
    let text: String = (0..30_000).map(|row| format!("{row} 1:{row}\n")).collect();
    type Compressor = fn(&[u8]) -> Box<dyn Read + '_>;
    let compressors: [Compressor; 4] = [
        |bytes| Box::new(flate2::read::GzEncoder::new(bytes, Default::default())),
        |bytes| Box::new(bzip2::read::BzEncoder::new(bytes, Default::default())),
        |bytes| Box::new(liblzma::read::XzEncoder::new(bytes, 1)),
        |bytes| Box::new(zstd::stream::read::Encoder::new(bytes, 1).unwrap()),
    ];
    let labels = |bytes: &[u8]| labels_in(&folder, bytes, OnError::Skip);
    for compressor in compressors {
        // Two streams end to end, as parallel compressors write them.
        let mut bytes = Vec::new();
        for half in text.as_bytes().chunks(text.len() / 2 + 1) {
            compressor(half).read_to_end(&mut bytes).unwrap();
        }
        assert!(labels(&bytes).unwrap().into_iter().eq(0..30_000));
        refused(labels(&bytes[..bytes.len() - 40]), &["rows"]);
    }
}

#[test]
fn an_xz_file_that_is_cut_or_changed_anywhere_gives_an_error_or_all_its_rows() {
    let folder = Folder::new();
    let text: String = (0..40).map(|row| format!("{row} 1:{row}\n")).collect();
    let mut stream = Vec::new();
    liblzma::read::XzEncoder::new(text.as_bytes(), 1).read_to_end(&mut stream).unwrap();
    let whole = stream.repeat(2);
    let labels = |bytes: &[u8]| labels_in(&folder, bytes, OnError::Fail);
    let all_rows = labels(&whole).unwrap();
    assert!(all_rows.iter().copied().eq((0..40).chain(0..40)));
    for at in 1..whole.len() {
        // A cut between the streams leaves a sound file.
        if at != stream.len() {
            assert!(labels(&whole[..at]).is_err(), "cut at {at}");
        }
        let mut changed = whole.clone();
        changed[at] ^= 0x10;
        match labels(&changed) {
            Ok(rows) => assert_eq!(rows, all_rows, "changed at {at}"),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Panic, "{error}"),
        }
    }
}

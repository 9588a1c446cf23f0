//! A damaged container never gives fewer or other samples in silence. `tests/reference` does Parquet.

use tch_feed::Rng;

use crate::fixtures::archives::*;
use crate::fixtures::*;

fn members(ids: std::ops::Range<usize>) -> Members {
    let sample = |id| {
        [(format!("{id}.txt"), format!("c{id}").into_bytes()), (format!("{id}.pgm"), b"P5 1 1 255 a".into())]
    };
    ids.flat_map(sample).collect()
}

fn count(name: &str, bytes: &[u8]) -> tch_feed::Result<usize> {
    let folder = Folder::new();
    folder.write(name, bytes);
    let set = folder.listing(name).read()?;
    assert!(set.classes().iter().all(|class| class.starts_with('c')), "{:?}", set.classes());
    Ok(set.len())
}

#[test]
fn zeros_anywhere_in_a_shard_give_all_its_samples_or_an_error() {
    let whole = tar(&members(0..20));
    let mut rng = Rng::new(21);
    let mut refusals = 0;
    for _ in 0..300 {
        let mut bytes = whole.clone();
        let start = 512 * rng.below(whole.len() / 512);
        let end = whole.len().min(start + 512 * (1 + rng.below(24)));
        bytes[start..end].fill(0);
        match count("s.tar", &bytes) {
            Ok(samples) => assert_eq!(samples, 20, "{start}..{end}"),
            Err(error) => refusals += usize::from(error.to_string().contains("s.tar")),
        }
    }
    assert!(refusals > 280, "{refusals}");
    refused(count("s.tar", &vec![0; 4 * 10240]), &["s.tar", "more zeros than an archive ends with"]);
}

#[test]
fn the_padding_that_writers_add_is_no_damage() {
    let plain = tar(&members(0..20));
    let padded_len = plain.len().next_multiple_of(10240);
    // The last is what `tar --concatenate` leaves.
    for len in [plain.len(), padded_len, padded_len + 10240] {
        let mut bytes = plain.clone();
        bytes.resize(len, 0);
        assert_eq!(count("s.tar", &bytes).unwrap(), 20);
    }
}

#[test]
fn a_download_that_ends_in_zeros_is_refused_whatever_its_size() {
    let plain = tar(&members(0..20));
    for len in [128 << 10, 327_680, 1 << 20] {
        let mut bytes = plain.clone();
        bytes.resize(len, 0);
        refused(count("s.tar", &bytes), &["s.tar", &format!("truncate -s {}", plain.len())]);
    }
}

#[test]
fn cifar_with_a_batch_missing_or_zeroed_is_refused() {
    let records = vec![1; 4 * 3073];
    let folder = Folder::new();
    folder.write("data_batch_1.bin", &records);
    folder.write("data_batch_3.bin", &records);
    refused(folder.listing("").split("train").read(), &["data_batch_2.bin", "missing"]);
    folder.write("data_batch_2.bin", [&records[..3073], &[0; 3073]].concat());
    refused(folder.listing("").split("train").read(), &["data_batch_2.bin", "record 1 is all zeros"]);
    folder.write("data_batch_2.bin", &records);
    assert_eq!(folder.listing("").split("train").read().unwrap().len(), 12);
}

#[test]
fn a_folder_of_numbered_parquet_files_must_have_all_and_no_others() {
    for (names, cause) in [
        (["00000-of-00003", "00002-of-00003"], "2 of the 3 files"),
        (["00000-of-00001", "00000-of-00002"], "different exports"),
    ] {
        let folder = Folder::new();
        names.iter().for_each(|name| drop(folder.write(&format!("data/test-{name}.parquet"), "")));
        refused(folder.listing("").split("test").read(), &[cause]);
    }
}

#[test]
fn a_compressed_array_of_huge_images_is_refused_from_its_header() {
    let idx = [[0, 0, 8, 3], 1u32.to_be_bytes(), 20000u32.to_be_bytes(), 20000u32.to_be_bytes()].concat();
    refused(count("t10k-images-idx3-ubyte", &idx), &["idx3-ubyte", "20000 x 20000 pixels"]);
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1, 20000, 20000), }\n";
    let npy = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    refused(count("a.npz", &zip(&[("x.npy".into(), npy)])), &["a.npz", "20000 x 20000 pixels"]);
}

#[test]
fn archives_that_were_joined_with_cat_are_refused() {
    let tars = [tar(&members(0..2)), tar(&members(2..4))].concat();
    refused(count("s.tar", &tars), &["s.tar", "joined with cat", "tar --concatenate"]);
    let class = |name: &str| zip(&[(format!("{name}/0.pgm"), b"P5 1 1 255 a".into())]);
    refused(count("d.zip", &[class("c0"), class("c1")].concat()), &["d.zip", "joined with cat"]);
}

#[test]
fn a_zip_whose_directory_counts_too_few_members_is_refused() {
    let image = |class: usize| (format!("c{class}/0.bmp"), encode(&photo(300, 300, 0), "bmp"));
    let mut bytes = zip(&[image(0), image(1), image(2)]);
    assert_eq!(count("d.zip", &bytes).unwrap(), 3);
    // The two counts in the record at the file's end.
    let len = bytes.len();
    bytes[len - 14] = 2;
    bytes[len - 12] = 2;
    refused(count("d.zip", &bytes), &["d.zip"]);
}

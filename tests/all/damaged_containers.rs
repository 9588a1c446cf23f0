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
    for record in [512, 10240, 64 << 10, 1 << 20] {
        let mut bytes = tar(&members(0..20));
        bytes.resize(bytes.len().next_multiple_of(record), 0);
        assert_eq!(count("s.tar", &bytes).unwrap(), 20);
    }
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

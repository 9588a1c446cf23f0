//! Images from a source of your own: here, records end to end in one file. They get the same decoding,
//! augmentation and validation as a folder, at the same speed.
//!
//! `cargo run --release --example own_source -- [CLASS FOLDERS]`

mod common;

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::{Device, Split, eval};

/// Where an image lies in the file, and its class.
struct Record {
    bytes: Range<u64>,
    class: i64,
}

/// All the data code that a source needs.
fn open_records(path: &Path, records: Vec<Record>) -> anyhow::Result<ImageSet> {
    let file = File::open(path)?;
    let labels: Vec<i64> = records.iter().map(|record| record.class).collect();
    let set = ImageSet::from_bytes(labels, move |index| {
        let Range { start, end } = records[index].bytes;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    })?;
    Ok(set)
}

/// Stands in for whatever wrote your data.
fn write_records(files: &ImageSet, path: &Path) -> anyhow::Result<Vec<Record>> {
    let mut out = File::create(path)?;
    let mut records = Vec::new();
    let mut start = 0;
    for id in 0..files.len() {
        let image = fs::read(files.path(id))?;
        out.write_all(&image)?;
        let end = start + image.len() as u64;
        records.push(Record { bytes: start..end, class: files.label(id) });
        start = end;
    }
    Ok(records)
}

fn images_per_second(set: &ImageSet) -> anyhow::Result<f64> {
    let loader = ImageReader::train(set.clone(), 224).loader().build()?;
    for batch in loader.endless().take(200) {
        batch?;
    }
    Ok(loader.stats().samples_per_second())
}

fn main() -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = common::argument(1).map_or(scratch.path().join("shapes"), Into::into);
    if folder.starts_with(&scratch) {
        common::shapes::draw(&folder, 300, 1)?;
    }
    let files = ImageSet::folder(folder)?;
    let path = scratch.path().join("records");
    let set = open_records(&path, write_records(&files, &path)?)?;
    println!("files       {:.0} images a second", images_per_second(&files)?);
    println!("own source  {:.0} images a second", images_per_second(&set)?);

    let device = Device::cuda_if_available();
    let split = Split::random(set.len(), 0.2, 0)?;
    let train = ImageReader::train(set.subset(&split.train)?, 48).loader().device(device).build()?;
    let validation = ImageReader::eval(set.subset(&split.validation)?, 48).loader().device(device).build()?;
    let store = nn::VarStore::new(device);
    let net = common::classifier(&store, set.class_count());
    let mut optimizer = nn::Adam::default().build(&store, 2e-3)?;
    for batch in train.endless().take(300) {
        let batch = batch?;
        optimizer.backward_step(&net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels));
    }
    println!("\n{}", eval::classify(&validation, |images| Ok(net.forward_t(images, false)))?);
    Ok(())
}

//! The upload's bandwidth, beside that of a bare copy from pinned memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tch_feed::dataset::{Dataset, DatasetReader, Field, Row};
use tch_feed::tch::{Cuda, Kind, Tensor};
use tch_feed::{Device, Rng};

const BATCH: usize = 256;
const IMAGE_BYTES: usize = 3 * 224 * 224;
const DURATION: Duration = Duration::from_millis(300);

/// In GB/s.
pub struct Rates {
    pub loader: f64,
    pub bare: f64,
}

/// Images that cost nothing to read.
struct Blank;

impl Dataset for Blank {
    fn len(&self) -> usize {
        BATCH * 1000
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::new::<u8>("image", &[IMAGE_BYTES])]
    }

    fn read(&self, _: usize, _: &mut Rng, _: &mut Row) -> Result<()> {
        Ok(())
    }
}

/// The rate of a step that uploads one batch.
fn rate(device: usize, mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut round = || {
        (0..8).try_for_each(|_| step())?;
        Cuda::synchronize(device as i64);
        anyhow::Ok(8 * BATCH * IMAGE_BYTES)
    };
    // The first round fills the allocators' caches.
    round()?;
    let started = Instant::now();
    let mut bytes = 0;
    while started.elapsed() < DURATION {
        bytes += round()?;
    }
    Ok(bytes as f64 / started.elapsed().as_secs_f64() / 1e9)
}

pub fn measure(index: usize) -> Result<Rates> {
    let device = Device::Cuda(index);
    // A download that does not block gives pinned memory.
    let zeros = Tensor::f_zeros([(BATCH * IMAGE_BYTES) as i64], (Kind::Uint8, device))?;
    let pinned = zeros.f_to_device_(Device::Cpu, Kind::Uint8, true, false)?;
    let bare = rate(index, || Ok(pinned.f_to_device_(device, Kind::Uint8, true, false).map(drop)?))?;

    let blank = DatasetReader::train(Blank).loader().batch_size(BATCH).device(device).build()?;
    let mut batches = blank.endless();
    let loader = rate(index, || Ok(batches.next().context("there is no batch")?.map(drop)?))?;
    Ok(Rates { loader, bare })
}

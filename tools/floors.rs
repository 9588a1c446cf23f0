//! What no loader can beat, and what the engine alone costs. `scripts/bench` runs it.
//!
//! `floors MODE [ARGUMENT]` prints samples a second, on all cores, for each of three rounds.

use std::ffi::c_int;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tch_feed::Rng;
use tch_feed::dataset::{Dataset, DatasetReader, Field, Row};
use tch_feed::images::ImageSet;
use turbojpeg::raw;

/// Left, top, width and height.
type Area = [usize; 4];

/// Decodes the area that `choose` picks from the image's size, and nothing more.
fn decode(
    jpeg: &[u8],
    shrink: usize,
    out: &mut Vec<u8>,
    choose: impl FnOnce(usize, usize) -> Area,
) -> Result<()> {
    // SAFETY: the handle lives until the end, and `out` has four bytes for each pixel of the region.
    unsafe {
        let handle = raw::tj3Init(raw::TJINIT_TJINIT_DECOMPRESS as c_int);
        ensure!(raw::tj3DecompressHeader(handle, jpeg.as_ptr(), jpeg.len() as _) == 0, "not a clean JPEG");
        let [width, height] = [raw::TJPARAM_TJPARAM_JPEGWIDTH, raw::TJPARAM_TJPARAM_JPEGHEIGHT]
            .map(|p| raw::tj3Get(handle, p as c_int) as usize);
        let [x, y, w, h] = choose(width.div_ceil(shrink), height.div_ceil(shrink));
        let extra = x % (16 / shrink);
        out.resize(out.len().max((w + extra) * h * 4), 0);
        let region =
            raw::tjregion { x: (x - extra) as c_int, y: y as c_int, w: (w + extra) as c_int, h: h as c_int };
        let good = raw::tj3SetScalingFactor(handle, raw::tjscalingfactor { num: 1, denom: shrink as c_int })
            == 0
            && raw::tj3SetCroppingRegion(handle, region) == 0
            && raw::tj3Decompress8(
                handle,
                jpeg.as_ptr(),
                jpeg.len() as _,
                out.as_mut_ptr(),
                0,
                raw::TJPF_TJPF_RGBX as c_int,
            ) == 0;
        raw::tj3Destroy(handle);
        ensure!(good, "the JPEG cannot be decoded");
    }
    Ok(())
}

fn random_crop(width: usize, height: usize, rng: &mut Rng) -> Area {
    let attempt = |_| {
        let pixels = (width * height) as f64 * rng.uniform(0.08, 1.0);
        let ratio = rng.uniform(-0.2877, 0.2877).exp();
        let w = (pixels * ratio).sqrt() as usize;
        let h = (pixels / ratio).sqrt() as usize;
        (w <= width && h <= height).then(|| [rng.below(width - w + 1), rng.below(height - h + 1), w, h])
    };
    (0..10).find_map(attempt).unwrap_or([0, 0, width, height])
}

fn centre(width: usize, height: usize) -> Area {
    let side = width.min(height) * 7 / 8;
    [(width - side) / 2, (height - side) / 2, side, side]
}

/// The JPEGs of a folder are read into memory first.
fn decode_floor(mode: &str, folder: &str) -> Result<impl FnMut() -> Result<usize> + use<>> {
    let set = ImageSet::unlabelled(folder)?;
    let mode = mode.to_owned();
    let mut files = (0..set.len()).map(|id| std::fs::read(set.path(id))).collect::<Result<Vec<_>, _>>()?;
    files.retain(|file| decode(file, 8, &mut Vec::new(), |_, _| [0, 0, 1, 1]).is_ok());
    Ok(move || {
        let sample = |out: &mut Vec<u8>, (i, file): (usize, &Vec<u8>)| {
            let mut rng = Rng::new(i as u64);
            match mode.as_str() {
                "train" => decode(file, 1, out, |w, h| random_crop(w, h, &mut rng)),
                "eval" => decode(file, 1, out, centre),
                "eighth" => decode(file, 8, out, centre),
                "whole" => decode(file, 1, out, |w, h| [0, 0, w, h]),
                // A patch at a random place takes a corner from each of four tiles.
                _ => {
                    let x = 1 + rng.below(255);
                    let y = 1 + rng.below(255);
                    let corners =
                        [[x, y, 256 - x, 256 - y], [0, y, x, 256 - y], [x, 0, 256 - x, y], [0, 0, x, y]];
                    corners.into_iter().try_for_each(|area| decode(file, 1, out, |_, _| area))
                }
            }
        };
        files.par_iter().enumerate().try_for_each_init(Vec::new, sample).map(|()| files.len())
    })
}

/// Samples that hold nothing, and sleep for as long as the function gives for their index.
struct Idle(usize, fn(usize) -> Duration);

impl Dataset for Idle {
    fn len(&self) -> usize {
        self.0
    }

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }

    fn read(&self, index: usize, _: &mut Rng, _: &mut Row) -> Result<()> {
        let cost = self.1(index);
        if !cost.is_zero() {
            std::thread::sleep(cost);
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().collect();
    let mode = arguments.get(1).context("usage: floors MODE [ARGUMENT]")?.as_str();
    let argument = arguments.get(2).map_or("", String::as_str);
    let mut round: Box<dyn FnMut() -> Result<usize>> = match mode {
        "train" | "eval" | "eighth" | "whole" | "corners" => Box::new(decode_floor(mode, argument)?),
        // Copies samples of that many bytes into a batch of 32 MiB, from a source that stays in cache.
        "copy" => {
            let bytes: usize = argument.parse()?;
            let source = vec![1u8; bytes];
            let mut batch = vec![1u8; (32 << 20) / bytes * bytes];
            Box::new(move || {
                (0..100).for_each(|_| {
                    batch.par_chunks_mut(bytes).for_each(|row| black_box(row).copy_from_slice(&source))
                });
                Ok(100 * batch.len() / bytes)
            })
        }
        // Parses every number of a libsvm file, and keeps none.
        "numbers" => {
            let text = std::fs::read_to_string(argument)?;
            let line = |line: &str| {
                let mut rest = line.as_bytes();
                while let Ok((value, len)) = fast_float2::parse_partial::<f64, _>(rest) {
                    rest = rest.get(len + 1..).unwrap_or_default();
                    black_box(value);
                }
            };
            Box::new(move || Ok(text.par_lines().map(line).count()))
        }
        "empty" | "sleeping" | "uneven" => {
            let uneven = |index| Duration::from_millis(if index % 500 == 0 { 200 } else { 5 });
            let (data, threads) = match mode {
                "empty" => (Idle(2_000_000, |_| Duration::ZERO), rayon::current_num_threads()),
                "sleeping" => (Idle(12_800, |_| Duration::from_millis(10)), 64),
                _ => (Idle(40_000, uneven), 64),
            };
            let len = data.0;
            let loader = DatasetReader::train(data).loader().batch_size(64).threads(threads).build()?;
            let mut epoch = 0..;
            Box::new(move || {
                Ok(loader
                    .epoch(epoch.next().unwrap_or(0))
                    .try_for_each(|batch| batch.map(drop))
                    .map(|()| len)?)
            })
        }
        _ => bail!("unknown mode {mode}"),
    };
    let mut rates = Vec::new();
    for _ in 0..3 {
        let started = Instant::now();
        rates.push(round()? as f64 / started.elapsed().as_secs_f64());
    }
    println!("{}", serde_json::json!({ "samples_per_second": rates }));
    Ok(())
}

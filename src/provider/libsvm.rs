//! libsvm text: `label [qid:n] column:value ... [# comment]` on each line.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::blocks::{Blocks, RowEnd, lines};
use super::buffer::{SlotBuffer, Spec};
use super::chunk::{ChunkBuilder, Parsed, Place, Weight};
use super::decimal::{self, leading_whole};
use super::reader::{Scales, paths};
use super::schema::{Fault, Schema};
use super::{Dense, Index, ProviderReader, Slot, Sparse};
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result};
use crate::order::Phase;
use crate::storage::{self, Storage};

const MOST_QUERIES: usize = i64::MAX as usize;

/// One line of libsvm text, as a [`cost`](ProviderReader::cost) function sees it.
///
/// ```no_run
/// let reader = tch_feed::provider::Libsvm::new(["rows.txt"]).train()?.cost(|row| row.features.len());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LibsvmRow {
    /// Each column, counted from 0, with its value.
    pub features: Vec<(usize, f32)>,
    /// The first number of the line.
    pub label: f32,
    /// The query's number, or 0 if the line has none.
    pub qid: usize,
}

/// Files of libsvm text, with the slots `features` (sparse), `labels` (one f32) and `qid` (an
/// index, 0 where a line has none). Even one file is parsed on all workers. A file may be compressed
/// with gzip, bzip2, xz or zstd.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("rows.txt");
/// std::fs::write(&file, "+1 1:0.5 3:2 # a comment\n-1 qid:7 2:1\n")?;
/// let loader = tch_feed::provider::Libsvm::new([file]).eval()?.loader().build()?;
/// let batch = loader.epoch(0).next().unwrap()?;
/// assert_eq!(Vec::<Vec<f32>>::try_from(batch["features"].to_dense()?)?, [[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Libsvm {
    files: Vec<PathBuf>,
    dim: Option<usize>,
    first_column: usize,
    first_label: i64,
}

impl Libsvm {
    /// Takes the files in this order.
    pub fn new(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self { files: paths(files), dim: None, first_column: 1, first_label: 0 }
    }

    /// The number of columns. Without it the files are read once more, to find the largest.
    pub fn dim(mut self, columns: usize) -> Self {
        self.dim = Some(columns);
        self
    }

    /// Whether the files count columns from 0. The default is from 1. Batches always count from 0.
    pub fn zero_based(mut self, zero_based: bool) -> Self {
        self.first_column = usize::from(!zero_based);
        self
    }

    /// Takes the labels as class numbers that count from `first`, which becomes class 0. Many files count
    /// from 1. A label below it is an error, unless it is the default of 0, which leaves all as they are.
    pub fn first_label(mut self, first: i64) -> Self {
        self.first_label = first;
        self
    }

    /// A provider that shuffles the rows.
    pub fn train(self) -> Result<ProviderReader<Self>> {
        self.reader(Phase::Train)
    }

    /// A provider that keeps their order.
    pub fn eval(self) -> Result<ProviderReader<Self>> {
        self.reader(Phase::Eval)
    }

    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn reader(mut self, phase: Phase) -> Result<ProviderReader<Self>> {
        self.files.iter().try_for_each(|path| storage::open(path).map(drop))?;
        self.dim = Some(self.dim.map_or_else(|| self.measure(), Ok)?);
        let mut variant = format!("libsvm from {}", self.first_column);
        if self.first_label != 0 {
            variant += &format!(", labels from {}", self.first_label);
        }
        let mut reader =
            ProviderReader::with_opener(std::mem::take(&mut self.files), phase, self.specs(), |scales| {
                let parser = Parser { slots: Arc::new(self), scales };
                Arc::new(move |path, place| {
                    let parser = parser.clone();
                    Ok(blocks(path, place)?
                        .parsed_by(move |block, before, builder| parser.block(&block, before, builder)))
                })
            });
        reader.variant = variant;
        reader.labels = Some(1);
        Ok(reader)
    }

    /// Bad lines are left for the pass to report or skip.
    fn measure(&self) -> Result<usize> {
        let mut dim = 1;
        let mut row = LibsvmRow::default();
        for path in &self.files {
            let mut blocks = blocks(path, Place::default())?;
            while let Some((_, block)) = blocks.next().map_err(|e| e.at(path))? {
                for (_, line) in lines(&block, 0) {
                    if let Ok(true) = parse(line, self.first_column, &mut row) {
                        dim = row.features.iter().fold(dim, |dim, entry| dim.max(entry.0 + 1));
                    }
                }
            }
        }
        Ok(dim)
    }
}

impl Schema for Libsvm {
    type Sample = LibsvmRow;

    fn specs(&self) -> Vec<Spec> {
        (
            Sparse(self.dim.unwrap_or(0)).named("features"),
            Dense(1).named("labels"),
            Index(MOST_QUERIES).named("qid"),
        )
            .specs()
    }

    fn push(&self, row: &LibsvmRow, buffers: &mut [SlotBuffer]) -> Result<(), Fault> {
        Sparse(self.dim.unwrap_or(0)).push(&row.features, &mut buffers[0]).map_err(|why| (Some(0), why))?;
        buffers[1]
            .push_dense(&[row.label], 1)
            .and(buffers[2].push_index(row.qid, MOST_QUERIES))
            .map_err(|why| (None, why))
    }
}

fn blocks(path: &Path, place: Place) -> Result<Blocks> {
    Blocks::open(&Storage::default().object(path)?, place, RowEnd::LineFeed)
}

#[derive(Clone)]
struct Parser {
    slots: Arc<Libsvm>,
    scales: Arc<Scales<LibsvmRow>>,
}

impl Parser {
    fn block(&self, block: &[u8], lines_before: u64, mut builder: ChunkBuilder) -> Parsed {
        let mut row = LibsvmRow::default();
        for (number, line) in lines(block, lines_before) {
            let outcome = match parse(line, self.slots.first_column, &mut row) {
                Ok(false) => continue,
                Ok(true) => self.push(&mut row, &mut builder),
                Err(_) if line.contains(&0) || std::str::from_utf8(line).is_err() => {
                    Err(Error::data("the line is binary data, or text that is not UTF-8"))
                }
                Err(_) if line.trim_ascii().contains(&b'\r') => {
                    Err(Error::data("lines must end in LF or CRLF, not in CR alone"))
                }
                Err(why) => Err(Error::data(why)),
            };
            if !builder.end_sample(outcome.map_err(|e| e.on_line(number))) {
                break;
            }
        }
        builder.parsed
    }

    fn push(&self, row: &mut LibsvmRow, builder: &mut ChunkBuilder) -> Result<Weight> {
        let first = self.slots.first_label as f32;
        if first != 0.0 && row.label < first {
            return Err(Error::data(format!("the label is {}, but labels count from {first}", row.label)));
        }
        row.label -= first;
        let pushed = self.slots.push(row, builder.buffers());
        pushed.map_err(|fault| builder.explain(fault).hint("columns are counted from 0 in this message"))?;
        builder.fit(self.scales.weigh(row))
    }
}

/// What follows a word, unless the word goes on.
fn after_word(rest: &[u8]) -> Option<&[u8]> {
    rest.first()
        .is_none_or(|&byte| byte.is_ascii_whitespace() || byte == b'#')
        .then(|| rest.trim_ascii_start())
}

#[inline(always)]
fn real(text: &[u8]) -> Option<(f32, &[u8])> {
    // Through f64, as scikit-learn and libsvm round it.
    let (value, len) = decimal::leading(text)?;
    Some((value as f32, after_word(&text[len..])?))
}

/// Reads a line into `row`, and says whether it held a sample.
fn parse(
    line: &[u8],
    first_column: usize,
    LibsvmRow { features, label, qid }: &mut LibsvmRow,
) -> Result<bool, Message> {
    let is_over = |rest: &[u8]| rest.first().is_none_or(|&byte| byte == b'#');
    let not = |rest: &[u8], what| {
        let word = rest.split(u8::is_ascii_whitespace).next().unwrap_or(rest);
        format!("{:?} is not {what}", String::from_utf8_lossy(&word[..word.len().min(40)]))
    };
    let line = line.trim_ascii_start();
    if is_over(line) {
        return Ok(false);
    }
    let (value, mut rest) = real(line).ok_or_else(|| not(line, "one number as the label"))?;
    features.clear();
    *label = value;
    *qid = 0;
    if let Some(digits) = rest.strip_prefix(b"qid:") {
        (*qid, rest) = leading_whole(digits)
            .and_then(|(id, rest)| Some((id, after_word(rest)?)))
            .ok_or_else(|| not(rest, "qid:number"))?;
    }
    while !is_over(rest) {
        let entry =
            leading_whole(rest).and_then(|(column, rest)| Some((column, real(rest.strip_prefix(b":")?)?)));
        let (column, (value, next)) = entry.ok_or_else(|| not(rest, "column:value"))?;
        let column = column.checked_sub(first_column).ok_or_else(|| {
            message!("there is a column 0, but columns count from 1; {}", Setting::ZeroBased.set())
        })?;
        features.push((column, value));
        rest = next;
    }
    Ok(true)
}

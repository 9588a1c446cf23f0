//! Writing one shard, and telling whether one that is there holds what would be written now.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::path::Path;

use super::columns::Members;
use super::sample::{Original, SamplesToPack};
use crate::error::{Error, Result, catch_panic};
use crate::listing::formats::tar::manifest::ShardRecord;
use crate::loader::OnError;
use crate::logging::warning;
use crate::order::{Digest, Order};
use crate::{parallel, storage};

/// How many images are held in memory for each thread, between reading and writing.
const IMAGES_FOR_EACH_THREAD: usize = 64;
/// Stands in the digest of a shard's sources for a sample that cannot be read.
const UNREADABLE: u64 = 0;

pub(crate) struct ShardWriter<'a> {
    pub samples: SamplesToPack<'a>,
    pub order: &'a Order,
    pub seed: u64,
    pub shard_size: usize,
    pub on_error: OnError,
    pub threads: usize,
}

impl ShardWriter<'_> {
    pub(crate) fn write(&self, number: usize, path: &Path) -> Result<ShardRecord> {
        let mut summary = (0, Digest::default());
        storage::replace(path, |partial| {
            let file = File::create(partial).map_err(|e| Error::io(path, e))?;
            summary = self.write_to(number, path, BufWriter::new(file))?;
            Ok(())
        })?;
        record(path, summary)
    }

    /// The record of a shard that is there, or `None` if it does not hold the samples as they are now.
    pub(crate) fn verify(
        &self,
        number: usize,
        path: &Path,
        known: Option<&ShardRecord>,
    ) -> Result<Option<ShardRecord>> {
        let Some(known) = known else {
            // An earlier release wrote it, or a kill came before its record.
            let mut comparison = Comparison { file: BufReader::new(storage::open(path)?.0), differs: false };
            let summary = self.write_to(number, path, &mut comparison)?;
            let is_longer = comparison.file.read(&mut [0]).map_err(|e| Error::io(path, e))? > 0;
            return (!comparison.differs && !is_longer).then(|| record(path, summary)).transpose();
        };
        let digest_of = |position| match self.at(position, |id| self.samples.read(id)) {
            Err(error) if self.skips(&error) => Ok(UNREADABLE),
            outcome => outcome.map(|original| original.digest()),
        };
        let sources = Digest::of(parallel::try_map(self.threads, self.positions(number), digest_of)?);
        Ok(Some(record(path, (known.samples, sources))?).filter(|found| found == known))
    }

    fn positions(&self, number: usize) -> Range<usize> {
        let first = number * self.shard_size;
        first..self.samples.set.len().min(first.saturating_add(self.shard_size))
    }

    /// Runs `work` on the id of the sample at a position, and has its error name that sample.
    fn at<T>(&self, position: usize, work: impl FnOnce(usize) -> Result<T>) -> Result<T> {
        let set = self.samples.set;
        let id = self.order.index(set.len(), self.seed, 0, position as u64);
        catch_panic(|| work(id)).map_err(|e| e.at(&set.path(id)).of_sample(id))
    }

    fn skips(&self, error: &Error) -> bool {
        self.on_error == OnError::Skip && error.is_skippable()
    }

    /// The digest of what the sample was made from, and its members. It has none if it is skipped.
    fn prepare(&self, position: usize) -> Result<(u64, Members)> {
        let original = self.at(position, |id| self.samples.read(id));
        let digest = original.as_ref().map_or(UNREADABLE, Original::digest);
        match original.and_then(|original| self.at(position, |id| self.samples.members(id, original))) {
            Err(error) if self.skips(&error) => {
                warning!("skipped {error}");
                Ok((digest, Members::new()))
            }
            outcome => outcome.map(|members| (digest, members)),
        }
    }

    /// Gives the number of samples, and the digest of what they were made from.
    fn write_to(&self, number: usize, path: &Path, out: impl Write) -> Result<(usize, Digest)> {
        let failed = |e| Error::io(path, e);
        let mut tar = tar::Builder::new(out);
        let mut samples = 0;
        let mut sources = Digest::default();
        let positions: Vec<usize> = self.positions(number).collect();
        for positions in positions.chunks(IMAGES_FOR_EACH_THREAD * self.threads) {
            let prepared = parallel::try_map(self.threads, positions, |&position| self.prepare(position))?;
            for (position, (digest, members)) in positions.iter().zip(prepared) {
                sources = sources.number(digest);
                samples += usize::from(!members.is_empty());
                for (ending, contents) in members {
                    append(&mut tar, &format!("{position:09}.{ending}"), &contents).map_err(failed)?;
                }
            }
        }
        tar.into_inner().and_then(|mut out| out.flush()).map_err(failed)?;
        Ok((samples, sources))
    }
}

fn record(shard: &Path, (samples, sources): (usize, Digest)) -> Result<ShardRecord> {
    // 52 bits, so that it is exact in whatever reads JSON's numbers as floats.
    Ok(ShardRecord { samples, content: storage::content_id(shard)?, sources: sources.value() >> 12 })
}

/// With no time or owner, so that the same data gives the same bytes.
fn append(tar: &mut tar::Builder<impl Write>, name: &str, contents: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(contents.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, name, contents)
}

/// Holds what is written to it against a file.
struct Comparison {
    file: BufReader<File>,
    differs: bool,
}

impl Write for Comparison {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut stored = Vec::with_capacity(bytes.len());
        (&mut self.file).take(bytes.len() as u64).read_to_end(&mut stored)?;
        self.differs |= stored != bytes;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

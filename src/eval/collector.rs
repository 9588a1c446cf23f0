//! The way from a model's outputs to a task's sums, on which the host never waits for the device.

use tch::Tensor;

use super::batches::Scored;
use super::outcome::Outcome;
use crate::device::Downloads;
use crate::error::{Error, Result};
use crate::packer::on_host;

/// The batches whose rows come down together.
pub(super) const GROUP: usize = 256;

/// A task's running sums.
pub(super) trait Tally {
    type Counts: Default;

    /// Works on the device. It gives the rows that the host has to count, if any, as an i64 half and an f32 half.
    fn reduce(&mut self, scored: Scored) -> Result<Option<(Tensor, Tensor)>>;

    /// Takes the two halves of one row, once it has come down.
    fn count(&mut self, whole_numbers: &[i64], floats: &[f32]);

    fn finish(self) -> Result<Outcome<Self::Counts>>;
}

/// Gives each batch to a tally, and brings the rows to the host in large groups.
pub(super) struct Collector<T> {
    tally: T,
    /// The classes or values that the model scored in the first batch.
    width: i64,
    samples: u64,
    /// The rows of the batches that are still on the device.
    waiting: Vec<(Tensor, Tensor)>,
    downloads: Downloads,
}

impl<T: Tally> Collector<T> {
    pub(super) fn new(tally: T, first: &Scored) -> Result<Self> {
        let downloads = Downloads::new(first.labels.device())?;
        Ok(Self { tally, width: first.logits.size()[1], samples: 0, waiting: Vec::new(), downloads })
    }

    /// Takes a batch, and counts the rows that have arrived meanwhile.
    pub(super) fn add(&mut self, scored: Scored) -> Result<()> {
        let (before, width) = (self.width, scored.logits.size()[1]);
        if width != before {
            let message = format!("the model scored {before} classes in one batch and {width} in another");
            return Err(Error::model(message));
        }
        self.samples += scored.labels.size()[0] as u64;
        self.waiting.extend(self.tally.reduce(scored)?);
        if self.waiting.len() == GROUP {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.poll()? {
            self.count_rows(group)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Outcome<T::Counts>> {
        if !self.waiting.is_empty() {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.wait()? {
            self.count_rows(group)?;
        }
        Ok(Outcome { samples: self.samples, ..self.tally.finish()? })
    }

    fn send_down(&mut self) -> Result<()> {
        let (whole_numbers, floats): (Vec<_>, Vec<_>) = self.waiting.drain(..).unzip();
        self.downloads.start([Tensor::f_cat(&whole_numbers, 0)?, Tensor::f_cat(&floats, 0)?])
    }

    fn count_rows(&mut self, [whole_numbers, floats]: [Tensor; 2]) -> Result<()> {
        let widths = [&whole_numbers, &floats].map(|half| half.size()[1] as usize);
        let (whole_numbers, floats) = (on_host(&whole_numbers)?, on_host(&floats)?);
        for (whole_numbers, floats) in whole_numbers.chunks(widths[0]).zip(floats.chunks(widths[1])) {
            self.tally.count(whole_numbers, floats);
        }
        Ok(())
    }
}

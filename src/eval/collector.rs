//! A few numbers for each sample, brought to the host in large groups without holding it up.

use tch::{Device, Tensor};

use crate::device::Downloads;
use crate::error::Result;

/// The batches whose rows come down together.
pub(super) const GROUP: usize = 256;

pub(super) struct Collector {
    /// For each batch that is still on the device, the two halves of its rows.
    whole_numbers: Vec<Tensor>,
    floats: Vec<Tensor>,
    downloads: Downloads,
}

/// Takes the two halves of one row.
type Count<'a> = &'a mut dyn FnMut(&[i64], &[f32]);

impl Collector {
    pub(super) fn new(device: Device) -> Result<Self> {
        Ok(Self { whole_numbers: Vec::new(), floats: Vec::new(), downloads: Downloads::new(device)? })
    }

    /// Takes a batch's rows, and counts those that have arrived meanwhile.
    pub(super) fn push(&mut self, whole_numbers: Tensor, floats: Tensor, count: Count) -> Result<()> {
        self.whole_numbers.push(whole_numbers);
        self.floats.push(floats);
        if self.floats.len() == GROUP {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.poll()? {
            count_rows(&group, count)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, count: Count) -> Result<()> {
        if !self.floats.is_empty() {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.wait()? {
            count_rows(&group, count)?;
        }
        Ok(())
    }

    fn send_down(&mut self) -> Result<()> {
        let whole_numbers = Tensor::f_cat(&std::mem::take(&mut self.whole_numbers), 0)?;
        let floats = Tensor::f_cat(&std::mem::take(&mut self.floats), 0)?;
        self.downloads.start(vec![whole_numbers, floats])
    }
}

fn count_rows(group: &[Tensor], count: Count) -> Result<()> {
    let whole_numbers = Vec::<i64>::try_from(group[0].f_view([-1])?)?;
    let floats = Vec::<f32>::try_from(group[1].f_view([-1])?)?;
    let rows =
        whole_numbers.chunks(group[0].size2()?.1 as usize).zip(floats.chunks(group[1].size2()?.1 as usize));
    rows.for_each(|(whole_numbers, floats)| count(whole_numbers, floats));
    Ok(())
}

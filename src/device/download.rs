//! Results on their way back to the host, while the device goes on with later work.

use std::collections::VecDeque;

use tch::{Device, Tensor};

use super::stream::{Event, Stream};
use crate::error::Result;

/// With this many downloads unfinished the device has work for long, so the host may as well wait.
const MOST_IN_FLIGHT: usize = 8;

/// Groups of tensors that come down on a side stream, and are taken in the order sent.
pub(crate) struct Downloads {
    device: Device,
    side: Option<Stream>,
    in_flight: VecDeque<Download>,
}

struct Download {
    host: Vec<Tensor>,
    arrived: Option<Event>,
}

impl Downloads {
    pub(crate) fn new(device: Device) -> Result<Self> {
        let side = match device {
            Device::Cuda(index) => Some(Stream::side(index)?),
            _ => None,
        };
        Ok(Self { device, side, in_flight: VecDeque::new() })
    }

    /// Starts copying tensors that the current stream is making. Nothing may write to them afterwards.
    pub(crate) fn start(&mut self, tensors: Vec<Tensor>) -> Result<()> {
        // What lies on another device is copied at once.
        let gather = |tensor: Tensor| match tensor.device() == self.device {
            true => Ok(tensor),
            false => tensor.f_to_device(Device::Cpu),
        };
        let tensors = tensors.into_iter().map(gather).collect::<Result<Vec<_>, _>>()?;
        let (Some(side), Device::Cuda(index)) = (&self.side, self.device) else {
            self.in_flight.push_back(Download { host: tensors, arrived: None });
            return Ok(());
        };
        side.take_over(&tensors, &Stream::current(index)?.record()?)?;
        // libtorch gives a copy that does not block pinned memory.
        let copy = |tensor: &Tensor| Ok(tensor.f_to_device_(Device::Cpu, tensor.f_kind()?, true, false)?);
        let host = side.run(|| tensors.iter().map(copy).collect())?;
        self.in_flight.push_back(Download { host, arrived: Some(side.record()?) });
        Ok(())
    }

    /// The oldest group, if it has arrived. It waits only when many are in flight.
    pub(crate) fn poll(&mut self) -> Result<Option<Vec<Tensor>>> {
        if self.in_flight.len() > MOST_IN_FLIGHT {
            return self.wait();
        }
        if let Some(Download { arrived: Some(event), .. }) = self.in_flight.front()
            && !event.is_done()?
        {
            return Ok(None);
        }
        Ok(self.in_flight.pop_front().map(|download| download.host))
    }

    /// Waits for the oldest group, unless none is in flight.
    pub(crate) fn wait(&mut self) -> Result<Option<Vec<Tensor>>> {
        let Some(download) = self.in_flight.pop_front() else { return Ok(None) };
        if let Some(event) = download.arrived {
            event.synchronize()?;
        }
        Ok(Some(download.host))
    }
}

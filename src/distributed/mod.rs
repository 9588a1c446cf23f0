//! Running as one of several processes, under `torchrun --no-python` or Slurm.
//!
//! ```no_run
//! use tch_feed::distributed::Launch;
//! use tch_feed::eval::Model;
//! use tch_feed::images::{ImageReader, ImageSet};
//!
//! let launch = Launch::from_env()?;
//! let device = launch.device()?;
//! let mut group = launch.connect()?;
//! let images = ImageReader::eval(ImageSet::folder("data/val")?, 224);
//! let loader = images.loader().shard(launch.shard()).device(device).build()?;
//! let report = Model::load("model.pt", device)?.classify(&loader)?.merge_across(&mut group)?;
//! if launch.shard().rank() == 0 {
//!     println!("{report}");
//! }
//! # anyhow::Ok(())
//! ```

mod group;

use std::time::Duration;

pub use group::Group;
use tch::Device;

use crate::device;
use crate::error::{Error, Result};
use crate::order::Shard;

/// This process's place in a job, as its launcher describes it.
#[derive(Clone, Debug)]
pub struct Launch {
    shard: Shard,
    local_rank: usize,
    master: Option<(String, u16)>,
    /// Whether torchrun hosts the store. Otherwise rank 0 does.
    hosted: bool,
    restarts: usize,
    timeout: Duration,
}

impl Launch {
    /// Reads torchrun's `RANK`, `WORLD_SIZE` and `LOCAL_RANK`, or else srun's `SLURM_PROCID`,
    /// `SLURM_STEP_NUM_TASKS` and `SLURM_LOCALID`. With neither, this is the only process.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Self> {
        fn parse<T: std::str::FromStr>(name: &str, text: Option<String>) -> Result<Option<T>> {
            let invalid = |text| {
                Error::settings(format!("the variable {name} is {text:?}, which is not a valid number"))
            };
            text.map(|text| text.trim().parse().map_err(|_| invalid(text.clone()))).transpose()
        }
        let number = |name| parse::<usize>(name, get(name));
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process and not a step.
        let in_step = get("SLURM_STEP_NUM_TASKS").is_some() && get("RANK").or(get("WORLD_SIZE")).is_none();
        let [rank, world, local] = match in_step {
            true => ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
            false => ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
        };
        let shard = match (number(rank)?, number(world)?) {
            (Some(rank), Some(world)) => Shard::new(rank, world)?,
            (None, None | Some(1)) => Shard::WHOLE,
            _ => return Err(Error::settings(format!("only one of the variables {rank} and {world} is set"))),
        };
        Ok(Self {
            shard,
            local_rank: number(local)?.unwrap_or(0),
            master: get("MASTER_ADDR").zip(parse("MASTER_PORT", get("MASTER_PORT"))?),
            hosted: get("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|value| value == "True"),
            restarts: number("TORCHELASTIC_RESTART_COUNT")?.unwrap_or(0),
            timeout: Duration::from_secs(60),
        })
    }

    /// This process's share of the data, for [`LoaderBuilder::shard`](crate::LoaderBuilder::shard).
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// This process's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The GPU with this process's local rank, or the only one that it can see, or the CPU where
    /// [`cuda_devices`](crate::cuda_devices) finds none. Fails if there are several but too few.
    pub fn device(&self) -> Result<Device> {
        match device::cuda_devices() {
            Err(_) => Ok(Device::Cpu),
            Ok(1) => Ok(Device::Cuda(0)),
            Ok(_) => device::check(Device::Cuda(self.local_rank)).map(|()| Device::Cuda(self.local_rank)),
        }
    }

    /// How long a rank may give no sign of life before the others fail. The default is 60 seconds.
    /// A rank that is only slow keeps giving signs, from a thread of its own.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Joins the other ranks through the store at `MASTER_ADDR` and `MASTER_PORT`. Call it once on
    /// every rank, before any long work. A single process needs neither variable.
    pub fn connect(&self) -> Result<Group> {
        Group::new(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn launch(variables: &str) -> Result<Launch> {
        let pairs = || variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        Launch::from_variables(|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn each_launcher_is_understood() {
        let place = |variables| launch(variables).map(|l| (l.shard().to_string(), l.local_rank())).unwrap();
        assert_eq!(place(""), ("0/1".into(), 0));
        assert_eq!(place("RANK=5 WORLD_SIZE=8 LOCAL_RANK=1"), ("5/8".into(), 1));
        assert_eq!(place("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=2"), ("3/4".into(), 2));
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=4"), ("0/1".into(), 0));
        assert_eq!(
            place("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=6 WORLD_SIZE=8 LOCAL_RANK=2"),
            ("6/8".into(), 2)
        );
    }

    #[test]
    fn bad_variables_are_named() {
        let error = |variables| launch(variables).unwrap_err().to_string();
        assert!(error("RANK=x WORLD_SIZE=2").contains("RANK is \"x\""));
        assert!(error("RANK=2 WORLD_SIZE=2").contains("2 and 2"));
        assert!(error("RANK=1").contains("WORLD_SIZE"));
    }
}

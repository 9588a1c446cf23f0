//! What a launcher tells a process of its place.

use std::str::FromStr;
use std::time::Duration;

use tch::Device;

use super::group::Group;
use super::store::Address;
use crate::cure::{Setting, message};
use crate::device;
use crate::error::{Error, Result, require};
use crate::logging::{notice, warning};
use crate::order::Shard;

/// The names of one launcher's variables.
#[derive(Clone, Copy)]
struct VariableNames {
    rank: &'static str,
    world: &'static str,
    local_rank: &'static str,
}

const TORCHRUN: VariableNames = VariableNames { rank: "RANK", world: "WORLD_SIZE", local_rank: "LOCAL_RANK" };
const SRUN: VariableNames =
    VariableNames { rank: "SLURM_PROCID", world: "SLURM_STEP_NUM_TASKS", local_rank: "SLURM_LOCALID" };

/// The process's environment, or a test's.
struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

const ENVIRONMENT: Variables = Variables(&|name| std::env::var(name).ok());

impl Variables<'_> {
    fn has(&self, name: &str) -> bool {
        self.0(name).is_some()
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.0(name) else { return Ok(None) };
        let invalid =
            |_| Error::settings(format!("the variable {name} is {text:?}, which is not a valid number"));
        text.trim().parse().map(Some).map_err(invalid)
    }

    fn names(&self) -> VariableNames {
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process and not a step.
        let is_step = self.has(SRUN.world);
        if is_step && !self.has(TORCHRUN.rank) && !self.has(TORCHRUN.world) { SRUN } else { TORCHRUN }
    }

    fn shard(&self) -> Result<Shard> {
        let VariableNames { rank, world, .. } = self.names();
        match (self.number(rank)?, self.number(world)?) {
            (Some(rank), Some(world)) => Shard::new(rank, world),
            (None, None | Some(1)) => Ok(Shard::WHOLE),
            _ => Err(Error::settings(format!("only one of the variables {rank} and {world} is set"))),
        }
    }

    fn launch(&self, shard: Shard) -> Result<Launch> {
        let is_torchruns = self.0("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|value| value == "True");
        let place = self.0("MASTER_ADDR").zip(self.number("MASTER_PORT")?);
        Ok(Launch {
            shard,
            local_rank: self.number(self.names().local_rank)?.unwrap_or(0),
            store: place.map(|(host, port)| Address { host, port, is_torchruns }),
            timeout: Duration::from_secs(60),
            #[cfg(feature = "collectives")]
            gpu_timeout: super::group::GPU_TIMEOUT,
        })
    }
}

/// This process's place in a job, as its launcher describes it.
///
/// See the [example of the module](crate::distributed).
#[derive(Clone, Debug)]
pub struct Launch {
    shard: Shard,
    local_rank: usize,
    store: Option<Address>,
    timeout: Duration,
    #[cfg(feature = "collectives")]
    gpu_timeout: Duration,
}

impl Launch {
    /// Reads torchrun's `RANK`, `WORLD_SIZE` and `LOCAL_RANK`, or else srun's `SLURM_PROCID`,
    /// `SLURM_STEP_NUM_TASKS` and `SLURM_LOCALID`. With neither, this is the only process.
    ///
    /// One of several processes says so in a line of the log, because a shell that `srun` started
    /// passes the variables on to whatever runs in it.
    pub fn from_env() -> Result<Self> {
        let shard = ENVIRONMENT.shard()?;
        if shard.world() > 1 {
            let VariableNames { rank, world, .. } = ENVIRONMENT.names();
            notice!(message!(
                "this is rank {} of {}, by {rank} and {world}, so it takes only its share of the data; to \
                 take all of it, {}",
                shard.rank(),
                shard.world(),
                Setting::WholeShard.set()
            ));
        }
        ENVIRONMENT.launch(shard)
    }

    /// As [`from_env`](Self::from_env), with your own rank and world size in place of the launcher's.
    pub fn from_env_with(shard: Shard) -> Result<Self> {
        ENVIRONMENT.launch(shard)
    }

    /// This process's share of the data, for [`LoaderBuilder::shard`](crate::LoaderBuilder::shard).
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// This process's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The GPU with this process's local rank, or the only one that it can see. Fails with the
    /// reason if CUDA is not usable, or if there are several GPUs but too few.
    pub fn cuda_device(&self) -> Result<Device> {
        let index = if device::cuda_devices()? == 1 { 0 } else { self.local_rank };
        device::check(Device::Cuda(index))?;
        Ok(Device::Cuda(index))
    }

    /// As [`cuda_device`](Self::cuda_device), but where CUDA is not usable it gives the CPU, with a
    /// warning that says why.
    pub fn device(&self) -> Result<Device> {
        if let Err(why) = device::cuda_devices() {
            warning!("this process runs on the CPU, because {why}");
            return Ok(Device::Cpu);
        }
        self.cuda_device()
    }

    /// How long a rank may give no sign of life before the others fail. The default is 60 seconds.
    /// A rank that is only slow keeps giving signs, from a thread of its own.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a call on the GPUs may take once all ranks have come to it. The default is 10 minutes, as in PyTorch.
    #[cfg(feature = "collectives")]
    #[must_use]
    pub fn gpu_timeout(mut self, timeout: Duration) -> Self {
        self.gpu_timeout = timeout;
        self
    }

    /// Joins the other ranks through the store at `MASTER_ADDR` and `MASTER_PORT`. Call it once on
    /// every rank, before any long work. A single process needs neither variable.
    pub fn connect(&self) -> Result<Group> {
        let world = self.shard.world();
        if world == 1 {
            return Ok(Group(None));
        }
        require!(!self.timeout.is_zero(), "the timeout must be above 0");
        let Some(address) = &self.store else {
            return Err(Error::settings(format!(
                "{world} ranks need MASTER_ADDR and MASTER_PORT to find each other"
            )));
        };
        let group = Group::connect(address, self.shard, self.timeout)?;
        #[cfg(feature = "collectives")]
        let group = group.with_gpu_timeout(self.gpu_timeout);
        Ok(group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(variables: &str) -> Result<Launch> {
        let pairs = || variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        let get = |name: &str| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Variables(&get).launch(Variables(&get).shard()?)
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
        assert_eq!(place("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=0 WORLD_SIZE=1"), ("0/1".into(), 0));
    }

    #[test]
    fn bad_variables_are_named() {
        let error = |variables| launch(variables).unwrap_err().to_string();
        assert!(error("RANK=x WORLD_SIZE=2").contains("RANK is \"x\""));
        assert!(error("RANK=2 WORLD_SIZE=2").contains("2 and 2"));
        assert!(error("RANK=1").contains("WORLD_SIZE"));
    }
}

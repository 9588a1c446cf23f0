//! c10d's Gloo back end, for tensors on the CPU.

use std::ffi::c_int;
use std::ptr::null;
use std::time::Duration;

use tch::Tensor;

use super::collective::{Collective, Reduce};
use super::shim;
use super::watchdog::{GLANCE, Watchdog};
use crate::distributed::store::c_string;
use crate::error::{Error, ErrorKind::Distributed, Result};
use crate::ffi::CppObject;

/// How long a rank waits for one that is alive but does not come. It is PyTorch's default.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

pub(super) struct Gloo(CppObject);

// SAFETY: a `ProcessGroupGloo` may be used from any thread.
unsafe impl Send for Gloo {}

/// An operation under way.
pub(super) struct Work(CppObject);

impl Gloo {
    pub(super) fn connect(watch: &Watchdog) -> Result<Self> {
        let member = watch.member();
        let (rank, world) = (member.rank as c_int, member.world as c_int);
        let (address, timeout) = (member.store.address.clone(), member.timeout);
        let prefix = c_string(&member.key(member.generation()?, "gloo"))?;
        // libtorch would go by the machine's name, which often stands for the loopback address.
        let own_end = || c_string(&address.own_end().map_err(|e| Error::new(Distributed, e))?.to_string());
        let host = std::env::var_os("GLOO_SOCKET_IFNAME").is_none().then(own_end).transpose()?;
        let connect = move || {
            // A connection of its own, since Gloo's waiting would hold up our signs of life.
            let store = address.connect(false, timeout)?;
            let host = host.as_ref().map_or(null(), |host| host.as_ptr());
            let patience = LONGEST_WAIT.as_millis() as i64;
            // SAFETY: the store is alive, `prefix` is a C string, and `host` is one or null.
            let group = CppObject::new(Distributed, shim::tch_feed_gloo_free, |out| unsafe {
                shim::tch_feed_gloo_new(store.handle(), prefix.as_ptr(), host, rank, world, patience, out)
            });
            group.map(Self).map_err(|e| {
                e.context("Gloo cannot connect")
                    .hint("check MASTER_ADDR, or name the network in GLOO_SOCKET_IFNAME")
            })
        };
        watch.outlast(connect)
    }

    /// Works in place on a contiguous tensor, of which it keeps a share until it is done.
    pub(super) fn start(&self, tensor: &Tensor, operation: Collective) -> Result<Work> {
        let group = self.0.handle();
        let tensor = tensor.as_ptr().cast();
        // The numbers are those of `c10d::ReduceOp`.
        let (call, detail): (unsafe extern "C" fn(_, _, _, &mut _) -> _, _) = match operation {
            Collective::AllReduce(Reduce::Sum | Reduce::Mean) => (shim::tch_feed_gloo_all_reduce, 0),
            Collective::AllReduce(Reduce::Min) => (shim::tch_feed_gloo_all_reduce, 3),
            Collective::AllReduce(Reduce::Max) => (shim::tch_feed_gloo_all_reduce, 4),
            Collective::Broadcast { from } => (shim::tch_feed_gloo_broadcast, from as c_int),
        };
        // SAFETY: the group and the tensor are alive.
        let start = |out: &mut _| unsafe { call(group, tensor, detail, out) };
        CppObject::new(Distributed, shim::tch_feed_work_free, start).map(Work)
    }
}

impl Work {
    pub(super) fn wait(self, watch: &Watchdog) -> Result<()> {
        loop {
            let mut is_done = false;
            // SAFETY: the work is alive.
            let status =
                unsafe { shim::tch_feed_work_wait(self.0.handle(), GLANCE.as_millis() as i64, &mut is_done) };
            status.check(Distributed).map_err(|e| watch.explain(e))?;
            if is_done {
                return Ok(());
            }
            watch.member().check()?;
        }
    }
}

//! Which devices a program would see that is started now. The drivers are asked, since only they know what their variables
//! and a container leave.

use std::path::Path;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow};

use super::child::Probe;
pub use super::protocol::Seen;
use super::protocol::{Api, Request};

/// With many GPUs and no persistence, NVIDIA's driver takes seconds to start.
const PATIENCE: Duration = Duration::from_secs(10);

struct Vendor {
    api: Api,
    /// Those by which a user hides devices.
    variables: &'static [&'static str],
    /// One of these is in the kernel of a machine that has such devices.
    modules: &'static [&'static str],
}

const VENDORS: [Vendor; 4] = [
    Vendor { api: Api::Cuda, variables: &["CUDA_VISIBLE_DEVICES"], modules: &["nvidia"] },
    Vendor {
        api: Api::Hip,
        variables: &[
            "HIP_VISIBLE_DEVICES",
            "ROCR_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
        ],
        modules: &["amdgpu"],
    },
    Vendor { api: Api::LevelZero, variables: &["ZE_AFFINITY_MASK"], modules: &["i915", "xe"] },
    Vendor { api: Api::Ascend, variables: &["ASCEND_RT_VISIBLE_DEVICES"], modules: &[] },
];

impl Vendor {
    fn is_chosen(&self) -> bool {
        self.variables.iter().any(|name| env::var_os(name).is_some())
    }

    /// Otherwise a runtime that finds no device is merely installed, and says nothing of the machine's devices.
    fn may_hide(&self) -> bool {
        self.is_chosen() || self.modules.iter().any(|module| Path::new("/sys/module").join(module).exists())
    }
}

/// Whether a variable says which devices to use.
pub fn are_chosen() -> bool {
    VENDORS.iter().any(Vendor::is_chosen)
}

/// A question that has been put to all drivers at once.
pub struct Question(Vec<Result<Probe>>);

impl Question {
    /// About the devices that this process's environment leaves.
    pub fn for_own() -> Self {
        Self::put(false)
    }

    /// About all that this process can reach, whatever its variables say.
    pub fn for_all() -> Self {
        Self::put(true)
    }

    fn put(is_for_all: bool) -> Self {
        let ask = |vendor: &Vendor| {
            let hiding = vendor.variables.iter().filter(|_| is_for_all);
            // Inside a job with a limit, the library would show it a smaller card.
            let mut probe = Probe::start(PATIENCE, |command| {
                hiding.fold(command.env("XSCHED_DISABLE", "1"), |command, name| command.env_remove(name))
            })?;
            probe.send(&Request::Visible(vendor.api));
            Ok(probe)
        };
        Self(VENDORS.iter().map(ask).collect())
    }

    /// Each device once; `None` if no driver answers. One that hangs or crashes is an error, since it may have any.
    pub fn answer(self) -> Result<Option<Vec<Seen>>> {
        let replies: Vec<_> = thread::scope(|scope| {
            let wait = |probe: Result<Probe>| {
                thread::Builder::new().spawn_scoped(scope, || probe?.reply::<Vec<Seen>>())
            };
            let waits: Vec<_> = self.0.into_iter().map(wait).collect();
            waits.into_iter().map(|wait| wait?.join().map_err(|_| anyhow!("xsched has a bug"))?).collect()
        });
        let mut all: Option<Vec<Seen>> = None;
        for (vendor, reply) in VENDORS.iter().zip(replies) {
            let reply: Result<_> = reply;
            // A driver that is missing, or does not start, gives the program no device either.
            let seen = reply.with_context(|| format!("cannot ask {}", vendor.api.name()))?.ok();
            if let Some(mut seen) = seen.filter(|seen| !seen.is_empty() || vendor.may_hide()) {
                let all = all.get_or_insert_default();
                seen.retain(|new| all.iter().all(|known| known.id != new.id));
                all.extend(seen);
            }
        }
        Ok(all)
    }
}

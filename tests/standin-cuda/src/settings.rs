//! The environment, read once.

use std::env;
use std::path::Path;
use std::sync::LazyLock;

use standin_device::identity;

pub struct Settings {
    pub instant: bool,
    pub refuse_controls: bool,
    /// The controls of level 3 are refused as gVisor refuses those that it does not list: by a status, or by `EINVAL`.
    pub unlisted_controls: bool,
    pub invalid_controls: bool,
    pub no_modes: bool,
    /// The slice is accepted, and not even put on record.
    pub ignore_slice: bool,
    /// The slice is read back as it was set, and changes nothing.
    pub feign_slice: bool,
    /// Disabling channels succeeds, and changes nothing.
    pub feign_holds: bool,
    /// The parameters for disabling channels have grown.
    pub other_layout: bool,
    /// The kernel does not tell its release, or the UUID of a MIG instance.
    pub no_release: bool,
    pub no_instance_uuid: bool,
    /// A restore makes its objects where no preload can listen.
    pub hidden_restore: bool,
    pub no_counts: bool,
    pub no_read_back: bool,
    pub no_wait_value: bool,
    /// No request to the kernel tells of device memory, as under WSL.
    pub unheard_memory: bool,
    /// The devices cannot map memory, export it as a descriptor, or make it fit for a network card.
    pub no_mappings: bool,
    pub no_descriptors: bool,
    pub no_rdma: bool,
    /// See `api::far_copies`.
    pub no_far_copies: bool,
    pub context_bytes: usize,
    /// Bytes in a second. For calls that fail on purpose, see [`crate::failures`].
    pub copy_speed: Option<usize>,
    pub version: String,
    pub mig: bool,
    /// It says that it is a client of MPS, and changes nothing else.
    pub mps: bool,
    pub restores_preemption: bool,
    /// The GPU behind each device number.
    pub visible: Vec<usize>,
}

pub fn number(variable: &str) -> Option<usize> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is a number")))
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let flaws = env::var("STANDIN_CUDA_FLAWS").unwrap_or_default();
    let flawed = |name| flaws.split(',').any(|flaw| flaw == name);
    Settings {
        instant: env::var("STANDIN_CUDA_INSTANT").is_ok_and(|value| value == "1"),
        refuse_controls: flawed("refuse-controls"),
        unlisted_controls: flawed("unlisted-controls"),
        invalid_controls: flawed("invalid-controls"),
        no_modes: flawed("no-modes"),
        ignore_slice: flawed("ignore-slice"),
        feign_slice: flawed("feign-slice"),
        feign_holds: flawed("feign-holds"),
        other_layout: flawed("other-layout"),
        no_release: flawed("no-release"),
        no_instance_uuid: flawed("no-instance-uuid"),
        hidden_restore: flawed("hidden-restore"),
        no_counts: flawed("no-counts"),
        no_read_back: flawed("no-read-back"),
        no_wait_value: flawed("no-wait-value"),
        unheard_memory: flawed("unheard-memory"),
        no_mappings: flawed("no-mappings"),
        no_descriptors: flawed("no-descriptors"),
        no_far_copies: flawed("no-far-copies"),
        no_rdma: flawed("no-rdma"),
        context_bytes: number("STANDIN_CUDA_CONTEXT_MEMORY").unwrap_or(6 << 20),
        copy_speed: number("STANDIN_CUDA_COPY_SPEED"),
        version: env::var("STANDIN_CUDA_RELEASE").unwrap_or("580.95.05".into()),
        mig: env::var("STANDIN_CUDA_MIG").is_ok_and(|value| value == "1"),
        mps: env::var("STANDIN_CUDA_MPS").is_ok_and(|value| value == "1"),
        restores_preemption: env::var("STANDIN_CUDA_RESTORES_PREEMPTION").is_ok_and(|value| value == "1"),
        visible: identity::visible("CUDA_VISIBLE_DEVICES"),
    }
});

impl Settings {
    pub fn release(&self) -> u32 {
        self.version
            .split('.')
            .next()
            .and_then(|number| number.parse().ok())
            .expect("a version starts with a number")
    }

    pub fn has_old_layouts(&self) -> bool {
        self.release() < 535
    }

    /// The UUID of the card that has `gpu`.
    pub fn card(&self, gpu: usize) -> [u8; 16] {
        if self.mig { *b"a card, split up" } else { identity::uuid(gpu) }
    }
}

/// A control that fails while there is a file of this name, with the pid after a dot.
#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Slices,
    CopySlices,
    /// The slice is set all the same, as when the firmware answers late.
    SliceAnswers,
    Starts,
}

impl Outage {
    pub fn is_on(self) -> bool {
        let name = format!("{self:?}.{}", std::process::id());
        // Not `exists`, whose system call the test of the library's calls forbids.
        env::var_os("STANDIN_DIR")
            .is_some_and(|folder| std::fs::File::open(Path::new(&folder).join(name)).is_ok())
    }
}

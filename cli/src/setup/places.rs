//! Where setup puts things. The library and the command lie where `deploy/set-up-node` puts them for containers.

pub const LIBRARY: &str = "/var/lib/xsched/lib/libxsched.so";
pub const COMMAND: &str = "/var/lib/xsched/bin/xsched";
/// To [`COMMAND`], on every user's `PATH`.
pub const LINK: &str = "/usr/local/bin/xsched";
pub const RECORD: &str = "/var/lib/xsched/setup.json";
pub const HISTORY: &str = "/var/lib/xsched/history/history.jsonl";
pub const DOMAIN: &str = "/run/xsched/gpu";
pub const LOGIN_SCRIPT: &str = "/etc/profile.d/xsched-logins.sh";
/// Says until the next boot that there may be shells with the library in their `LD_PRELOAD`.
pub const LOGINS_MARK: &str = "/run/xsched-logins";

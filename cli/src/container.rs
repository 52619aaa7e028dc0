//! What /proc tells of the container, pod or Slurm job that a process is in.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::thread;

use crate::text;

/// As much of a container's id as Docker and Podman show.
const SHORT_ID: usize = 12;

/// The name of the process's container, pod or job, as untrusted text. `None` if it is in none, or in ours.
pub fn name(pid: u32) -> Option<String> {
    host_name(pid).or_else(|| {
        let of = |pid| in_cgroups(&String::from_utf8_lossy(&text::read(pid, "cgroup")));
        of(pid).filter(|name| of(std::process::id()).as_ref() != Some(name))
    })
}

/// The process's host name, if it differs from ours. In a pod it is the pod's name. Only root can ask the kernel
/// for it; the process's own user may find it in `HOSTNAME`.
fn host_name(pid: u32) -> Option<String> {
    let path = format!("/proc/{pid}/ns/uts");
    if fs::read_link(&path).ok()? == fs::read_link("/proc/self/ns/uts").ok()? {
        return None;
    }
    let current = || Some(fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim_end().to_owned());
    let enter = move || {
        let namespace = File::open(path).ok()?;
        // SAFETY: the descriptor is open, and only this thread moves, which then ends.
        (unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWUTS) } == 0).then(current)?
    };
    let inherited = || {
        let variables = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let value = variables.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(b"HOSTNAME="))?;
        Some(String::from_utf8_lossy(&value[..value.len().min(255)]).into_owned())
    };
    let found = thread::Builder::new().spawn(enter).ok()?.join().ok()?.or_else(inherited)?;
    (!found.is_empty() && current().as_ref() != Some(&found)).then_some(found)
}

/// The innermost container or job in the text of `/proc/PID/cgroup`.
fn in_cgroups(cgroups: &str) -> Option<String> {
    cgroups.lines().flat_map(|line| line.rsplit('/')).find_map(|folder| {
        let stem = folder.strip_suffix(".scope").unwrap_or(folder);
        let id =
            stem.rsplit('-').next().filter(|id| id.len() == 64 && id.bytes().all(|c| c.is_ascii_hexdigit()));
        let is_job = stem.strip_prefix("job_").is_some_and(|number| number.parse::<u64>().is_ok());
        let name = id.map(|id| &id[..SHORT_ID]).or(stem.strip_prefix("lxc.payload."));
        name.or(is_job.then_some(stem)).map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_control_group_names_a_container_or_a_job() {
        let (id, short) = ("0123456789abcdef".repeat(4), Some("0123456789ab"));
        for (cgroups, name) in [
            (format!("0::/system.slice/docker-{id}.scope\n"), short),
            (format!("9:name=systemd:/\n4:memory:/docker/{id}\n"), short),
            (format!("0::/user.slice/libpod-{id}.scope/container\n"), short),
            (format!("0::/../../kubepods-besteffort-pod1_2.slice/cri-containerd-{id}.scope\n"), short),
            ("0::/lxc.payload.web-1/init.scope\n".into(), Some("web-1")),
            ("0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n".into(), Some("job_42")),
            ("0::/user.slice/user-1000.slice/session-2.scope\n".into(), None),
            ("0::/system.slice/job_server.service\n".into(), None),
        ] {
            assert_eq!(in_cgroups(&cgroups).as_deref(), name, "{cgroups}");
        }
    }

    #[test]
    fn our_own_container_and_a_process_without_a_pid_have_no_name() {
        assert_eq!([name(std::process::id()), name(0)], [None, None]);
    }
}

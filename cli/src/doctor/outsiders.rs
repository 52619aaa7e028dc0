//! Programs that use a GPU and are not in the user's domain.
//!
//! `nvidia-smi` knows who has a context, but in a container its pids may be the host's, or missing. `/proc` has
//! the right pids, but shows only who has opened a driver, and only among the processes that we may inspect.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::child;
use super::report::{Outside, Outsider};
use crate::text;

/// Programs that compute open one of these. Those that only draw or monitor do not.
const COMPUTE_FILES: [&str; 3] = ["/dev/nvidia-uvm", "/dev/kfd", "/dev/davinci_manager"];
const NVIDIA_LIBRARIES: [&str; 2] = ["/libcuda.so", "/libnvidia-opencl.so"];
/// The kernel gives its first PID namespace this number.
const HOST_NAMESPACE: &str = "pid:[4026531836]";

pub fn find(members: &BTreeSet<u32>, timeout: Duration) -> Outside {
    let listed = listed_by_nvidia_smi(timeout);
    let failure = listed.as_ref().err().map(|why| format!("nvidia-smi failed: {why:#}"));
    let mut outside = Processes("/proc".into()).outside(members, listed.ok().flatten());
    outside.notes.extend(failure);
    outside
}

fn listed_by_nvidia_smi(timeout: Duration) -> anyhow::Result<Option<BTreeSet<u32>>> {
    let mut command = Command::new("nvidia-smi");
    let lines =
        child::lines_of(command.args(["--query-compute-apps=pid", "--format=csv,noheader"]), timeout)?;
    Ok(lines.map(|lines| lines.iter().filter_map(|line| line.parse().ok()).collect()))
}

/// Where procfs is mounted.
struct Processes(PathBuf);

pub fn is_in_container() -> bool {
    !Processes("/proc".into()).are_the_hosts()
}

impl Processes {
    fn are_the_hosts(&self) -> bool {
        fs::read_link(self.0.join("self/ns/pid")).is_ok_and(|link| link == Path::new(HOST_NAMESPACE))
    }

    fn outside(&self, members: &BTreeSet<u32>, listed: Option<BTreeSet<u32>>) -> Outside {
        let is_host = self.are_the_hosts();
        let is_listed = listed.is_some();
        let (mut users, unconfirmed): (BTreeSet<_>, BTreeSet<_>) = listed
            .into_iter()
            .flatten()
            .partition(|pid| is_host || self.has_mapped(*pid, &NVIDIA_LIBRARIES) == Some(true));
        let (confirmed, mut hidden, mut notes) = (users.len(), 0, Vec::new());
        for pid in self.pids() {
            match self.opened(pid) {
                Some(file) if !(is_host && is_listed && file == COMPUTE_FILES[0]) => _ = users.insert(pid),
                _ => hidden += usize::from(self.is_hidden(pid)),
            }
        }
        let unnamed = unconfirmed.len().saturating_sub(users.len() - confirmed);
        if !is_host && (is_listed || !users.is_empty()) {
            notes.push(
                "In a container, programs outside it cannot be named and may not be counted. Run the doctor on the host."
                    .into(),
            );
        }
        if hidden > 0 && !(is_host && is_listed) {
            notes.push(format!(
                "{hidden} processes of other users could not be inspected. Root sees them all."
            ));
        }
        let describe = |&pid: &u32| Outsider {
            pid,
            command: text::command_line(pid),
            preloaded: self.has_mapped(pid, &["/libxsched"]),
        };
        Outside { programs: users.difference(members).map(describe).collect(), unnamed, notes }
    }

    fn pids(&self) -> impl Iterator<Item = u32> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// The compute file that it has open, if any.
    fn opened(&self, pid: u32) -> Option<&'static str> {
        let entries = fs::read_dir(self.0.join(format!("{pid}/fd"))).ok()?.flatten();
        let mut targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.find_map(|target| COMPUTE_FILES.into_iter().find(|file| target == Path::new(file)))
    }

    /// The kernel's own threads have no command line, and do not count.
    fn is_hidden(&self, pid: u32) -> bool {
        let process = self.0.join(pid.to_string());
        fs::read_dir(process.join("fd")).is_err()
            && fs::read(process.join("cmdline")).is_ok_and(|line| !line.is_empty())
    }

    /// `None` if we may not look.
    fn has_mapped(&self, pid: u32, libraries: &[&str]) -> Option<bool> {
        let maps = fs::read(self.0.join(format!("{pid}/maps"))).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        Some(libraries.iter().any(|library| maps.contains(library)))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn pids_from_nvidia_smi_are_believed_only_where_they_are_ours() {
        const MEMBER: u32 = 1;
        const OUTSIDER: u32 = 2;
        const SHELL: u32 = 3;
        for (case, namespace, listed, named, unnamed) in [
            ("the host", HOST_NAMESPACE, Some(&[MEMBER, OUTSIDER][..]), &[OUTSIDER][..], 0),
            ("the outsider has no context", HOST_NAMESPACE, Some(&[MEMBER]), &[], 0),
            ("no nvidia-smi", HOST_NAMESPACE, None, &[OUTSIDER], 0),
            ("a container with its own pids", "pid:[7]", Some(&[MEMBER, OUTSIDER]), &[OUTSIDER], 0),
            ("a container with the host's pids", "pid:[7]", Some(&[SHELL, 900, 901]), &[OUTSIDER], 1),
            ("a container with no pids", "pid:[7]", Some(&[]), &[OUTSIDER], 0),
        ] {
            let root = tempfile::tempdir().unwrap();
            let link = |target: &str, name: String| {
                fs::create_dir_all(root.path().join(&name).parent().unwrap()).unwrap();
                symlink(target, root.path().join(name)).unwrap();
            };
            link(namespace, "self/ns/pid".into());
            for pid in [MEMBER, OUTSIDER, SHELL] {
                let (file, maps) =
                    if pid == SHELL { ("/dev/tty", "") } else { (COMPUTE_FILES[0], "/lib/libcuda.so.1") };
                link(file, format!("{pid}/fd/3"));
                fs::write(root.path().join(format!("{pid}/maps")), maps).unwrap();
            }
            let listed = listed.map(|pids| pids.iter().copied().collect());
            let outside = Processes(root.path().into()).outside(&[MEMBER].into(), listed);
            let pids: Vec<_> = outside.programs.iter().map(|program| program.pid).collect();
            assert_eq!((&pids[..], outside.unnamed), (named, unnamed), "{case}");
        }
    }
}

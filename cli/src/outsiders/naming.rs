//! Tells the outsiders from the members in NVML's lists, and decides which pids to believe.
//!
//! On the host the pids are right. In a container they may be ours, the host's, or the same for everyone.

use std::collections::{BTreeMap, HashSet};

use super::nvml::Gpu;

/// A process outside the domain, as far as NVML knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// `None` if it has no pid here, or NVML's cannot be believed.
    pub pid: Option<u32>,
    pub memory: Option<u64>,
    /// Both are false if it cannot be named.
    pub computes: bool,
    pub draws: bool,
}

pub struct Members<'a> {
    /// The pid of each process that has a unit on this GPU; 0 for each that has no pid here.
    pub on_gpu: &'a [u32],
    /// Those on any device. A process can have a context on a GPU that it never gives work.
    pub all: &'a HashSet<u32>,
}

/// `uses_driver` tells whether the process with a pid in our namespace is seen to use NVIDIA's driver.
pub fn outsiders(
    gpu: &Gpu,
    members: &Members,
    is_host: bool,
    uses_driver: impl Fn(u32) -> bool,
) -> Vec<Found> {
    // For each pid, its entries in the two lists. A process that computes and draws is in both.
    let mut entries: BTreeMap<u32, [Vec<Option<u64>>; 2]> = BTreeMap::new();
    for (list, processes) in [&gpu.compute, &gpu.graphics].into_iter().enumerate() {
        processes.iter().for_each(|it| entries.entry(it.pid).or_default()[list].push(it.memory));
    }
    let processes = |[compute, graphics]: &[Vec<_>; 2]| compute.len().max(graphics.len());
    let is_listed_once = |pid: &u32| *pid != 0 && entries.get(pid).is_some_and(|lists| processes(lists) == 1);
    // Elsewhere than on the host, a member that is not listed under its own pid shows that the pids are not ours.
    let are_ours = is_host || members.on_gpu.iter().all(|pid| *pid == 0 || is_listed_once(pid));

    let (mut found, mut unnamed) = (Vec::new(), 0);
    for (&pid, lists @ [compute, graphics]) in &entries {
        let is_believed = are_ours && is_listed_once(&pid);
        if is_believed && members.all.contains(&pid) {
            continue;
        } else if is_believed && (is_host || uses_driver(pid)) {
            let memory = compute.iter().chain(graphics).copied().max().flatten();
            found.push(Found {
                pid: Some(pid),
                memory,
                computes: !compute.is_empty(),
                draws: !graphics.is_empty(),
            });
        } else {
            unnamed += processes(lists);
        }
    }
    // The members that were not recognized are among those that have no name.
    let unrecognized = members.on_gpu.iter().filter(|pid| !(are_ours && is_listed_once(pid))).count();
    found.extend(std::iter::repeat_n(Found::default(), unnamed.saturating_sub(unrecognized)));
    found
}

#[cfg(test)]
mod tests {
    use super::super::nvml::Listed;
    use super::*;

    const MEMBER: u32 = 10;
    const ELSEWHERE: u32 = 11;
    const OUTSIDER: u32 = 20;
    const SHELL: u32 = 30;

    fn find(is_host: bool, on_gpu: &[u32], compute: &[u32], graphics: &[u32]) -> Vec<Found> {
        let listed =
            |pids: &[u32]| pids.iter().map(|&pid| Listed { pid, memory: Some(pid.into()) }).collect();
        let gpu = Gpu { compute: listed(compute), graphics: listed(graphics), ..Gpu::default() };
        let members = Members { on_gpu, all: &on_gpu.iter().copied().chain([ELSEWHERE]).collect() };
        outsiders(&gpu, &members, is_host, |pid| [1, MEMBER, ELSEWHERE, OUTSIDER].contains(&pid))
    }

    #[test]
    fn a_pid_is_believed_only_where_it_must_be_ours() {
        // In what is wanted, 0 is a process without a name.
        for (case, is_host, on_gpu, listed, wanted) in [
            ("the host", true, &[MEMBER][..], &[MEMBER, OUTSIDER, SHELL][..], &[OUTSIDER, SHELL][..]),
            ("no member", true, &[], &[OUTSIDER], &[OUTSIDER]),
            ("a member of another device", true, &[], &[ELSEWHERE], &[]),
            ("a member with no context left", true, &[MEMBER], &[OUTSIDER], &[OUTSIDER]),
            ("a container's own pids", false, &[MEMBER], &[MEMBER, OUTSIDER], &[OUTSIDER]),
            ("the host's pids", false, &[MEMBER], &[900, 901, 902], &[0, 0]),
            ("the host's pids, of members only", false, &[MEMBER, 0], &[900, 901], &[]),
            ("a host's pid that a shell has here", false, &[], &[SHELL], &[0]),
            ("a host's pid that an outsider has here", false, &[MEMBER], &[900, OUTSIDER], &[0]),
            ("pid 1 for all", false, &[MEMBER], &[1, 1, 1], &[0, 0]),
            ("pid 1 for a lone member", false, &[MEMBER], &[1], &[]),
            ("a member's pid for all", false, &[MEMBER], &[MEMBER, MEMBER], &[0]),
            ("one pid for all, on what seems the host", true, &[MEMBER], &[1, 1], &[0]),
            ("pid 0 for other containers", false, &[MEMBER, 0], &[MEMBER, 0, 0, OUTSIDER], &[OUTSIDER, 0]),
            ("nothing", false, &[MEMBER], &[], &[]),
        ] {
            let pids: Vec<_> =
                find(is_host, on_gpu, listed, &[]).iter().map(|it| it.pid.unwrap_or(0)).collect();
            assert_eq!(pids, wanted, "{case}");
        }
    }

    #[test]
    fn a_process_that_computes_and_draws_counts_once() {
        let both = Found { pid: Some(OUTSIDER), memory: Some(20), computes: true, draws: true };
        assert_eq!(find(true, &[MEMBER], &[MEMBER, OUTSIDER], &[OUTSIDER, MEMBER]), [both]);
        assert_eq!(find(false, &[MEMBER], &[900, 901], &[901]), [Found::default()]);
    }
}

//! How much more memory this process can pin before anybody meets the kernel's killer.

use std::path::Path;

/// So much is left to others: a part of the whole, and at least some bytes.
const MARGIN_PART: u64 = 32;
const LEAST_MARGIN: u64 = 64 << 20;

/// A memory controller's mount, and its files and keys.
struct Controller {
    mount: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// What begins the keys of `memory.stat` that count the groups below too.
    prefix: &'static str,
}

const UNIFIED: Controller = Controller {
    mount: "/sys/fs/cgroup",
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    prefix: "",
};
const LEGACY: Controller = Controller {
    mount: "/sys/fs/cgroup/memory",
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    prefix: "total_",
};

/// The least of what the host and each control group above the process have left. Zero if the host does not tell.
pub fn host_room() -> u64 {
    room_by(|path| Some(String::from_utf8_lossy(&super::read_file(path).ok()?).into_owned()))
}

fn room_by(read: impl Fn(&Path) -> Option<String>) -> u64 {
    let host = read("/proc/meminfo".as_ref()).unwrap_or_default();
    let [total, available] = ["MemTotal:", "MemAvailable:"].map(|key| value(&host, key).saturating_mul(1024));
    let mut room = less_margin(available, total);
    for line in read("/proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let Some((names, group)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':')) else {
            continue;
        };
        let controller = match names {
            "" => UNIFIED,
            _ if names.split(',').any(|name| name == "memory") => LEGACY,
            _ => continue,
        };
        // A container may have its own group at the mount, whatever the path says.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = Path::new(controller.mount).join(group);
            let number = |file: &&str| read(&folder.join(file))?.trim().parse::<u64>().ok();
            let Some(limit) = controller.limits.iter().filter_map(number).min().filter(|it| *it < total)
            else {
                continue;
            };
            let stat = read(&folder.join("memory.stat")).unwrap_or_default();
            let [cold, warm] =
                ["inactive_file", "active_file"].map(|key| value(&stat, &[controller.prefix, key].concat()));
            let used =
                number(&controller.usage).unwrap_or(limit).saturating_sub(cold.saturating_add(warm / 2));
            room = room.min(less_margin(limit.saturating_sub(used), limit));
        }
    }
    room
}

fn less_margin(left: u64, whole: u64) -> u64 {
    left.saturating_sub((whole / MARGIN_PART).max(LEAST_MARGIN))
}

/// The number after `key` at the start of a line; zero if there is none.
fn value(text: &str, key: &str) -> u64 {
    let number = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    };
    text.lines().find_map(number).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_of_the_host_and_the_groups_above_counts() {
        const GIB: u64 = 1 << 30;
        let host = ("/proc/meminfo", format!("MemTotal: {} kB\nMemAvailable:  {} kB\n", 64 << 20, 40 << 20));
        let group = |text: &str| ("/proc/self/cgroup", text.to_owned());
        let bytes = |path, gibs: u64| (path, format!("{}\n", gibs * GIB));
        let cached =
            ("/sys/fs/cgroup/a/memory.stat", format!("inactive_file {GIB}\nactive_file {}\n", 2 * GIB));
        for (case, files, wanted) in [
            ("nothing tells", vec![], 0),
            ("no group", vec![host.clone()], 38 * GIB),
            (
                "a limit further up, and files that can be dropped",
                vec![
                    host.clone(),
                    group("0::/a/b\n"),
                    ("/sys/fs/cgroup/a/b/memory.max", "max\n".into()),
                    bytes("/sys/fs/cgroup/a/memory.max", 32),
                    bytes("/sys/fs/cgroup/a/memory.current", 30),
                    cached,
                ],
                3 * GIB,
            ),
            (
                "an old container that has its group at the mount",
                vec![
                    host.clone(),
                    group("5:cpu:/x\n4:memory:/docker/1\n"),
                    bytes("/sys/fs/cgroup/memory/memory.limit_in_bytes", 32),
                    bytes("/sys/fs/cgroup/memory/memory.usage_in_bytes", 33),
                ],
                0,
            ),
        ] {
            let read = |path: &Path| files.iter().find(|it| Path::new(it.0) == path).map(|it| it.1.clone());
            assert_eq!(room_by(read), wanted, "{case}");
        }
    }
}

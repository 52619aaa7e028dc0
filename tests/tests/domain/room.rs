//! Nothing of ours shrinks a table, and no full file system takes a page from under a member: both are SIGBUS.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use xsched_tests::opencl::{C, echo_until_in_table, start_echo};
use xsched_tests::{Child, Domain, Program, artifact, find_program, is_root, skip, wait_until};

use crate::stage::{NOBODY, set_mode};
use crate::{can_unshare, in_namespaces};

/// A file system that lies in the mount namespace of an idle process, and ends with it.
struct Disk {
    _keeper: Child,
    path: PathBuf,
}

impl Disk {
    /// `mount` is a shell command that mounts it at `$0`. `None` if that is not allowed here.
    fn new(domain: &Domain, mount: &str) -> Option<Self> {
        let place = domain.scratch().join("disk");
        fs::create_dir(&place).unwrap();
        let script = format!("if {mount}; then echo mounted; else echo refused; fi; exec cat");
        let shell = Program::new("sh").args(["-c", &script]).arg(&place);
        let shell = if is_root() {
            shell.through(["unshare", "--mount"])
        } else {
            in_namespaces(shell, &["--mount"])
        };
        let mut keeper = can_unshare().then(|| shell.spawn())?;
        let path = format!("/proc/{}/root{}", keeper.pid(), place.display()).into();
        (keeper.line() == "mounted").then_some(Self { _keeper: keeper, path })
    }

    fn small_tmpfs(domain: &Domain) -> Option<Self> {
        Self::new(domain, r#"mount -t tmpfs -o size=16m test "$0""#)
    }

    fn table(&self) -> PathBuf {
        self.path.join("xsched.table")
    }

    fn echo(&self, domain: &Domain) -> Program {
        C::Echo.linked(domain).env("XSCHED_DOMAIN", &self.path)
    }

    /// Takes all the room there is but `spared` bytes.
    fn fill(&self, spared: u64) {
        let mut filler = File::options().create(true).append(true).open(self.path.join("filler")).unwrap();
        for step in [1 << 20, 4096] {
            let full = std::iter::repeat_with(|| filler.write_all(&vec![1; step])).find_map(Result::err);
            assert_eq!(full.map(|error| error.kind()), Some(ErrorKind::StorageFull));
        }
        if spared > 0 {
            filler.set_len(filler.metadata().unwrap().len() - spared).unwrap();
        }
    }

    /// Puts a copy of the table in its place, in which only the first page has a block.
    fn make_table_sparse(&self) {
        let bytes = fs::read(self.table()).unwrap();
        fs::remove_file(self.table()).unwrap();
        let copy = File::create(self.table()).unwrap();
        copy.set_len(bytes.len() as u64).and_then(|()| copy.write_all_at(&bytes[..4096], 0)).unwrap();
    }
}

fn xsched(domain: impl Into<PathBuf>, words: &str) -> Program {
    Program::new(artifact("xsched", "xsched")).env("XSCHED_DOMAIN", domain.into()).args(words.split(' '))
}

#[test]
fn a_table_with_holes_on_a_full_file_system_gets_a_warning() {
    let domain = Domain::new();
    let Some(disk) = Disk::small_tmpfs(&domain) else { skip!("needs mount namespaces") };
    xsched(&disk.path, "policy fair").run().assert_success();
    disk.make_table_sparse();
    disk.fill(0);
    assert_eq!(disk.echo(&domain).run().assert_one_warning(&["unscheduled", "No space left"]).stdout, "ok\n");
    let refusal = xsched(&disk.path, "ps").run();
    assert!(refusal.status.code() == Some(1) && refusal.stderr.contains("No space left"), "{refusal}");
}

#[test]
fn a_table_has_all_its_pages_before_its_file_system_fills_up() {
    for is_copied in [false, true] {
        let domain = Domain::new();
        let Some(disk) = Disk::small_tmpfs(&domain) else { skip!("needs mount namespaces") };
        xsched(&disk.path, "policy fair").run().assert_success();
        if is_copied {
            disk.make_table_sparse();
        }
        let echo = disk.echo(&domain);
        let first = start_echo(&echo);
        disk.fill(0);
        // Their slots lie in pages that nobody has used.
        let others: Vec<_> = (0..4).map(|_| start_echo(&echo)).collect();
        for program in others.into_iter().chain([first]) {
            domain.assert_scheduled(program.finish().assert_clean().pid);
        }
        assert_eq!(xsched(&disk.path, "policy").run().assert_success().stdout, "fair\n");
    }
}

#[test]
fn a_damaged_table_that_there_is_no_room_to_replace_is_left_as_it_is() {
    let domain = Domain::new();
    let Some(disk) = Disk::small_tmpfs(&domain) else { skip!("needs mount namespaces") };
    fs::write(disk.table(), "damaged").unwrap();
    disk.fill(1 << 20);
    disk.echo(&domain).run().assert_one_warning(&["unscheduled", "No space left"]);
    assert_eq!(fs::read(disk.table()).unwrap(), b"damaged");
    assert_eq!(fs::read_dir(&disk.path).unwrap().count(), 2, "half a table was left");
}

#[test]
fn a_file_system_that_cannot_reserve_pages_will_do() {
    let domain = Domain::new();
    let Some(disk) = Disk::new(&domain, r#"mount -t ramfs test "$0""#) else {
        skip!("needs mount namespaces")
    };
    domain.assert_scheduled(disk.echo(&domain).run().assert_clean().pid);
    let table = fs::metadata(disk.table()).unwrap();
    assert!(table.blocks() * 512 >= table.len());
}

#[test]
fn without_access_lists_a_closed_directory_guards_the_table_that_root_makes_for_its_owner() {
    let domain = Domain::new();
    let disk = Disk::new(&domain, r#"mount -t ramfs test "$0""#).filter(|_| is_root());
    let Some(disk) = disk else { skip!("needs root and mount namespaces") };
    std::os::unix::fs::chown(&disk.path, Some(NOBODY), None).unwrap();
    for (directory, table) in [(0o700, 0o666), (0o755, 0o600)] {
        set_mode(&disk.path, directory);
        domain.assert_scheduled(disk.echo(&domain).run().assert_clean().pid);
        assert_eq!(fs::metadata(disk.table()).unwrap().mode() & 0o777, table);
        fs::remove_file(disk.table()).unwrap();
    }
}

/// A member's table shares its blocks with a copy when the file system is nearly full, and then full.
fn leaves_in_time(kind: &str, options: &str) {
    if !is_root() || find_program(&format!("mkfs.{kind}")).is_none() {
        skip!("needs root and mkfs.{kind}");
    }
    let domain = Domain::new();
    let mount = format!(
        r#"truncate -s 300M "$0.img" && mkfs.{kind} {options} "$0.img" >&2 && mount -o loop "$0.img" "$0""#
    );
    let Some(disk) = Disk::new(&domain, &mount) else { skip!("cannot mount {kind} from a file") };
    let echo = disk.echo(&domain);
    let mut member = start_echo(&echo);
    let is_member = || sched_core::observe(&disk.path).unwrap().len() == 1;
    assert!(is_member());
    let flags = Program::new("lsattr").arg(disk.table()).run().stdout;
    assert!(
        kind != "btrfs" || flags.split(' ').next().unwrap().contains('C'),
        "it is copied on write: {flags}"
    );

    // Later there may be no room even for its name.
    File::create(disk.path.join("filler")).unwrap();
    let filler = File::create(disk.path.join("first")).unwrap();
    let free = Program::new("stat").args(["-f", "-c", "%a"]).arg(&disk.path).run().stdout;
    let length = (free.trim().parse::<i64>().unwrap() - 4096) * 4096;
    // SAFETY: the descriptor is open.
    assert_eq!(unsafe { libc::fallocate(std::os::fd::AsRawFd::as_raw_fd(&filler), 0, 0, length) }, 0);
    // Only then does btrfs count it.
    Program::new("sync").arg("--file-system").arg(&disk.path).run().assert_success();
    wait_until("the member has left", || !is_member());
    Program::new("cp").arg("--reflink=auto").args([disk.table(), disk.path.join("copy")]).run();
    disk.fill(0);
    assert_eq!(member.ask("again"), "ok");
    member.finish().assert_one_warning(&["unscheduled", "nearly full"]);
    echo.run().assert_one_warning(&["unscheduled", "nearly full"]);
}

#[test]
fn members_leave_a_table_on_btrfs_before_that_is_full() {
    leaves_in_time("btrfs", "-q --mixed");
}

#[test]
fn members_leave_a_table_on_xfs_before_that_is_full() {
    leaves_in_time("xfs", "-q -m reflink=1");
}

#[test]
fn no_command_and_no_mending_cuts_a_table_that_is_mapped() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let mut member = start_echo(&echo);
    let table = File::options().write(true).open(domain.table()).unwrap();
    let whole = table.metadata().unwrap();
    let create = format!("domain create --group {}", whole.gid());
    for words in ["ps --queues", "policy share", "policy --reset", &create] {
        xsched(domain.path(), words).run().assert_success();
        assert_eq!(fs::metadata(domain.table()).unwrap().ino(), whole.ino(), "{words}");
    }
    for words in ["trace --seconds 0.01 --output", "profile --output"] {
        let rest: &[_] = if words.starts_with("profile") { &["--", "true"] } else { &[] };
        let refusal = xsched(domain.path(), words).arg(domain.table()).args(rest).run();
        assert!(!refusal.status.success() && refusal.stderr.contains("a domain's table"), "{refusal}");
    }
    // The member sees this, drops its lock, and the table is replaced by it or by the newcomers.
    table.write_all_at(b"damaged!", 0).unwrap();
    wait_until("the table is mended", || xsched(domain.path(), "policy fair").run().status.success());
    echo_until_in_table(&domain, &mut member);
    assert_eq!(table.metadata().map(|old| (old.nlink(), old.len())).unwrap(), (0, whole.len()));
    domain.assert_scheduled(member.finish().assert_clean().pid);
}

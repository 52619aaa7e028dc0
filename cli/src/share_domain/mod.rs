//! `xsched domain create`: a domain for the members of a group.

mod folder;

use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use sched_core::table::{Admin, Domain};

use self::folder::{Folder, USUAL_PARENT};
use crate::{domain, output, owner};

const TMPFILES: &str = "/etc/tmpfiles.d";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a domain in which the programs of a group's members are scheduled together
    Create(Args),
}

#[derive(clap::Args)]
#[command(after_help = "It prints the directory, which members put in XSCHED_DOMAIN. Running it again \
    does not disturb their programs.")]
pub struct Args {
    /// The group's name or number. Nobody else but root can use the domain, or look at it
    #[arg(short, long)]
    group: String,
    /// Also let in every container that has the domain mounted, whatever its user. The directory above the
    /// domain then keeps others out
    #[arg(long)]
    containers: bool,
    /// Have systemd make it again at each boot, by a file in /etc/tmpfiles.d
    #[arg(long)]
    at_boot: bool,
    /// Where [default: $XSCHED_DOMAIN, or /run/xsched/GROUP, and with --containers /run/xsched/GROUP/domain]
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    directory: Option<PathBuf>,
}

pub fn run(Command::Create(args): Command) -> anyhow::Result<()> {
    let group = group_id(args.group.trim())?;
    let directory = args.directory()?;
    let folders = if args.containers {
        let above = directory.parent().context("/ cannot be a domain")?;
        vec![Folder { path: above, group, mode: 0o750 }, Folder { path: &directory, group, mode: 0o777 }]
    } else {
        vec![Folder { path: &directory, group, mode: 0o2770 }]
    };
    let boot_file = args.at_boot.then(|| boot_file(&directory)).transpose()?;
    make(&folders).with_context(|| format!("cannot make the domain {}", directory.display()))?;
    if let Some(path) = boot_file {
        let lines: String = folders.iter().map(tmpfiles_line).collect();
        let written = fs::create_dir_all(TMPFILES).and_then(|()| fs::write(&path, lines));
        written.with_context(|| format!("the domain is made, but cannot write {}", path.display()))?;
    }
    if let Some(closed) = folders[0].closed_above() {
        output::say(format_args!(
            "warning: the group may not enter {}; `chmod o+x` on it would let it",
            closed.display()
        ));
    }
    output::print(format_args!("{}\n", directory.display()))
}

impl Args {
    fn directory(&self) -> anyhow::Result<PathBuf> {
        let usual = Path::new(USUAL_PARENT).join(self.group.trim());
        let usual = if self.containers { usual.join("domain") } else { usual };
        let chosen = self.directory.clone().map_or_else(domain::chosen, |given| Ok(Some(given)))?;
        let chosen =
            chosen.map(|path| if self.containers { Domain::new(Some(&path)).directory } else { path });
        // Without a slash at its end, which would follow a symbolic link.
        Ok(std::path::absolute(chosen.unwrap_or(usual))?.components().collect())
    }
}

fn make(folders: &[Folder]) -> anyhow::Result<()> {
    let [outer @ .., domain] = folders else { bail!("it has no directory") };
    outer.iter().try_for_each(|folder| folder.make_outer(domain.path))?;
    domain.make_domain()?;
    // Made now, the table does not become the property of whichever user comes first.
    Admin::create(&Domain::new(Some(domain.path)))?;
    Ok(())
}

fn group_id(name: &str) -> anyhow::Result<u32> {
    // SAFETY: the name is a C string, and there is no other thread that could overwrite the answer.
    let named = |name: CString| unsafe { libc::getgrnam(name.as_ptr()).as_ref().map(|group| group.gr_gid) };
    let number = name.parse().ok().filter(|number| *number != u32::MAX);
    let found = CString::new(name).ok().and_then(named).or(number);
    found.with_context(|| format!("there is no group {name:?}; `getent group` lists them"))
}

fn boot_file(directory: &Path) -> anyhow::Result<PathBuf> {
    let text = directory.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+@-".contains(c));
    ensure!(is_plain, "--at-boot needs a path of letters, digits and /._+@-, which {directory:?} is not");
    let name = text.strip_prefix(USUAL_PARENT).unwrap_or(&text).replace('-', "--").replace('/', "-");
    Ok(Path::new(TMPFILES).join(format!("xsched{name}.conf")))
}

/// The owner and the group are numbers, since the names of a directory service are not known that early in a boot.
fn tmpfiles_line(Folder { path, group, mode }: &Folder) -> String {
    format!("d {} {mode:04o} {} {group} -\n", path.display(), owner::user())
}

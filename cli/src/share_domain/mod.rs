//! `xsched domain create`: a domain for the members of a group.

mod folder;
mod shared;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::ValueHint;
use sched_core::rules::Kind;
use sched_core::table::Domain;

pub use self::folder::make_with_parents;
pub use self::shared::{Members, Shared};
use crate::domain::{self, USUAL_PARENT};
use crate::{output, replace, users};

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
    let group = group_id(&args.group)?;
    let members = if args.containers { Members::GroupAndContainers(group) } else { Members::Group(group) };
    let shared = Shared { directory: args.directory()?, members };
    let boot_file = args
        .at_boot
        .then(|| shared.boot_file())
        .transpose()
        .map_err(|what| anyhow!("--at-boot needs {what}"))?;
    shared.make()?;
    if let Some((path, lines)) = boot_file {
        let written = make_with_parents(path.parent().unwrap_or(&path), 0o755)
            .and_then(|_| replace::file(&path, lines.as_bytes(), 0o644));
        written.with_context(|| format!("the domain is made, but cannot write {}", path.display()))?;
    }
    output::print(format_args!("{}\n", shared.directory.display()))
}

impl Args {
    fn directory(&self) -> anyhow::Result<PathBuf> {
        let usual = Path::new(USUAL_PARENT).join(self.group.trim());
        let usual = if self.containers { usual.join("domain") } else { usual };
        let chosen = self.directory.clone().map_or_else(domain::chosen, |given| Ok(Some(given)))?;
        let chosen = chosen.map(|path| if self.containers { Domain::new(Some(&path)).meant } else { path });
        // Without a slash at its end, which would follow a symbolic link.
        Ok(std::path::absolute(chosen.unwrap_or(usual))?.components().collect())
    }
}

pub fn group_id(name: &str) -> anyhow::Result<u32> {
    let name = name.trim();
    users::find(Kind::Group, name, users::LONG_PATIENCE)
        .with_context(|| format!("there is no group {name:?}; `getent group` lists them"))
}

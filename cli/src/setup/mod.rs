//! `xsched setup`: makes a machine a shared server, or undoes that. See docs/server.md.

mod install;
mod loading;
mod places;
mod plan;
mod record;
mod texts;
mod undo;

use anyhow::ensure;

use crate::{owner, share_domain};

#[derive(clap::Args)]
#[command(
    after_help = "It installs the library in /var/lib/xsched, makes a domain now and at each boot, makes a shared \
    history, and writes /etc/xsched.toml unless you have. The domain is /run/xsched/gpu, unless the rules or --domain \
    name another. Running it again upgrades and mends, and keeps the earlier choices."
)]
pub struct Args {
    /// Let only this group's members join, by its name or number [default: all users]
    #[arg(short, long)]
    group: Option<String>,
    /// Schedule the programs of every login, without `xsched run`, by a script in /etc/profile.d
    #[arg(long)]
    logins: bool,
    /// Only say what would change
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Remove what setup has made. Edited rules and the history are kept
    #[arg(long, conflicts_with_all = ["group", "logins"])]
    undo: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.dry_run || owner::user() == 0,
        "setup changes the whole machine, so run it as root: `sudo xsched setup`. --dry-run says what it would do"
    );
    let group = args.group.as_deref().map(share_domain::group_id).transpose()?;
    let plan = if args.undo { undo::plan() } else { install::plan(group, args.logins) };
    plan?.carry_out(args.dry_run)
}

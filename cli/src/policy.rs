//! `xsched policy`: shows or sets the rule of a whole domain.

use anstyle::Style;
use anyhow::bail;
use sched_core::model::{Authority, Policy};
use sched_core::os;
use sched_core::table::Admin;

use crate::grid::Grid;
use crate::{domain, output, rules, settings};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Args {
    /// The policy for all of the domain's processes, present and future, whatever their XSCHED_POLICY
    #[arg(value_parser = settings::PolicyName(Policy::name))]
    name: Option<Policy>,
    /// Leave the policy and the timeslice to the rules or the processes again
    #[arg(long)]
    reset: bool,
    /// List the policies, and mark the one in force
    #[arg(long)]
    list: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if let Some(policy) = args.name {
        check_rules(policy)?;
        return Ok(domain::create()?.set_policy(args.name)?);
    }
    let admin = domain::open()?;
    if args.reset {
        return Ok(admin.map_or(Ok(()), |admin| admin.set_timeslice(0).and(admin.set_policy(None)))?);
    }
    let (in_force, authority) = in_force(admin.as_ref())?;
    if !args.list {
        return output::print(format_args!("{}\n", in_force.name()));
    }
    let mut grid = Grid::new(["", "NAME", "ALSO", "RULE"].map(|heading| (heading, false)));
    for policy in Policy::all() {
        let (style, mark) = if policy == in_force { (Style::new().bold(), "*") } else { (Style::new(), "") };
        grid.push(style, [mark, policy.name(), &policy.names()[1..].join(","), policy.about()]);
    }
    let source = match authority {
        Authority::Process => "left to the processes",
        Authority::Member => "set with `xsched policy`; --reset undoes that",
        Authority::Rules => "set by the machine's rules",
        Authority::Root => "set with `xsched policy` by root; root's --reset undoes that",
    };
    output::print(format_args!("{grid}\n* In force, and {source}.\n"))
}

/// The policy that a process would find if it joined now, and who has chosen it.
pub fn in_force(admin: Option<&Admin>) -> anyhow::Result<(Policy, Authority)> {
    let (policy, authority) = admin.map(Admin::policy).unwrap_or_default();
    let of_rules = rules::current()?.and_then(|rules| rules.policy).filter(|_| authority < Authority::Root);
    Ok(of_rules.map_or((policy, authority), |policy| (policy, Authority::Rules)))
}

/// Refuses another policy than the rules have, unless root asks.
pub fn check_rules(policy: Policy) -> anyhow::Result<()> {
    match rules::current()?.and_then(|rules| rules.policy) {
        Some(theirs) if theirs != policy && os::user() != 0 => {
            bail!("the machine's rules have set the policy {}, so only root may change it", theirs.name())
        }
        _ => Ok(()),
    }
}

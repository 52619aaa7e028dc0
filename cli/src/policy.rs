//! `xsched policy`: shows or sets the rule of a whole domain.

use anstyle::Style;
use sched_core::model::Policy;

use crate::grid::Grid;
use crate::{domain, output, settings};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Args {
    /// The policy for all of the domain's processes, present and future, whatever their XSCHED_POLICY
    #[arg(value_parser = settings::PolicyName(Policy::name))]
    name: Option<Policy>,
    /// Leave the policy and the timeslice to the processes again
    #[arg(long)]
    reset: bool,
    /// List the policies, and mark the one in force
    #[arg(long)]
    list: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.name.is_some() {
        return Ok(domain::create()?.set_policy(args.name)?);
    }
    let admin = domain::open()?;
    if args.reset {
        return Ok(admin.map_or(Ok(()), |admin| admin.set_timeslice(0).and(admin.set_policy(None)))?);
    }
    let (in_force, is_set) = admin.map(|admin| admin.policy()).unwrap_or_default();
    if !args.list {
        return output::print(format_args!("{}\n", in_force.name()));
    }
    let mut grid = Grid::new(["", "NAME", "ALSO", "RULE"].map(|heading| (heading, false)));
    for policy in Policy::all() {
        let (style, mark) = if policy == in_force { (Style::new().bold(), "*") } else { (Style::new(), "") };
        grid.push(style, [mark, policy.name(), &policy.names()[1..].join(","), policy.about()]);
    }
    let source =
        if is_set { "set with `xsched policy`; --reset undoes that" } else { "left to the processes" };
    output::print(format_args!("{grid}\n* In force, and {source}.\n"))
}

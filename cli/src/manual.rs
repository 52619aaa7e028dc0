//! `xsched completions` and `xsched man`, both made from the declarations that parse the command line.

use std::io;

use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use sched_core::settings::ROWS;

use crate::stats::{self, Stat};
use crate::{output, queues};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read them
    shell: Shell,
}

pub fn completions(Completions { shell }: Completions, mut command: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "xsched", &mut script);
    output::print(String::from_utf8(script)?)
}

const STATUSES: [(&str, &str); 6] = [
    ("0", "Success. Once their program has started, run and profile end with its status instead."),
    ("1", "A failure."),
    ("2", "A bad command line, but for xserver, which has 1."),
    ("125", "In place of 1 and 2, for run and profile."),
    ("126", "The program of run or profile cannot be run."),
    ("127", "The program of run or profile is not found."),
];

/// One page for all subcommands.
pub fn man(command: clap::Command) -> anyhow::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let whole = Man::new(command.clone()).manual("User Commands");
    let mut page = rendered(|out| {
        whole.render_title(out)?;
        whole.render_name_section(out)?;
        whole.render_synopsis_section(out)?;
        whole.render_description_section(out)?;
        whole.render_options_section(out)
    })?;
    page += ".SH COMMANDS\n";
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        page += &subsection("xsched", subcommand)?;
    }
    let settings = ROWS.iter().map(|row| {
        (row.names.join(", "), format!("{} Default: {}.", row.meaning.trim().replace('`', ""), row.default))
    });
    let color = ("NO_COLOR".into(), "If it is set and not empty, nothing is coloured.".into());
    page += &definitions("STATISTICS", stats::ALL.iter().map(entry).chain(queues::ALL.iter().map(entry)));
    page +=
        &definitions("EXIT STATUS", STATUSES.into_iter().map(|(status, why)| (status.into(), why.into())));
    page += &definitions("ENVIRONMENT", settings.chain([color]));
    output::print(page)
}

fn subsection(above: &str, command: &clap::Command) -> anyhow::Result<String> {
    let hide_common = |arg: clap::Arg| {
        let is_hidden = arg.is_hide_set() || arg.is_global_set() || arg.get_id() == "help";
        arg.hide(is_hidden)
    };
    let name = format!("{above} {}", command.get_name());
    let man = Man::new(command.clone().mut_args(hide_common));
    let sections = rendered(|out| {
        man.render_synopsis_section(out)?;
        man.render_description_section(out)?;
        man.render_options_section(out)
    })?;
    let demoted = sections.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line });
    let own = format!(".SS \"{name}\"\n{}\n", demoted.collect::<Vec<_>>().join("\n"));
    [Ok(own)].into_iter().chain(command.get_subcommands().map(|nested| subsection(&name, nested))).collect()
}

fn rendered(render: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    render(&mut bytes)?;
    Ok(String::from_utf8(bytes)?)
}

fn entry<T>(stat: &Stat<T>) -> (String, String) {
    (format!("{} ({})", stat.key, stat.heading), stat.meaning().into())
}

fn definitions(title: &str, entries: impl Iterator<Item = (String, String)>) -> String {
    let mut roff = Roff::new();
    roff.control("SH", [title]);
    for (term, meaning) in entries {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    roff.render()
}

//! The machine's rules, for the command.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use sched_core::model::Terms;
use sched_core::rules::{Account, Kind, NAMES_FILE, Names, Rules};
use sched_core::settings::Settings;

use sched_core::table::Domain;

use crate::{output, replace, users};

/// The kernel starts no program with a variable of over 128 KiB.
const MOST_IN_A_VARIABLE: usize = 32 << 10;

/// Read anew at each call; `None` if there are none.
pub fn current() -> anyhow::Result<Option<Rules>> {
    Rules::read(Settings::from_env().0.config.as_deref())
        .map_err(|why| anyhow!("{why}. Until that is mended, XSCHED_CONFIG=/dev/null does without the rules"))
}

/// What the rules give to the user `uid`.
pub fn terms_for(uid: u32) -> anyhow::Result<Terms> {
    let Some(rules) = current()? else { return Ok(Terms::default()) };
    let account = users::account(uid);
    let local = rules.local_names(&account);
    let others = from_name_service(&rules, &account, &local);
    Ok(rules.terms(&account, &local.or(others).or(kept(&rules))))
}

/// The variables by which a program that is started now finds the rules, and its user's place in them.
pub fn variables() -> anyhow::Result<Vec<(&'static str, OsString)>> {
    let Some(rules) = current()? else { return Ok(Vec::new()) };
    let account = Account::own();
    let names = from_name_service(&rules, &account, &rules.local_names(&account));
    rules.domain.inspect(|domain| leave_in(domain, names.clone()));
    let names = Some(names.to_string()).filter(|text| (1..MOST_IN_A_VARIABLE).contains(&text.len()));
    // As an absolute path, since the program may change its directory.
    let file = Settings::from_env().0.config.map(|path| ("XSCHED_CONFIG", path.into()));
    Ok(file.into_iter().chain(names.map(|text| ("XSCHED_ACCOUNT", text.into()))).collect())
}

/// Adds `names` to those in the machine's domain, for programs that start without this command.
pub fn leave_in(domain: &Path, names: Names) {
    let directory = Domain::new(Some(domain)).directory;
    let before = Names::kept_in(&directory);
    let after = names.or(before.clone());
    if after != before {
        // Only a member can, and only once the domain is there.
        let _ = replace::file(&directory.join(NAMES_FILE), after.to_string().as_bytes(), 0o644);
    }
}

/// What the name service says of the names in `rules` that are neither local nor `known`, and a sentence for each that
/// it does not have.
pub fn look_up_names(rules: &Rules, known: Names, patience: Duration) -> (Names, Vec<String>) {
    let known = rules.local_names(&Account::own()).or(known);
    let others = || rules.names().filter(|(kind, name)| known.id(*kind, name).is_none());
    let found =
        users::look_up(others().map(|(kind, name)| (kind, name.into())).collect(), Vec::new(), patience);
    let missing = others()
        .filter(|(kind, name)| found.id(*kind, name).is_none())
        .map(|(kind, name)| format!("The rules name the {} {name:?}, which was not found.", kind.word()))
        .collect();
    (found, missing)
}

/// A table under a misspelled name has no effect.
pub fn warn_of_unknown_names() -> anyhow::Result<()> {
    if let Some(rules) = current()? {
        let (_, missing) = look_up_names(&rules, kept(&rules), users::PATIENCE);
        missing.iter().for_each(|sentence| output::say(format_args!("warning: {sentence}")));
    }
    Ok(())
}

fn kept(rules: &Rules) -> Names {
    let in_domain = |domain: &Path| Names::kept_in(&Domain::new(Some(domain)).directory);
    rules.domain.as_deref().map(in_domain).unwrap_or_default()
}

/// What `local` lacks of the rules' groups, and of the names of `account`. With the latter a program can also tell
/// whether a table that is added to the rules later is meant for it.
fn from_name_service(rules: &Rules, account: &Account, local: &Names) -> Names {
    let groups = rules.names().filter(|(kind, name)| *kind == Kind::Group && local.id(*kind, name).is_none());
    let ids = Kind::ALL.into_iter().flat_map(|kind| account.ids(kind).iter().map(move |id| (kind, *id)));
    let ids = ids.filter(|(kind, id)| local.name(*kind, *id).is_none());
    users::look_up(groups.map(|(kind, name)| (kind, name.into())).collect(), ids.collect(), users::PATIENCE)
}

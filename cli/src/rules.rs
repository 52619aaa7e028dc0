//! The machine's rules, for the command.

use anyhow::anyhow;
use sched_core::model::Terms;
use sched_core::rules::{Account, Kind, Names, Rules};
use sched_core::settings::Settings;

use crate::users;

/// Read anew at each call; `None` if there are none.
pub fn current() -> anyhow::Result<Option<Rules>> {
    Rules::read(Settings::from_env().0.config.as_deref()).map_err(|why| anyhow!(why))
}

/// What the rules give to the user `uid`.
pub fn terms_for(uid: u32) -> anyhow::Result<Terms> {
    let Some(rules) = current()? else { return Ok(Terms::default()) };
    let account = users::account(uid);
    let local = rules.local_names(&account);
    let others = from_name_service(&rules, &account, &local);
    let kept = rules.domain.as_deref().map(Names::kept_in).unwrap_or_default();
    Ok(rules.terms(&account, &local.or(others).or(kept)))
}

/// What `local` lacks of the rules' groups, and of the names of `account`. With the latter a program can also tell
/// whether a table that is added to the rules later is meant for it.
fn from_name_service(rules: &Rules, account: &Account, local: &Names) -> Names {
    let groups = rules.names().filter(|(kind, name)| *kind == Kind::Group && local.id(*kind, name).is_none());
    let ids = Kind::ALL.into_iter().flat_map(|kind| account.ids(kind).iter().map(move |id| (kind, *id)));
    let ids = ids.filter(|(kind, id)| local.name(*kind, *id).is_none());
    users::look_up(groups.map(|(kind, name)| (kind, name.into())).collect(), ids.collect())
}

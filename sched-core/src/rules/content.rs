//! What the rules say, and what that means for one user.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::account::Account;
use super::names::{Kind, Names};
use crate::model::{Policy, Terms};
use crate::settings::History;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// The domain of a process that names none.
    pub domain: Option<PathBuf>,
    pub policy: Option<Policy>,
    pub history: Option<History>,
    pub(super) defaults: Terms,
    /// In the order of the file.
    pub(super) sections: Vec<Section>,
}

/// A `[users.NAME]` or a `[groups.NAME]`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Section {
    pub kind: Kind,
    pub name: String,
    pub terms: Terms,
}

impl Rules {
    /// The names of the users and groups that have a section, except those given by number.
    pub fn names(&self) -> impl Iterator<Item = (Kind, &str)> {
        let named = self.sections.iter().filter(|section| section.name.parse::<u32>().is_err());
        named.map(|section| (section.kind, section.name.as_str()))
    }

    /// Each key comes from the user's section, else from the first of their groups' sections in the file that has
    /// it, else from `[defaults]`.
    pub fn terms(&self, account: &Account, names: &Names) -> Terms {
        let applies = |section: &&Section| {
            let id = section.name.parse().ok().or_else(|| names.id(section.kind, &section.name));
            id.is_some_and(|id| account.ids(section.kind).contains(&id))
        };
        let of = |kind| self.sections.iter().filter(move |section| section.kind == kind).filter(applies);
        let in_order = of(Kind::User).chain(of(Kind::Group)).map(|section| section.terms);
        in_order.chain([self.defaults]).fold(Terms::default(), |first, then| Terms {
            priority: first.priority.or(then.priority),
            share: first.share.or(then.share),
            cap: first.cap.or(then.cap),
            max_priority: first.max_priority.or(then.max_priority),
            max_share: first.max_share.or(then.max_share),
            max_cap: first.max_cap.or(then.max_cap),
            memory: first.memory.or(then.memory),
            max_memory: first.max_memory.or(then.max_memory),
            max_reserve: first.max_reserve.or(then.max_reserve),
        })
    }

    /// The numbers of [`Self::names`] and the names of `account`, as far as `/etc/passwd` and `/etc/group` have them.
    pub fn local_names(&self, account: &Account) -> Names {
        let wanted: BTreeSet<_> = self.names().collect();
        Names::local(|kind, name, id| wanted.contains(&(kind, name)) || account.ids(kind).contains(&id))
    }
}

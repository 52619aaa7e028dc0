//! Which releases of the kernel driver our layouts are for.

use sched_core::backend::Error;

use super::client::Client;

/// Those that have every number and layout of [`super::abi`], by `releases.tsv`.
const CHECKED: [u32; 11] = [535, 545, 550, 555, 560, 565, 570, 575, 580, 590, 595];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Checked,
    /// Not one that is known to differ. Each layout must first be confirmed by a control that changes nothing.
    Unknown,
}

impl Release {
    pub fn of(client: Client) -> Result<Self, Error> {
        match client.release() {
            Ok(Some(number)) if CHECKED.contains(&number) => Ok(Self::Checked),
            Ok(number) if number.is_none_or(|number| number < CHECKED[0]) => {
                Err(Error::TooOld { needed: CHECKED[0] })
            }
            _ => Ok(Self::Unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::abi::{FIELDS, LAYOUTS, NUMBERS};
    use super::CHECKED;

    /// What we take each name to be, written as in `releases.tsv`.
    fn ours() -> BTreeMap<String, String> {
        let mut all: BTreeMap<_, _> =
            NUMBERS.iter().map(|(name, value)| (name.to_string(), format!("{value:#x}"))).collect();
        for (name, size, fields) in LAYOUTS {
            all.insert(name.to_string(), size.to_string());
            all.extend(
                fields.iter().map(|(field, at, size)| (format!("{name}.{field}"), format!("{at}+{size}"))),
            );
        }
        all.extend(FIELDS.iter().map(|(name, at, size)| (name.to_string(), format!("{at}+{size}"))));
        all
    }

    /// The name, the value, and the first and last release that have it.
    fn facts() -> impl Iterator<Item = (&'static str, &'static str, u32, u32)> {
        let release = |version: &str| version.split('.').next().unwrap().parse().unwrap();
        include_str!("releases.tsv").lines().map(move |line| {
            let [name, value, first, last] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
            (name, value, release(first), release(last))
        })
    }

    #[test]
    fn each_checked_release_has_every_number_and_layout() {
        for (name, ours) in ours() {
            for release in CHECKED {
                let theirs = facts().filter(|fact| fact.0 == name && (fact.2..=fact.3).contains(&release));
                assert_eq!(theirs.map(|fact| fact.1).collect::<Vec<_>>(), [&ours], "{name} in {release}");
            }
        }
    }

    #[test]
    fn each_older_release_differs() {
        let ours = ours();
        for release in [515, 520, 525, 530] {
            let mut theirs = facts().filter(|fact| (fact.2..=fact.3).contains(&release));
            assert!(theirs.any(|(name, value, ..)| ours[name] != value), "{release} could have level 3");
        }
    }
}

//! A domain for several users: its directories, and the file by which systemd makes them at each boot.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sched_core::table::{Admin, Domain};

use super::folder::Folder;
use crate::domain::USUAL_PARENT;
use crate::{output, owner};

const TMPFILES: &str = "/etc/tmpfiles.d";

/// Who may join.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Members {
    Everybody,
    Group(u32),
    /// And whatever container has the domain mounted.
    GroupAndContainers(u32),
}

#[derive(Clone)]
pub struct Shared {
    pub directory: PathBuf,
    pub members: Members,
}

impl Members {
    pub fn group(self) -> Option<u32> {
        match self {
            Self::Everybody => None,
            Self::Group(group) | Self::GroupAndContainers(group) => Some(group),
        }
    }

    /// A directory in which all of them can make and replace files.
    pub fn folder(self, path: &Path) -> Folder<'_> {
        Folder {
            path,
            group: self.group().unwrap_or(0),
            mode: if self.group().is_some() { 0o2770 } else { 0o777 },
        }
    }
}

impl Shared {
    /// The domain at `path`, if it has been shared already.
    pub fn found_at(path: &Path) -> Option<Self> {
        let directory = Domain::new(Some(path)).meant;
        let (found, above) = (fs::metadata(&directory).ok()?, fs::metadata(directory.parent()?).ok()?);
        let members = match (found.mode() & 0o7777, above.mode() & 0o7777) {
            (0o2770, _) => Members::Group(found.gid()),
            (0o777, 0o750) => Members::GroupAndContainers(found.gid()),
            (0o777, _) => Members::Everybody,
            _ => return None,
        };
        Some(Self { directory, members })
    }

    /// The domain's own comes last.
    fn folders(&self) -> Vec<Folder<'_>> {
        match (self.members, self.directory.parent()) {
            (Members::GroupAndContainers(group), Some(above)) => {
                vec![
                    Folder { path: above, group, mode: 0o750 },
                    Folder { path: &self.directory, group, mode: 0o777 },
                ]
            }
            _ => vec![self.members.folder(&self.directory)],
        }
    }

    /// Whether a program of root's has made the usual parent, as the private one of a domain that was missing.
    fn is_shut_in(&self) -> bool {
        let is_private = |found: fs::Metadata| (found.uid(), found.mode() & 0o7777) == (owner::user(), 0o700);
        self.directory.starts_with(USUAL_PARENT) && fs::symlink_metadata(USUAL_PARENT).is_ok_and(is_private)
    }

    pub fn is_made(&self) -> bool {
        !self.is_shut_in()
            && self.folders().iter().all(Folder::is_made)
            && Admin::open(&Domain::new(Some(&self.directory))).is_ok()
    }

    /// Does not disturb the programs that use it already.
    pub fn make(&self) -> anyhow::Result<()> {
        let folders = self.folders();
        let make = || {
            let (domain, outer) = folders.split_last().context("it has no directory")?;
            ensure!(domain.path.parent().is_some(), "/ cannot be a domain");
            let is_outside = Domain::new(Some(domain.path)).is_substitute();
            ensure!(!is_outside, "it is mounted from outside this sandbox. Make it there");
            outer.iter().try_for_each(|folder| folder.make_outer(domain.path))?;
            domain.make_domain()?;
            // Made now, the table does not become the property of whichever user comes first.
            Ok(Admin::create(&Domain::new(Some(domain.path)))?)
        };
        make().with_context(|| format!("cannot make the domain {}", self.directory.display()))?;
        if self.is_shut_in() {
            fs::set_permissions(USUAL_PARENT, Permissions::from_mode(0o755))
                .with_context(|| format!("cannot open {USUAL_PARENT} to all"))?;
        }
        if let Some(closed) = folders[0].closed_above() {
            let closed = closed.display();
            output::say(format_args!(
                "warning: the group may not enter {closed}; `chmod o+x` on it would let it"
            ));
        }
        Ok(())
    }

    /// The path of the file for systemd, and its text. The owner and the group are numbers there, since the names
    /// of a directory service are not known that early in a boot.
    pub fn boot_file(&self) -> anyhow::Result<(PathBuf, String)> {
        let (directory, text) = (&self.directory, self.directory.to_string_lossy());
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+@-".contains(c));
        ensure!(is_plain, "a path of letters, digits and /._+@-, which {directory:?} is not");
        let name = text.strip_prefix(USUAL_PARENT).unwrap_or(&text).replace('-', "--").replace('/', "-");
        let line = |Folder { path, group, mode }: &Folder| {
            format!("d {} {mode:04o} {} {group} -\n", path.display(), owner::user())
        };
        Ok((
            Path::new(TMPFILES).join(format!("xsched{name}.conf")),
            self.folders().iter().map(line).collect(),
        ))
    }
}

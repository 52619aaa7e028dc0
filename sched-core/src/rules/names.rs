//! The numbers of users and groups, without the C library's name service.
//!
//! That service loads modules and opens sockets, and hangs when a directory server does: none of which may happen in
//! someone's program. So the library reads `/etc/passwd` and `/etc/group` itself. The command looks up the names that
//! are not there, and leaves them in `XSCHED_ACCOUNT` and in a file in the machine's domain.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::file;

/// In the machine's domain.
pub const NAMES_FILE: &str = "xsched.names";
/// How much of a line of `/etc/group` is kept. The list of members that follows can be very long.
const LINE_START: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    User,
    Group,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::User, Self::Group];

    pub fn word(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
        }
    }
}

/// As text it is `user:alice:1001:group:students:5000:`, since no name has a colon.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(BTreeMap<(Kind, String), u32>);

impl Names {
    /// The entries of `/etc/passwd` and `/etc/group` that are `wanted`.
    pub fn local(wanted: impl Fn(Kind, &str, u32) -> bool) -> Self {
        let mut names = Self::default();
        for (kind, path) in [(Kind::User, "/etc/passwd"), (Kind::Group, "/etc/group")] {
            if let Ok(file) = file::open(Path::new(path)) {
                names.add_lines(kind, BufReader::new(file), &wanted);
            }
        }
        names
    }

    /// Both files have lines that begin with `NAME:PASSWORD:NUMBER:`.
    pub(super) fn add_lines(
        &mut self,
        kind: Kind,
        mut lines: impl BufRead,
        wanted: impl Fn(Kind, &str, u32) -> bool,
    ) {
        let mut line = Vec::new();
        while lines.by_ref().take(LINE_START).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
            if !line.ends_with(b"\n") && lines.skip_until(b'\n').is_err() {
                return;
            }
            let mut fields =
                line.split(|byte| *byte == b':').map(|field| str::from_utf8(field).unwrap_or(""));
            if let (Some(name), Some(Ok(id))) = (fields.next(), fields.nth(1).map(|id| id.trim().parse()))
                && wanted(kind, name, id)
            {
                self.add(kind, name, id);
            }
            line.clear();
        }
    }

    /// Those that the command has left in `domain`.
    pub fn kept_in(domain: &Path) -> Self {
        Self::parse(&String::from_utf8_lossy(&file::read(&domain.join(NAMES_FILE)).unwrap_or_default()))
    }

    /// Passes over what makes no sense.
    pub fn parse(text: &str) -> Self {
        let (mut names, mut fields) = (Self::default(), text.split(':'));
        while let (Some(word), Some(name), Some(id)) = (fields.next(), fields.next(), fields.next()) {
            if let (Some(kind), Ok(id)) = (Kind::ALL.into_iter().find(|kind| kind.word() == word), id.parse())
            {
                names.add(kind, name, id);
            }
        }
        names
    }

    /// A name that is known keeps its number.
    pub fn add(&mut self, kind: Kind, name: &str, id: u32) {
        if !name.is_empty() && !name.contains([':', '\0']) {
            self.0.entry((kind, name.into())).or_insert(id);
        }
    }

    /// These names, and those of `others` that are not among them.
    pub fn or(self, mut others: Self) -> Self {
        others.0.extend(self.0);
        others
    }

    pub fn id(&self, kind: Kind, name: &str) -> Option<u32> {
        self.0.get(&(kind, name.into())).copied()
    }

    pub fn name(&self, kind: Kind, id: u32) -> Option<&str> {
        let found = self.0.iter().find(|((its_kind, _), its_id)| (*its_kind, **its_id) == (kind, id));
        found.map(|((_, name), _)| name.as_str())
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|((kind, name), id)| write!(f, "{}:{name}:{id}:", kind.word()))
    }
}

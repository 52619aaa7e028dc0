//! A user and their groups, by number.

use super::names::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub user: u32,
    pub groups: Vec<u32>,
}

impl Account {
    /// That of this process, as the kernel has it.
    pub fn own() -> Self {
        // SAFETY: the first two have no preconditions, and with a size of 0 the third only counts.
        let (user, group, count) =
            unsafe { (libc::geteuid(), libc::getegid(), libc::getgroups(0, std::ptr::null_mut()).max(0)) };
        let mut groups = vec![group; count as usize];
        // SAFETY: the vector has room for `count` groups. If there are more by now, it is left as it is.
        unsafe { libc::getgroups(count, groups.as_mut_ptr()) };
        groups.push(group);
        groups.sort_unstable();
        groups.dedup();
        Self { user, groups }
    }

    pub fn ids(&self, kind: Kind) -> &[u32] {
        match kind {
            Kind::User => std::slice::from_ref(&self.user),
            Kind::Group => &self.groups,
        }
    }
}

//! Who may open a new table: whoever may replace it, and nobody else, since a reader could lock the slots.

use std::fs::File;
use std::io;

use rustix::fs::{Mode, Stat, XattrFlags, fchmod, fsetxattr, fstat};

/// Lets a user and a group write to a table that is not theirs.
pub type Grant = fn(&File, Option<u32>, Option<u32>) -> io::Result<()>;

/// For the command.
pub fn by_giving_away(table: &File, user: Option<u32>, group: Option<u32>) -> io::Result<()> {
    std::os::unix::fs::fchown(table, user, group)?;
    Ok(fchmod(table, Mode::from_raw_mode(if group.is_some() { 0o660 } else { 0o600 }))?)
}

/// For the library, which a seccomp filter might kill for `fchown`. The format is that of
/// `linux/posix_acl_xattr.h`: a version, then a tag, permissions and an id for each entry, in the order of the tags.
pub fn by_access_list(table: &File, user: Option<u32>, group: Option<u32>) -> io::Result<()> {
    const VERSION: u32 = 2;
    const NO_ID: Option<u32> = Some(u32::MAX);
    const READ_WRITE: u32 = 6;
    let [owner, named_user, own_group, named_group, mask, others] = [1, 2, 4, 8, 0x10, 0x20];
    let entries = [
        (owner, READ_WRITE, NO_ID),
        (named_user, READ_WRITE, user),
        (own_group, 0, NO_ID),
        (named_group, READ_WRITE, group),
        (mask, READ_WRITE, NO_ID),
        (others, 0, NO_ID),
    ];
    let words = entries.into_iter().filter_map(|(tag, rights, id)| Some([rights << 16 | tag, id?])).flatten();
    let list: Vec<_> = [VERSION].into_iter().chain(words).flat_map(u32::to_le_bytes).collect();
    Ok(fsetxattr(table, c"system.posix_acl_access", &list, XattrFlags::empty())?)
}

pub fn share(table: &File, directory: &Stat, grant: Grant) -> io::Result<()> {
    let set_writers = |writers| Ok(fchmod(table, Mode::from_raw_mode(0o600 | writers | writers << 1))?);
    let (mode, made) = (directory.st_mode, fstat(table)?);
    let writers = mode & 0o022;
    if mode & libc::S_ISVTX != 0 {
        return set_writers(0);
    }
    // Root, as in a container, would shut the owner out.
    let user = Some(directory.st_uid).filter(|owner| made.st_uid == 0 && *owner != 0);
    let group = Some(directory.st_gid).filter(|_| writers == 0o020);
    let has_group = group.is_none_or(|group| group == made.st_gid);
    if writers & 0o002 != 0 || (user.is_none() && has_group) {
        return set_writers(writers);
    }
    grant(table, user, group).or_else(|refusal| {
        let keeps_others_out = mode & 0o001 == 0 && (mode & 0o010 == 0 || group.is_some());
        set_writers(match () {
            // A file system with no access lists.
            _ if keeps_others_out && refusal.raw_os_error() == Some(libc::EOPNOTSUPP) => 0o022,
            _ if has_group => writers,
            _ => 0,
        })
    })
}

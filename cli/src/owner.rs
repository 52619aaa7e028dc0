//! Whose process a user may steer. This guards against mistakes: whoever can write the table can do without it.

use std::io::{self, ErrorKind};

use crate::text;

/// The user who runs this command.
pub fn user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}

/// Fails with `PermissionDenied` if `pid` is not `user`'s own, unless that is root. One that has ended passes.
pub fn may_steer(user: u32, pid: u32) -> io::Result<()> {
    let owners = owners(&String::from_utf8_lossy(&text::read(pid, "status")));
    // The kernel also knows of processes that /proc hides, and of those in a user's own rootless containers.
    // But it answers only for this command's user, and an unreadable status must not let another user pass.
    let kernel_agrees = may_signal(pid).is_none_or(|may| may && user == self::user());
    if user == 0 || owners.contains(&user) || kernel_agrees {
        return Ok(());
    }
    let whose = owners.first().map_or_else(String::new, |owner| format!(" (uid {owner})"));
    let why = format!("process {pid} belongs to another user{whose}; only that user or root may steer it");
    Err(io::Error::new(ErrorKind::PermissionDenied, why))
}

/// The real and the effective user.
fn owners(status: &str) -> Vec<u32> {
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:")).unwrap_or_default();
    ids.split_whitespace().take(2).filter_map(|id| id.parse().ok()).collect()
}

/// Whether this command may send signals to `pid`; `None` if there is no such process.
fn may_signal(pid: u32) -> Option<bool> {
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 0)?;
    // SAFETY: signal 0 is only checked, and never sent.
    let may = unsafe { libc::kill(pid, 0) } == 0;
    (may || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)).then_some(may)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_user_and_root_may_steer_a_process() {
        let (pid, other) = (std::process::id(), user() + 1);
        assert!(may_steer(user(), pid).is_ok() && may_steer(0, pid).is_ok());
        let refusal = may_steer(other, pid).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
        assert!(refusal.to_string().contains(&format!("(uid {})", user())), "{refusal}");
        assert!(may_steer(other, u32::MAX).is_ok(), "the domain says that there is no such process");
    }
}

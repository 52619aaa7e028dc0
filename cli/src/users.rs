//! The names of users and groups. They may come from a directory server that hangs, so no lookup is waited for long.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use sched_core::rules::{Account, Kind, Names};
use sched_core::sync::lock;

use crate::text;

/// How long an answer may take.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// The same for the keeper's commands, which are rare, and cannot do without it. A large group takes long at first.
pub const LONG_PATIENCE: Duration = Duration::from_secs(15);
/// The most room that is offered for one entry, which lists all of a group's members.
const MOST_BYTES: usize = 64 << 20;

/// Whether a lookup that took too long is still running. No other is tried meanwhile.
static IS_STUCK: AtomicBool = AtomicBool::new(false);

/// The name of the user `uid`, or else the number. Already [`text::safe`].
pub fn name(uid: u32) -> String {
    static KNOWN: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
    let mut known = lock(&KNOWN);
    if let Some(name) = known.get(&uid) {
        return name.clone();
    }
    let local =
        || Names::local(|kind, _, id| (kind, id) == (Kind::User, uid)).name(Kind::User, uid).map(Into::into);
    let Some(answer) = in_time(PATIENCE, move || name_of(Kind::User, uid)).or_else(|| local().map(Some))
    else {
        // The service may answer later.
        return uid.to_string();
    };
    known.entry(uid).or_insert(answer.map_or_else(|| uid.to_string(), text::safe)).clone()
}

/// The user with this name or number.
pub fn id(name: &str) -> Option<u32> {
    find(Kind::User, name, PATIENCE)
}

/// The user or group with this name or number.
pub fn find(kind: Kind, name: &str, patience: Duration) -> Option<u32> {
    let (owned, number) = (name.to_owned(), name.parse().ok().filter(|number| *number != u32::MAX));
    let local = Names::local(|its_kind, its_name, _| (its_kind, its_name) == (kind, name)).id(kind, name);
    local.or(number).or_else(|| in_time(patience, move || id_of(kind, &owned))?)
}

/// The groups that `uid` gets at a login. For this command's own user, those that it has.
pub fn account(uid: u32) -> Account {
    let own = Account::own();
    if uid == own.user {
        return own;
    }
    Account { user: uid, groups: in_time(PATIENCE, move || groups_of(uid)).flatten().unwrap_or_default() }
}

/// Looks up `names` and `ids`, in that order, as far as it gets in time.
pub fn look_up(names: Vec<(Kind, String)>, ids: Vec<(Kind, u32)>, patience: Duration) -> Names {
    let (sender, answers) = mpsc::channel();
    if !names.is_empty() || !ids.is_empty() {
        in_time(patience, move || {
            let by_name =
                names.into_iter().filter_map(|(kind, name)| Some((kind, id_of(kind, &name)?, name)));
            let by_id = ids.into_iter().filter_map(|(kind, id)| Some((kind, id, name_of(kind, id)?)));
            by_name.chain(by_id).try_for_each(|answer| sender.send(answer))
        });
    }
    let mut found = Names::default();
    answers.try_iter().for_each(|(kind, id, name)| found.add(kind, &name, id));
    found
}

/// Runs `lookup` on a thread, which is left behind if it takes too long.
fn in_time<T: Send + 'static>(patience: Duration, lookup: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    if IS_STUCK.load(SeqCst) {
        return None;
    }
    let (sender, answer) = mpsc::channel();
    thread::Builder::new().spawn(move || _ = sender.send(lookup())).ok()?;
    let in_time = answer.recv_timeout(patience).ok();
    if in_time.is_none() {
        IS_STUCK.store(true, SeqCst);
        let _ = thread::Builder::new().spawn(move || {
            let _ = answer.recv();
            IS_STUCK.store(false, SeqCst);
        });
    }
    in_time
}

/// `getpwuid_r` or one of its three relatives.
type Lookup<Key, Entry> = unsafe extern "C" fn(Key, *mut Entry, *mut c_char, usize, *mut *mut Entry) -> c_int;

/// What `read` takes from the entry for `key`, whose strings live only until it returns.
///
/// # Safety
/// A `key` that is a pointer must point to a C string.
unsafe fn entry<Key: Copy, Entry, T>(
    lookup: Lookup<Key, Entry>,
    key: Key,
    read: fn(&Entry) -> T,
) -> Option<T> {
    let mut strings = vec![0; 16 << 10];
    loop {
        let (mut entry, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
        // SAFETY: the pointers are to live buffers of the sizes given, and the caller vouches for the key.
        match unsafe { lookup(key, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found) } {
            libc::ERANGE if strings.len() < MOST_BYTES => strings.resize(strings.len() * 4, 0),
            // SAFETY: `found` is null, or points to `entry`, which has been filled.
            0 => return unsafe { found.as_ref() }.map(read),
            _ => return None,
        }
    }
}

fn id_of(kind: Kind, name: &str) -> Option<u32> {
    let name = CString::new(name).ok()?;
    // SAFETY: the key is a C string.
    unsafe {
        match kind {
            Kind::User => entry(libc::getpwnam_r, name.as_ptr(), |user| user.pw_uid),
            Kind::Group => entry(libc::getgrnam_r, name.as_ptr(), |group| group.gr_gid),
        }
    }
}

fn name_of(kind: Kind, id: u32) -> Option<String> {
    // SAFETY: the key is a number, and an entry's name is a C string.
    let name = unsafe {
        match kind {
            Kind::User => entry(libc::getpwuid_r, id, |user| CStr::from_ptr(user.pw_name).to_owned()),
            Kind::Group => entry(libc::getgrgid_r, id, |group| CStr::from_ptr(group.gr_name).to_owned()),
        }
    };
    Some(name?.to_string_lossy().into())
}

fn groups_of(uid: u32) -> Option<Vec<u32>> {
    // SAFETY: the key is a number, and an entry's name is a C string.
    let (name, first) = unsafe {
        entry(libc::getpwuid_r, uid, |user| (CStr::from_ptr(user.pw_name).to_owned(), user.pw_gid))
    }?;
    // The kernel allows no more.
    let mut groups = vec![0; 65536];
    let mut count = groups.len() as c_int;
    // SAFETY: the name is a C string, and there is room for `count` groups.
    unsafe { libc::getgrouplist(name.as_ptr(), first, groups.as_mut_ptr(), &mut count) };
    groups.truncate(count.max(0) as usize);
    Some(groups)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_without_a_name_goes_by_number() {
        assert_eq!([0, 3_999_999_999].map(name), ["root", "3999999999"]);
        assert_eq!(["root", "54321", "no such user", ""].map(id), [Some(0), Some(54321), None, None]);
        assert!(groups_of(0).unwrap().contains(&0));
    }
}

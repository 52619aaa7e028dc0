//! The files that setup writes for people to read.

use std::path::Path;

use super::places::{COMMAND, HISTORY, LIBRARY};

/// The path of `domain` must need no escapes.
pub fn rules(domain: &Path) -> String {
    let domain = domain.display();
    format!(
        r#"# The rules of this machine's GPUs, for xsched. Running programs follow an edit within seconds.
# After one, `xsched ps` says if there is a mistake.

# Programs that name no domain are scheduled together here. Run `sudo xsched setup` after a change.
domain = "{domain}"

# Where ended jobs are recorded for `xsched history`, or "off".
history = "{HISTORY}"

# Who runs: "priority", "share", "fair" or "deadline". While it is not set, the programs choose.
# policy = "priority"

# Each key comes from the user's table, else from the first of their groups' tables that has it, else from here.
[defaults]
# What a job gets if it names none:
# priority = 0          # -255 to 255; larger wins
# share = 100           # 0 to 100; a weight among equals
# cap = 100             # the most of a GPU's time, in percent
# The most that it can ask for:
# max_priority = 5
# max_share = 100
# max_cap = 100

# [groups.students]
# cap = 50
# max_cap = 50

# [users.serving]
# max_priority = 100
"#
    )
}

pub fn login_script() -> String {
    format!(
        r#"# Schedules the GPU programs of every login. `xsched setup` writes this file, and `xsched setup --undo` removes it.
# A library that is missing or does not load is left out.
if [ -r {LIBRARY} ] &&
    [ -z "$({{ LD_PRELOAD={LIBRARY} /bin/sh -c : || echo failed; }} 2>&1)" ]; then
    case ${{LD_PRELOAD-}} in
    *libxsched.so*) ;;
    *) export LD_PRELOAD="${{LD_PRELOAD:+$LD_PRELOAD:}}{LIBRARY}" ;;
    esac
    # Lets the library know a user and groups that come from LDAP or SSSD.
    XSCHED_DISABLE=1 {COMMAND} run /bin/sh -c : >/dev/null 2>&1 || :
fi
"#
    )
}

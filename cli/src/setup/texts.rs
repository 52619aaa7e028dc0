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
# memory = "50%"        # the most of each GPU's memory: a part of it, or a size such as "16g"
# The most that it can ask for:
# max_priority = 5
# max_share = 100
# max_cap = 100
# max_memory = "75%"
# max_reserve = "8g"    # what a job may keep from all others; "none" allows no reserve

# [groups.students]
# cap = 50
# max_cap = 50

# [users.serving]
# max_priority = 100
# max_reserve = "100%"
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

#[cfg(test)]
mod tests {
    use sched_core::model::Size;
    use sched_core::rules::{Account, Names, Rules};

    #[test]
    fn each_example_in_the_rules_works_without_its_comment_sign() {
        let text = super::rules("/run/xsched/gpu".as_ref());
        let is_example = |line: &&str| line.starts_with('[') || line.contains(" = ");
        let lines: Vec<_> =
            text.lines().map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line)).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.join("\n")).unwrap();
        let rules = Rules::read(Some(file.path())).unwrap().unwrap();
        let terms = rules.terms(&Account { user: 1, groups: Default::default() }, &Names::default());
        let sizes = [Size::Part(5000), Size::Part(7500), Size::Bytes(8 << 30)];
        assert_eq!([terms.memory, terms.max_memory, terms.max_reserve], sizes.map(Some));
    }
}

//! The flag and the commands of swap where nothing can move. `tests/cuda/swap/views.rs` has them where something does.

use serde_json::json;
use xsched_tests::{Domain, library};

use crate::ask::{ask, assert_row, refused};
use crate::client::leave_all;
use crate::rig::Rig;
use crate::scraping::{Server, sample};
use crate::xsched;

#[test]
fn the_flag_replaces_the_variable() {
    let domain = Domain::new();
    library();
    let run = |flags: &[&str], inherited: &str| {
        let command = xsched(&domain).arg("run").args(flags).args(["--", "printenv", "XSCHED_SWAP"]);
        command.env("XSCHED_SWAP", inherited).run()
    };
    for (flags, inherited, given) in [(&["--swap"][..], "maybe", "1\n"), (&[], "Off", "Off\n")] {
        assert_eq!(run(flags, inherited).assert_success().stdout, given);
    }
    let bad = run(&[], "maybe");
    assert!(bad.status.code() == Some(125) && bad.stderr.contains("XSCHED_SWAP=\"maybe\""), "{bad}");
}

#[test]
fn a_job_without_the_setting_is_refused_and_shown_as_ever() {
    let rig = Rig::new(3);
    let (domain, [mut client]) = (&rig.domain, rig.join([rig.client(0).env("XSCHED_NAME", "plain")]));
    refused(domain, "swap plain", 1, "job plain cannot be swapped: that takes a CUDA program");
    refused(domain, &format!("swap {}", client.pid), 1, "`xsched run --swap`");
    refused(domain, "swap", 2, "required");
    for flags in ["--swap", "--swap=0", "-p 7 --swap"] {
        refused(domain, &format!("set plain {flags}"), 1, "read when a program starts");
    }
    client.run("kernel steps=5");

    let none =
        json!({"swap": false, "swap_state": null, "swapped_bytes": 0, "swap_moves": [], "priority": 0});
    assert_row(domain, client.pid, none);
    for words in ["ps", "ps --memory", "why plain"] {
        let shown = ask(domain, words);
        assert!(!["OUT", "STAYS", "SWAP", "swap"].iter().any(|word| shown.contains(word)), "{shown}");
    }
    let page = Server::start(domain).metrics();
    assert_eq!(sample(&page, "xsched_priority", "plain"), Some(0.0));
    assert!(!page.lines().any(|line| line.starts_with("xsched_swap")), "{page}");
    client.leave();
}

#[test]
fn resume_takes_several_jobs_and_none_unless_it_finds_all() {
    let rig = Rig::new(3);
    let (domain, clients) =
        (&rig.domain, rig.join(["a", "b"].map(|name| rig.client(0).env("XSCHED_NAME", name))));
    for words in ["pause a", "pause b"] {
        ask(domain, words);
    }
    refused(domain, "resume a c", 1, "no job in the domain is called \"c\"");
    assert_row(domain, clients[0].pid, json!({"state": "paused"}));
    assert_eq!(ask(domain, "resume a b a"), "");
    clients.iter().for_each(|client| assert_row(domain, client.pid, json!({"held_reason": null})));
    leave_all(clients);
}

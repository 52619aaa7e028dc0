//! The manual's command lines, the CDI spec and the Containerfile, with a real Podman.

use xsched_tests::{Program, find_program, skip};

use crate::node::Node;
use crate::{MANUAL, deployed, runc};

/// The mounts and variables in the manual's command line that starts with `start`.
fn flags_after(start: &str) -> String {
    let lines = &MANUAL[MANUAL.find(start).expect("the manual has it")..];
    let words: Vec<_> = lines.split_whitespace().take_while(|word| *word != "IMAGE").collect();
    let is_ours = |pair: &&[&str]| pair[0].starts_with('-') && pair[1].to_lowercase().contains("xsched");
    words.windows(2).filter(is_ours).map(|pair| pair.join(" ") + " ").collect()
}

#[test]
fn the_manuals_command_lines_schedule_a_container() {
    if !runc::is_available() || find_program("podman").is_none() {
        skip!("{}, and podman", runc::NEEDS_RUNC);
    }
    let node = Node::new("unused");
    let script = Program::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sharing/podman.sh"));
    let namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];
    let mut machine = script.args([node.path("prefix"), deployed("")]).through(namespaces).spawn();
    machine.expect("ready");

    // This machine's /usr stands for an image with PoCL.
    let image = format!(
        "--user 1000 --read-only --tmpfs /tmp:exec,mode=1777 -v /usr:/usr:ro -v {}:/usr/local:ro \
         -v /usr/lib:/lib:ro -v /etc/alternatives:/etc/alternatives:ro -v /etc/OpenCL:/etc/OpenCL:ro \
         -e LD_LIBRARY_PATH=/usr/lib/{}-linux-gnu -e PATH=/usr/local/bin:/usr/bin -e POCL_CACHE_DIR=/tmp/pocl \
         -e OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd -e XSCHED_REPORT=/tmp/report \
         -v {}:/job:ro localhost/base sh /job",
        node.path("prefix").display(),
        std::env::consts::ARCH,
        node.path("job").display()
    );
    let job = "(echo in-order; echo check; until xsched ps -o commands,priority,workload | grep '[1-9]' >&3; do :; done)";
    std::fs::write(node.path("job"), format!("exec 3>&1; {job} | opencl-client >/dev/null")).unwrap();
    for start in ["docker run --gpus", "podman run --device"] {
        let row = machine.ask(&format!("{}{image}", flags_after(start)));
        assert!(row.split_whitespace().skip(1).eq(["10", "serve"]), "{start}: {row}");
        machine.expect("status 0");
    }
    let outcome = machine.finish();
    outcome.assert_clean();
}

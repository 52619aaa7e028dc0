//! Follows docs/guides/kubernetes.md, as far as a cluster without nodes can. Its `sh` blocks need Docker or a kubelet.

use std::fs;
use std::os::unix::fs::symlink;

use xsched_tests::{Program, skip};

use crate::cluster::{self, Cluster};
use crate::deployed;
use crate::node::Node;
use crate::webhook::Webhook;

#[test]
fn its_commands_print_what_it_shows() {
    let server = match cluster::old_server() {
        Ok(server) => server,
        Err(why) => skip!("{why}"),
    };
    let node = Node::new("state/domain");
    let cluster = Cluster::start(&node, Program::new(server));
    symlink(deployed(""), node.path("deploy")).unwrap();
    let (mut webhook, mut commands) = (None, 0);
    let guide = fs::read_to_string(deployed("../docs/guides/kubernetes.md")).unwrap();
    let parts = Vec::from_iter(guide.split("```"));
    for pair in parts.chunks_exact(2) {
        let (prose, (language, block)) = (pair[0], pair[1].split_once('\n').unwrap());
        match language {
            // The prose names the file last.
            "yaml" => fs::write(node.path(prose.rsplit('`').nth(1).unwrap()), block).unwrap(),
            "console" => {
                for (command, shown) in steps(block) {
                    let shell = cluster.tool("sh", "-c").arg(format!("exec 2>&1; {command}"));
                    let outcome = shell.current_dir(node.path("")).run();
                    assert_eq!(undated(&outcome.stdout), undated(&shown), "{outcome}");
                    assert_eq!(outcome.status.success(), !shown.contains("Error"), "{outcome}");
                    if command.starts_with("helm install") {
                        webhook = Some(Webhook::start(&node, &cluster));
                    }
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    assert!(webhook.is_some() && commands == guide.matches("\n$ ").count());
}

/// Each command of a block, with the output beneath it.
fn steps(block: &str) -> Vec<(String, String)> {
    let block = format!("\n{}", block.replace("\\\n", ""));
    let split = |step: &str| {
        step.split_once('\n').map_or((step.into(), String::new()), |(a, b)| (a.into(), b.into()))
    };
    block.split("\n$ ").skip(1).map(split).collect()
}

fn undated(output: &str) -> Vec<&str> {
    output.lines().filter(|line| !line.starts_with("LAST DEPLOYED: ")).collect()
}

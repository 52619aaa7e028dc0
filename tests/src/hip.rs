//! The front of the HIP stand-in, which gives its functions their real names and versions.

use std::collections::BTreeMap;

pub const LIBRARY: &str = "libamdhip64.so.6";

/// Each function of the stand-in, with its version.
pub fn exports() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../standin-hip/exports.txt").lines();
    lines.map(|line| line.split_once("@@").expect("a name and a version"))
}

/// The library's C source, and its version script.
pub(crate) fn front() -> (String, String) {
    let jump = if cfg!(target_arch = "aarch64") { "b" } else { "jmp" };
    let (mut source, mut versions) = (String::new(), BTreeMap::<_, String>::new());
    for (name, version) in exports() {
        source += &format!(
            "asm(\".text; .globl {name}; .type {name}, %function; {name}: {jump} standin_{name}\");\n"
        );
        *versions.entry(version).or_default() += &format!("{name}; ");
    }
    (source, versions.iter().map(|(version, names)| format!("{version} {{ global: {names}}};\n")).collect())
}

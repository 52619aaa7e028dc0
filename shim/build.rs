use std::path::Path;
use std::{env, fs};

const OPERATORS: &str = "src/ascend/operators.txt";

/// What `src/interpose/unwinder.rs` stands in for.
const UNWINDERS: [&str; 8] = [
    "GetLanguageSpecificData",
    "GetRegionStart",
    "GetTextRelBase",
    "GetDataRelBase",
    "GetIPInfo",
    "SetGR",
    "SetIP",
    "Resume",
];

/// Numbers the names for the macro that exports them.
fn write_operators() {
    println!("cargo::rerun-if-changed={OPERATORS}");
    let names = fs::read_to_string(OPERATORS).expect("the list of operators is readable");
    let rows: String = names.lines().enumerate().map(|(number, name)| format!("{number} {name}\n")).collect();
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("operators.rs"), format!("operators! {{\n{rows}}}\n"))
        .expect("OUT_DIR is writable");
}

fn main() {
    write_operators();
    // Our references to our own exports must not bind to another library's, and our threads, callbacks and
    // exit handler outlive any `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions,-z,nodelete");
    // Under whichever name a program links us, it then needs this one, which a preloaded copy supplies.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libxsched.so");
    for function in UNWINDERS {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=_Unwind_{function}");
    }
}

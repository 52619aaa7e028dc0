//! Calls each launch, copy and wait through the vendor's prototype, by each way to find it.
//!
//! The functions are those of a library that is written here, in front of the stand-in. Each only says what
//! arguments it got.

use std::fmt::Write;
use std::os::unix::fs::symlink;
use std::{env, fs};

use xsched_tests::headers::{Header, Prototype};
use xsched_tests::{Api, Program, Rig, on_gpu, skip};

use crate::vendor::{CUDA, OPERATORS, Vendor, operator, waits};

for_both!(each_call_is_counted_once_and_passed_on_untouched, no_call_overtakes_a_submitted_command);

#[test]
fn no_call_of_cudas_overtakes_a_submitted_command() {
    if on_gpu() {
        skip!("this test needs the stand-in driver");
    }
    no_call_overtakes_a_submitted_command(&CUDA);
}

/// The function, for the library, and a call of it, for the program. `every_hook.c` has the macros.
fn write_both(
    vendor: &Vendor,
    index: usize,
    name: &str,
    prototype: &Prototype,
    [library, calls]: &mut [String; 2],
) {
    let (mut declared, mut made, mut passed, mut mixed) = (vec![], String::new(), vec![], String::new());
    for (at, c_type) in prototype.parameters.iter().enumerate() {
        declared.push(format!("{c_type} a{at}"));
        passed.push(format!("a{at}"));
        _ = write!(mixed, "MIX(a{at}); ");
        _ = match c_type.ends_with(vendor.stream) {
            true => write!(made, "{c_type} a{at} = stream; "),
            // A count of launches must be that of the list.
            false if name.contains("Multi") && at == 1 => write!(made, "{c_type} a{at} = 1; "),
            false => write!(made, "MAKE({c_type}, a{at}, {at}); "),
        };
    }
    let (declared, passed) =
        (if declared.is_empty() { "void".into() } else { declared.join(", ") }, passed.join(", "));
    let head = format!("{} f{index}({declared})", prototype.answer);
    _ = writeln!(
        library,
        "{head} asm({name:?});\n{head} {{ size_t sum = {index}; {mixed}return heard({index}, sum); }}"
    );
    _ = writeln!(library, "LIST({index}, {name:?})");
    let call = format!("{made}size_t sum = {index}; {mixed}CALL({index}, {name:?}, ({passed}));");
    _ = writeln!(calls, "{{ {head} asm({name:?}); {call} }}");
}

fn each_call_is_counted_once_and_passed_on_untouched(vendor: &Vendor) {
    let (header, rig) = (header!(vendor), Rig::new(vendor.api, 2));
    let hooked = vendor.hooked().into_iter().filter(|name| vendor.submits_work(name) || waits(name));
    let mut functions: Vec<_> = hooked.map(|name| (header.prototype(&name).clone(), name)).collect();
    let mut routes = vec!["linked", "dlsym"];
    match vendor.api {
        Api::Hip => routes.extend(["hipGetProcAddress", "hipGetProcAddress-by-dlsym"]),
        _ => functions.extend(OPERATORS.lines().map(|name| (operator(), name.into()))),
    }
    let program = build(vendor, &header, &rig, &functions);

    let commands = functions.iter().filter(|(_, name)| !waits(name)).count() as u64;
    for route in routes {
        let [succeeded, _failed] = ["0", "719"].map(|answer| {
            let outcome = program.clone().args([route, answer]).run();
            assert_eq!(outcome.assert_clean().stdout, format!("{} calls\n", functions.len()), "by {route}");
            outcome
        });
        assert_eq!(rig.domain.assert_scheduled(succeeded.pid).commands, commands, "by {route}");
    }
}

/// Each call on a stream, and each that waits before it frees, comes right after a command that is slow to launch.
fn no_call_overtakes_a_submitted_command(vendor: &Vendor) {
    // They end the stream's work, only name the stream, or do not wait. Other tests have them.
    let is_apart = |name: &str| {
        ["StreamDestroy", "DestroyStream", "Abort", "Query", "ConfigureCall", "StreamWithTimeout"]
            .iter()
            .any(|part| name.contains(part))
    };
    // These wait for no work in their drivers either.
    let frees = |name: &str| {
        ["Free", "ArrayDestroy", "HostUnregister"].iter().any(|part| name.contains(part))
            && !["aclrtFree", "aclrtFreePhysical", "cuMemAddressFree"].contains(&name)
    };
    let (header, rig) = (header!(vendor), Rig::new(vendor.api, 2));
    let mut functions: Vec<_> =
        vendor.hooked().into_iter().map(|name| (header.prototype(&name).clone(), name)).collect();
    functions.retain(|(prototype, name)| {
        let takes_stream = prototype.parameters.iter().any(|c_type| c_type.ends_with(vendor.stream));
        (takes_stream || frees(name) || name.starts_with("cuEGL")) && !is_apart(name)
    });
    let outcome = build(vendor, &header, &rig, &functions).args(["linked", "0", "submits"]).run();
    assert_eq!(outcome.assert_clean().stdout, format!("{} calls\n", functions.len()));
    assert!(rig.domain.assert_scheduled(outcome.pid).commands >= functions.len() as u64);
}

fn build(vendor: &Vendor, header: &Header, rig: &Rig, functions: &[(Prototype, String)]) -> Program {
    let mut sources = Default::default();
    for (index, (prototype, name)) in functions.iter().enumerate() {
        write_both(vendor, index, name, prototype, &mut sources);
    }

    let (standins, folder) = (rig.devices.install(vendor.api), rig.domain.scratch().join("echo"));
    fs::create_dir(&folder).expect("the scratch folder is writable");
    symlink(rig.domain.scratch().join(vendor.library), folder.join("libbehind.so")).expect("a new link");
    for (file, text) in ["functions.h", "calls.h"].iter().zip(&sources) {
        fs::write(folder.join(file), text).expect("the scratch folder is writable");
    }
    let search = env::join_paths([folder.as_os_str(), &standins]).expect("no colon in a folder's path");
    let (source, here) = (include_str!("every_hook.c"), format!("-L{}", folder.display()));
    let compile = |name, flags: &[&str]| {
        let common = ["-w", &here, "-Wl,--no-as-needed,--allow-shlib-undefined", "-lbehind"];
        header.compile(&folder, name, source, &[&common[..3], flags, &common[3..]].concat())
    };
    // CUDA's stand-in has the driver's name within it, so nothing in front of it can have that too.
    let name = if vendor.api == Api::Cuda { "libecho.so" } else { vendor.library };
    compile(name, &["-Wl,-Bsymbolic-functions"]);
    let program = compile("caller", &[&format!("-DLIBRARY={name:?}"), &format!("-l:{name}")]);
    rig.adopt(vendor.api, Program::new(program)).env("LD_LIBRARY_PATH", search)
}

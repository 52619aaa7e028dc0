//! A lookup gets the driver's own answer, or our hook for exactly the function that the driver chose.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use xsched_tests::{Domain, Program, library, on_gpu, skip};

use crate::rig::{Rig, client_path};

/// What the CUDA runtime and its libraries ask for, and what driver 580 answered.
const RECORDED: &str = include_str!("lookups.tsv");
const NOTHING: &str = "-";

/// Whether the driver's function `symbol` puts work on the device.
pub fn submits_work(symbol: &str) -> bool {
    let prefixes = [
        "cuLaunch",
        "cuGraphLaunch",
        "cuMemcpy",
        "cuMemset",
        "cuMemPrefetch",
        "cuStreamAddCallback",
        "cuFabricCpy",
    ];
    prefixes.iter().any(|prefix| symbol.starts_with(prefix))
}

#[derive(Debug, PartialEq)]
struct Answer {
    /// The call's status, and the outcome that it wrote.
    codes: [i32; 2],
    offset: usize,
    symbol: String,
    file: PathBuf,
}

/// Makes each of `lookups`, which are `ROUTE NAME VERSION FLAGS`, in one process.
fn answers(client: &Program, lookups: &[String]) -> Vec<Answer> {
    let mut child = client.spawn();
    lookups.iter().for_each(|lookup| child.send(&format!("lookup {lookup}")));
    let answer = |line: &str| match line.splitn(5, ' ').collect::<Vec<_>>()[..] {
        [status, outcome, offset, symbol, file] => Answer {
            offset: offset.parse().expect("a number"),
            codes: [status, outcome].map(|code| code.parse().expect("a number")),
            symbol: symbol.into(),
            file: file.into(),
        },
        _ => panic!("{line:?} is no answer"),
    };
    let answers: Vec<_> = child.finish().assert_clean().stdout.lines().map(answer).collect();
    assert_eq!(answers.len(), lookups.len());
    answers
}

/// The file of the driver that `rig` uses.
pub fn driver_file(rig: &Rig) -> PathBuf {
    answers(&rig.client(0).unloaded(), &["dlsym cuInit 0 0".into()]).remove(0).file
}

/// The answers under the preload may differ from the driver's only by being hooks. A hook has no name, so
/// it must be the one that `dlsym` gives for the driver's choice, and must stand for no other function.
/// Returns the driver's answers, each with whether it was hooked.
#[track_caller]
fn assert_faithful(client: &Program, lookups: &[String]) -> Vec<(Answer, bool)> {
    let (unloaded, loaded) = (answers(&client.unloaded(), lookups), answers(client, lookups));
    let symbols: BTreeSet<_> = unloaded.iter().map(|answer| answer.symbol.as_str()).collect();
    let by_name =
        answers(client, &symbols.iter().map(|symbol| format!("dlsym {symbol} 0 0")).collect::<Vec<_>>());
    let library = library();
    let hooks = by_name.iter().zip(symbols).filter(|(answer, _)| answer.file == library);
    let hooks: BTreeMap<_, _> = hooks.map(|(answer, symbol)| (answer.offset, symbol)).collect();

    let is_faithful = |theirs: &Answer, ours: &Answer| match ours.file == library {
        true => ours.codes == theirs.codes && hooks.get(&ours.offset) == Some(&theirs.symbol.as_str()),
        false => {
            ours == theirs && !submits_work(&theirs.symbol) && !hooks.values().any(|it| *it == theirs.symbol)
        }
    };
    let all = lookups.iter().zip(unloaded.iter().zip(&loaded));
    let wrong: Vec<_> = all.filter(|(_, (theirs, ours))| !is_faithful(theirs, ours)).collect();
    let lines: Vec<_> = wrong.iter().take(20).map(|wrong| format!("{wrong:?}")).collect();
    assert!(wrong.is_empty(), "{} wrong (lookup, (unloaded, loaded)):\n{}", wrong.len(), lines.join("\n"));
    unloaded.into_iter().zip(loaded.iter().map(|answer| answer.file == library)).collect()
}

/// The rows of [`RECORDED`]: route, name, version, flags and answer.
fn recorded() -> impl Iterator<Item = [&'static str; 5]> {
    RECORDED.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>().try_into().expect("five columns"))
}

/// Every recorded name by every route, at versions from too old to too new, and with a flag too many.
fn variations() -> Vec<String> {
    let names: BTreeSet<_> = recorded().flat_map(|[_, name, _, _, answer]| [name, answer]).collect();
    let mut lookups: Vec<_> = names.iter().map(|name| format!("dlsym {name} 0 0")).collect();
    for name in names.iter().filter(|name| !name.contains('_')).chain(&["cuNoSuchFunction"]) {
        for version in [1000, 2000, 3020, 7000, 10000, 11030, 12000, 12080, 13000, 99000] {
            for (route, flags) in [("proc", 0), ("proc", 2), ("proc2", 1), ("proc2", 7), ("nested", 2)] {
                lookups.push(format!("{route} {name} {version} {flags}"));
            }
        }
    }
    lookups
}

/// A client of NVIDIA's own library, if there is one.
fn nvidia_client(domain: &Domain) -> Option<Program> {
    let client = domain.program(client_path());
    match env::var_os("XSCHED_TEST_LIBCUDA") {
        Some(file) => Some(client.env("LD_LIBRARY_PATH", Path::new(&file).parent()?)),
        None => on_gpu().then_some(client),
    }
}

#[test]
fn nvidias_driver_answers_what_real_programs_ask() {
    let domain = Domain::new();
    let Some(client) = nvidia_client(&domain) else { skip!("XSCHED_TEST_LIBCUDA is not set") };
    let lookup = |[route, name, version, flags, _]: [&str; 5]| match route {
        "dlsym" => format!("dlsym {name} 0 0"),
        _ => format!("proc2 {name} {version} {flags}"),
    };
    let answers = assert_faithful(&client, &recorded().map(lookup).collect::<Vec<_>>());
    for (row, (answer, is_hooked)) in recorded().zip(answers).filter(|([.., symbol], _)| submits_work(symbol))
    {
        assert_eq!((answer.symbol.as_str(), is_hooked), (row[4], true), "{row:?}");
    }
    assert!(!domain.path().exists(), "a lookup is no use of a device");
}

#[test]
fn nvidias_driver_chooses_the_function_for_each_version_and_flag() {
    let domain = Domain::new();
    let Some(client) = nvidia_client(&domain) else { skip!("XSCHED_TEST_LIBCUDA is not set") };
    let symbols: BTreeSet<_> =
        assert_faithful(&client, &variations()).into_iter().map(|(answer, _)| answer.symbol).collect();
    for symbol in ["cuMemcpyHtoD", "cuMemcpyHtoD_v2", "cuMemcpyHtoD_v2_ptds", "cuGetProcAddress", NOTHING] {
        assert!(symbols.contains(symbol), "no lookup led to {symbol}");
    }
}

#[test]
fn a_driver_that_lacks_functions_is_not_given_them() {
    not_on_gpu!();
    let rig = Rig::new(3);
    assert_faithful(&rig.client(0), &variations());
    let lookups = ["dlsym cuMemcpy2D_v2 0 0", "proc2 cuMemcpy2D 12000 0", "dlsym cuDriverGetVersion 0 0"];
    let found = assert_faithful(&rig.client(0), &lookups.map(String::from));
    let found: Vec<_> =
        found.iter().map(|(answer, is_hooked)| (answer.symbol.as_str(), *is_hooked)).collect();
    assert_eq!(found, [(NOTHING, false), (NOTHING, false), ("cuDriverGetVersion", false)]);
}

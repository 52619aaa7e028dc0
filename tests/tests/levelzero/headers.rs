//! The back end's source against Debian's headers. Functions that are newer than those are
//! only called through the newer loader, in `commands`.

use std::collections::BTreeSet;
use std::env;

use xsched_tests::headers::{Header, Row, rows};
use xsched_tests::{Program, skip};

const HOOKS: &str = include_str!("../../../shim/src/levelzero/hooks.rs");
const DRIVER: &str = include_str!("../../../shim/src/levelzero/driver.rs");
const TABLES: &str = include_str!("../../../shim/src/levelzero/tables.rs");

fn header() -> Header {
    Header::read("#include <level_zero/ze_ddi.h>\n#include <level_zero/zes_ddi.h>\n", "/usr/include")
}

/// The name of a structure in Rust and in C, and its fields with their sizes.
type Structure = (&'static str, &'static str, Vec<(&'static str, usize)>);

fn structures() -> Vec<Structure> {
    let table = DRIVER.split_once("\nstructures! {").and_then(|(_, rest)| rest.split_once("\n}")).unwrap().0;
    let size = |kind: &str| match kind.trim_matches(['[', ']']).split_once("; ") {
        Some((bits, count)) => bits[1..].parse::<usize>().unwrap() / 8 * count.parse::<usize>().unwrap(),
        None if kind == "DeviceProperties" => 368,
        None => kind[1..].parse::<usize>().unwrap() / 8,
    };
    let structure = |text: &'static str| {
        let ((rust, c), fields) =
            text.split_once(" {").and_then(|(names, fields)| Some((names.split_once(" = ")?, fields)))?;
        let fields = fields
            .split_terminator(',')
            .map(|field| field.trim().trim_start_matches("r#").split_once(": ").unwrap());
        Some((rust.trim(), c, fields.map(|(name, kind)| (name, size(kind))).collect()))
    };
    table.split('}').filter_map(structure).collect()
}

#[test]
fn each_function_has_the_signature_in_the_header() {
    let header = header();
    let mut rows: Vec<Row> =
        [(HOOKS, "hooks"), (DRIVER, "driver")].iter().flat_map(|(text, table)| rows(text, table)).collect();
    rows.iter_mut().for_each(|row| row.names.retain(|name| header.prototypes.contains_key(name)));
    assert!(rows.iter().map(|row| row.names.len()).sum::<usize>() >= 70, "the tables were not understood");
    let pointers: Vec<_> = (structures().iter())
        .flat_map(|(rust, c, _)| {
            [
                (format!("*const {rust}"), format!("IS(T, const {c} *)")),
                (format!("*mut {rust}"), format!("IS(T, {c} *)")),
            ]
        })
        .collect();
    let mut types: Vec<_> = pointers.iter().map(|(rust, claim)| (rust.as_str(), claim.as_str())).collect();
    types.push(("*mut Handle", "IS_POINTER(T) && sizeof(**(T *)0) % 8 == 0"));
    header.assert_signatures(&rows, &types);

    // Handles all look alike in Rust, so those that a hook acts on are checked by name.
    let meant = [
        ("signal", "ze_event_handle_t"),
        ("waits", "ze_event_handle_t*"),
        ("list", "ze_command_list_handle_t"),
        ("fence", "ze_fence_handle_t"),
        ("event", "ze_event_handle_t"),
    ];
    for (row, name) in rows.iter().flat_map(|row| row.names.iter().map(move |name| (row, name))) {
        for ((parameter, kind), theirs) in row.parameters.iter().zip(&header.prototype(name).parameters) {
            let wanted = meant.iter().find(|(other, _)| other == parameter && kind != "*mut Handle");
            assert!(wanted.is_none_or(|(_, wanted)| wanted == theirs), "{name}: {parameter} is {theirs}");
        }
    }
}

#[test]
fn constants_and_structures_are_as_in_the_header() {
    let constants =
        DRIVER.lines().filter_map(|line| line.strip_prefix("pub const ZE")?.split_once(": u32 = "));
    // These came after the header's version.
    let newer = [
        "FLAG_IN_ORDER",
        "LIMITS_EXT_DESC",
        "PITCHED_IMAGE",
        "MEMMAP_SYSMEM",
        "USABLEMEM",
        "ALLOCATE_ON_HOST",
    ];
    let mut claims: Vec<_> = (constants.filter(|(name, _)| !newer.iter().any(|part| name.contains(part))))
        .map(|(name, value)| format!("ZE{name} == {}", value.replace(['_', ';'], "")))
        .collect();
    for (_, c, fields) in structures() {
        claims.push(format!("offsetof({c}, stype) == 0 && offsetof({c}, pNext) == 8"));
        let mut end = 16_usize;
        for (field, size) in fields {
            // No array here needs padding before it.
            let start = end.next_multiple_of(if size == 8 { 8 } else { 4 });
            claims
                .push(format!("offsetof({c}, {field}) == {start} && sizeof((({c} *)0)->{field}) == {size}"));
            end = start + size;
        }
        claims.push(format!("sizeof({c}) == {}", end.next_multiple_of(8)));
    }
    assert!(claims.len() > 50, "the source was not understood");
    header().assert_all(claims.into_iter().map(|claim| (claim.clone(), claim)));
}

#[test]
fn each_hook_has_its_place_in_the_loaders_tables() {
    let (header, mut listed, mut claims) = (header(), BTreeSet::new(), Vec::new());
    for table in TABLES.split("\npub const ").skip(1).map(|rest| rest.split_once("];").unwrap().0) {
        let name = table.split_once(':').unwrap().0.to_lowercase();
        let (api, name) = name.strip_prefix("sysman_").map_or(("ze", &name[..]), |name| ("zes", name));
        for slot in table.split('(').skip(1) {
            let (index, function) = (slot.split(',').next().unwrap(), slot.split('"').nth(1).unwrap());
            listed.insert(function);
            if header.prototypes.contains_key(function) {
                let field = &function[api.len() + name.replace('_', "").len()..];
                claims.push((
                    function.into(),
                    format!("offsetof({api}_{name}_dditable_t, pfn{field}) == 8 * {index}"),
                ));
            }
        }
    }
    header.assert_all(claims);
    let hooked: BTreeSet<_> = rows(HOOKS, "hooks").into_iter().flat_map(|row| row.names).collect();
    // The experimental functions of graphs are only found by name.
    let is_in_no_table =
        |name: &str| name.ends_with("ProcAddrTable") || (name.contains("Graph") && name.ends_with("Exp"));
    assert_eq!(
        hooked.iter().map(String::as_str).filter(|name| !is_in_no_table(name)).collect::<BTreeSet<_>>(),
        listed
    );
}

const HINT: &str = "a hint with no wait list for a gate; it keeps its place behind held commands";
const METRIC: &str = "a profiler's mark, which takes no time and keeps its place behind held commands";
/// The appends and executions that have no hook, and why.
const PASSED_OVER: [(&str, &str); 7] = [
    ("zeCommandListAppendMemAdvise", HINT),
    ("zeCommandListAppendMemoryPrefetch", HINT),
    ("zetCommandListAppendMarkerExp", METRIC),
    ("zetCommandListAppendMetricMemoryBarrier", METRIC),
    ("zetCommandListAppendMetricQueryBegin", METRIC),
    ("zetCommandListAppendMetricQueryEnd", METRIC),
    ("zetCommandListAppendMetricStreamerMarker", METRIC),
];

/// The newer loader comes without headers, but exports every function in them.
#[test]
fn every_append_and_execution_is_hooked_or_passed_over_for_a_reason() {
    let Ok(folder) = env::var("XSCHED_TEST_ZE_LOADER") else { skip!("XSCHED_TEST_ZE_LOADER is not set") };
    let nm = Program::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]);
    let exports = nm.arg(format!("{folder}/libze_loader.so.1")).run();
    let exports = exports.assert_success().stdout.lines().map(String::from);
    // The loader's own functions, for tracing, begin with "zel".
    let submits = |name: &String| {
        !name.starts_with("zel")
            && (name.contains("Append") || name.replace("Executable", "").contains("Execut"))
    };
    let declared: BTreeSet<_> = exports.chain(header().prototypes.into_keys()).filter(submits).collect();
    let hooked: BTreeSet<_> =
        rows(HOOKS, "hooks").into_iter().flat_map(|row| row.names).filter(submits).collect();
    assert_eq!(Vec::from_iter(declared.difference(&hooked)), PASSED_OVER.map(|(name, _)| name));
    // Only Intel's driver has this one, by name.
    assert_eq!(Vec::from_iter(hooked.difference(&declared)), ["zeCommandListAppendGraphExp"]);
}

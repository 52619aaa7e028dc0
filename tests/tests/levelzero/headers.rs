//! The back end's source against Debian's `ze_api.h` and `ze_ddi.h`. Functions that are newer than those are
//! only called through the newer loader, in `commands`.

use std::collections::BTreeSet;

use xsched_tests::headers::{Header, Row, rows};

const HOOKS: &str = include_str!("../../../shim/src/levelzero/hooks.rs");
const DRIVER: &str = include_str!("../../../shim/src/levelzero/driver.rs");
const TABLES: &str = include_str!("../../../shim/src/levelzero/tables.rs");

fn header() -> Header {
    Header::read("#include <level_zero/ze_ddi.h>\n", "/usr/include")
}

/// The name of a structure in Rust and in C, and its fields with their sizes.
type Structure = (&'static str, &'static str, Vec<(&'static str, usize)>);

fn structures() -> Vec<Structure> {
    let table = DRIVER.split_once("\nstructures! {").and_then(|(_, rest)| rest.split_once("\n}")).unwrap().0;
    let size = |kind: &str| match kind.trim_matches(['[', ']']).split_once("; ") {
        Some((bits, count)) => bits[1..].parse::<usize>().unwrap() / 8 * count.parse::<usize>().unwrap(),
        None => kind[1..].parse::<usize>().unwrap() / 8,
    };
    let structure = |text: &'static str| {
        let ((rust, c), fields) =
            text.split_once(" {").and_then(|(names, fields)| Some((names.split_once(" = ")?, fields)))?;
        let fields =
            fields.split(',').map(|field| field.trim().trim_start_matches("r#").split_once(": ").unwrap());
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
        DRIVER.lines().filter_map(|line| line.strip_prefix("pub const ZE_")?.split_once(": u32 = "));
    // It came with version 1.7.
    let mut claims: Vec<_> = (constants.filter(|(name, _)| *name != "COMMAND_QUEUE_FLAG_IN_ORDER"))
        .map(|(name, value)| format!("ZE_{name} == {}", value.replace(['_', ';'], "")))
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
        for slot in table.split('(').skip(1) {
            let (index, function) = (slot.split(',').next().unwrap(), slot.split('"').nth(1).unwrap());
            listed.insert(function);
            if header.prototypes.contains_key(function) {
                let field = &function["ze".len() + name.replace('_', "").len()..];
                claims.push((
                    function.into(),
                    format!("offsetof(ze_{name}_dditable_t, pfn{field}) == 8 * {index}"),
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

    let appends = header
        .prototypes
        .keys()
        .filter(|name| name.starts_with("zeCommandListAppend") && !hooked.contains(*name));
    assert_eq!(
        Vec::from_iter(appends),
        ["zeCommandListAppendMemAdvise", "zeCommandListAppendMemoryPrefetch"]
    );
}

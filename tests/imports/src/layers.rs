//! Checks a crate's top modules against a map of what each may import, and that the pure ones are so.

use crate::resolve::File;

/// What a pure module must not name: shared state, threads, clocks, the system and the log.
const IMPURE: [&str; 12] = [
    "std::sync",
    "core::sync",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "std::fs",
    "std::env",
    "libc",
    "rustix",
    "log",
    "static",
    "unsafe",
];

/// Describes each departure from `map`, which has a row for each top module with those that it may import.
pub fn departures(files: &[File], map: &[(&str, &[&str])]) -> Vec<String> {
    let mut found = Vec::new();
    for (module, _) in map.iter().filter(|(module, _)| !files.iter().any(|file| file.module == [*module])) {
        found.push(format!("the map has {module}, but the crate does not"));
    }
    for file in files {
        let Some(top) = file.module.first() else { continue };
        let Some((_, allowed)) = map.iter().find(|(module, _)| module == top) else {
            found.extend((file.module.len() == 1).then(|| format!("{top} is not on the map")));
            continue;
        };
        for (other, items) in &file.uses {
            let other = &files[*other];
            if !other.module.first().is_some_and(|module| module == top || allowed.contains(&module.as_str()))
            {
                let items = Vec::from_iter(items.iter().map(String::as_str)).join(", ");
                found.push(format!(
                    "{} names {items} of {}, but {top} may import only {allowed:?}",
                    file.name, other.name
                ));
            }
        }
    }
    found
}

/// Describes each thing that keeps one of the top modules in `pure` from being so.
pub fn impurities(files: &[File], pure: &[&str]) -> Vec<String> {
    let is_impure = |path: &&String| {
        IMPURE.iter().any(|impure| {
            format!("{path}::").starts_with(&format!("{impure}::"))
                || path.strip_suffix('*').is_some_and(|glob| impure.starts_with(glob))
        })
    };
    files
        .iter()
        .filter(|file| file.module.first().is_some_and(|top| pure.contains(&top.as_str())))
        .flat_map(|file| {
            file.outside.iter().filter(is_impure).map(|path| format!("{} has {path}", file.name))
        })
        .collect()
}

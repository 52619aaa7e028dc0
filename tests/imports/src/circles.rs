//! Finds the circles among the entries of each folder, where a sub-folder counts as one entry.
//!
//! That includes every circle among files: it shows in the innermost folder that holds them all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::resolve::File;

/// An entry of a folder, by the path of its module and whether it is only that module's own file.
type Entry<'a> = (&'a [String], bool);

/// For each entry and each other one that it depends on, a line for each pair of files that makes it so.
type Arrows<'a> = BTreeMap<Entry<'a>, BTreeMap<Entry<'a>, Vec<String>>>;

/// Describes enough circles to show each arrow that lies on one.
pub fn circles(files: &[File]) -> Vec<String> {
    let arrows = arrows(files);
    let mut found: Vec<_> = arrows
        .iter()
        .flat_map(|(from, targets)| targets.keys().filter_map(|to| shortest_circle(&arrows, *from, *to)))
        .collect();
    found.sort_by_key(Vec::len);
    let mut shown = BTreeSet::new();
    found.retain(|circle| {
        let is_new = !shown.contains(&(circle[0], circle[1]));
        shown.extend(circle.windows(2).filter(|_| is_new).map(|pair| (pair[0], pair[1])));
        is_new
    });
    let describe = |circle: &Vec<Entry>| {
        let names: Vec<_> = circle.iter().map(|entry| name(files, *entry)).collect();
        let reasons: Vec<_> =
            circle.windows(2).map(|pair| arrows[&pair[0]][&pair[1]].join("\n    ")).collect();
        format!("{}\n    {}", names.join(" -> "), reasons.join("\n    "))
    };
    found.iter().map(describe).collect()
}

fn arrows<'a>(files: &'a [File]) -> Arrows<'a> {
    let mut arrows = Arrows::new();
    for from in files {
        for (to, items) in &from.uses {
            let to = &files[*to];
            let shared = from.module.iter().zip(&to.module).take_while(|(one, other)| one == other).count();
            let entry = |file: &'a File| {
                file.module.get(..=shared).map_or((&file.module[..], true), |path| (path, false))
            };
            let items = Vec::from_iter(items.iter().map(String::as_str)).join(", ");
            let reason = format!("{} names {items} of {}", from.name, to.name);
            arrows.entry(entry(from)).or_default().entry(entry(to)).or_default().push(reason);
        }
    }
    arrows
}

/// The shortest way from `from` over `to` back to `from`.
fn shortest_circle<'a>(arrows: &Arrows<'a>, from: Entry<'a>, to: Entry<'a>) -> Option<Vec<Entry<'a>>> {
    let mut seen = BTreeSet::from([to]);
    let mut ways = VecDeque::from([vec![from, to]]);
    while let Some(way) = ways.pop_front() {
        let end = way[way.len() - 1];
        if end == from {
            return Some(way);
        }
        let next = arrows.get(&end).into_iter().flat_map(BTreeMap::keys).filter(|next| seen.insert(**next));
        ways.extend(next.map(|next| [&way[..], &[*next]].concat()));
    }
    None
}

fn name(files: &[File], (module, is_own_file): Entry) -> String {
    let mut inside = files.iter().filter(|file| file.module.starts_with(module));
    // A module's own file is read before those of its children.
    let own = inside.next().expect("every entry has a file");
    if is_own_file || inside.next().is_none() { own.name.clone() } else { module.join("/") + "/" }
}

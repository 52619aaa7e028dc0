//! The checker itself, on small crates.

use std::fs;

use xsched_imports::{File, circles, departures, files, impurities};

/// Reads a crate whose files are given as `name: text`, with `|` between them.
fn tree(description: &str) -> Vec<File> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lib.rs"), "").unwrap();
    for file in description.split('|') {
        let (name, text) = file.trim().split_once(':').unwrap();
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    files(&folder.path().join("lib.rs"))
}

/// `b.rs` depends on `a.rs`, so a circle is closed by whatever makes `a.rs` depend on `b.rs`.
fn beside_b(rest: &str) -> Vec<String> {
    circles(&tree(&format!(
        "b.rs: use crate::a::A; pub struct B; pub fn f() {{}} pub const C: u8 = 0; fn private() {{}}
               pub enum E {{ V }} pub trait T {{}} impl A {{ pub fn method(&self) {{}} }}
               #[macro_export] macro_rules! m {{ () => {{}} }}
               rows! {{ ROW = 1; struct Made; }}
         | {rest}"
    )))
}

#[test]
fn a_circle_is_found_however_the_item_is_named() {
    for (way, item, rest) in [
        ("a use tree", "B", "a.rs: use crate::{b::{B as Other}};"),
        ("super", "B", "a.rs: use super::b::B;"),
        ("self", "B", "a.rs: use self::super::b::B;"),
        ("an expression", "f", "a.rs: fn g() { crate::b::f() }"),
        ("a type", "B", "a.rs: struct S(Vec<Option<crate::b::B>>);"),
        ("a bound", "T", "a.rs: fn g(_: impl crate::b::T) {}"),
        ("a pattern", "C", "a.rs: use crate::b::*; fn g() { match 0 { C => {} } }"),
        ("a variant", "E", "a.rs: use crate::b::E::*;"),
        ("a renamed module", "f", "a.rs: use crate::b::{self as c}; fn g() { c::f() }"),
        ("a use in a function", "f", "a.rs: fn g() { use crate::b; { b::f() } }"),
        ("an inline module", "B", "a.rs: mod inner { use super::super::b::B; }"),
        (
            "a re-export",
            "B",
            "a.rs: use crate::New; | lib.rs: pub use c::B as New; | c.rs: pub use crate::b::B;",
        ),
        ("a parent's import", "B", "a.rs: use super::B; | lib.rs: use b::B;"),
        ("a re-export that is also used", "f", "a.rs: pub use crate::b::f; fn g() { let f = f(); }"),
        ("a glob", "f", "a.rs: use crate::b::*; fn g() { f() }"),
        (
            "globs in a circle",
            "B",
            "a.rs: pub use super::*; type X = B; | lib.rs: pub use a::*; pub use b::*;",
        ),
        ("a macro's argument", "C", "a.rs: fn g() { println!(\"{:?}\", [0..crate::b::C]) }"),
        ("a macro's body", "f", "a.rs: macro_rules! n { () => { $crate::b::f() } }"),
        ("a use tree in a macro", "B", "a.rs: macro_rules! n { () => { use crate::{b::{B}}; } }"),
        (
            "a called macro's body",
            "f",
            "a.rs: use crate::b; n!(); | lib.rs: macro_rules! n { () => { b::f() } }",
        ),
        (
            "a macro's variable",
            "f",
            "a.rs: n!(f); | c.rs: macro_rules! n { ($x:ident) => { crate::b::$x() } }",
        ),
        ("an exported macro", "m!", "a.rs: fn g() { crate::m!() }"),
        ("macro_use", "m!", "a.rs: fn g() { m!() }"),
        ("an item that a macro defines", "Unseen", "a.rs: use crate::b::Unseen;"),
        ("a glob of such items", "Made, ROW", "a.rs: use crate::b::*; const X: Made = ROW;"),
        ("an attribute", "f", "a.rs: struct S { #[arg(value_parser = crate::b::f)] x: u8 }"),
        ("a method's path", "A::method", "a.rs: pub struct A; fn g() { A::method(&A) }"),
        ("a method of self", "A::method", "a.rs: pub struct A; impl A { fn g(&self) { self.method() } }"),
        ("code that is not for tests", "B", "a.rs: #[cfg(not(test))] use crate::b::B;"),
        ("code that is also for tests", "B", "a.rs: #[cfg(any(test, unix))] use crate::b::B;"),
    ] {
        let found = beside_b(rest);
        let arrow = format!("a.rs names {item} of b.rs");
        assert!(found.len() == 1 && found[0].contains(&arrow), "{way}: {found:#?}");
    }
}

#[test]
fn what_names_no_item_closes_no_circle() {
    for (what, rest) in [
        ("a re-export alone", "a.rs: pub use crate::b::B; pub(crate) use crate::b::*;"),
        ("a comment or string", "a.rs: /** [`crate::b::B`] */ const S: &str = \"crate::b::B\";"),
        ("a module of tests", "a.rs: #[cfg(test)] mod tests { use crate::b::B; }"),
        ("a file of tests", "a.rs: #[cfg(test)] mod tests; | a/tests.rs: use crate::b::B;"),
        ("a statement for tests", "a.rs: fn g() { #[cfg(all(unix, test))] crate::b::f(); }"),
        ("a method for tests", "a.rs: impl A { #[cfg(test)] fn g(_: crate::b::B) {} }"),
        ("a variable", "a.rs: use crate::b::*; fn g(f: u8) { dbg!(f, x.C); f }"),
        ("an item that hides a glob's", "a.rs: use crate::b::*; struct B; type X = B;"),
        ("a glob's private item", "a.rs: use crate::b::*; fn g() { private() }"),
        ("another crate's item", "a.rs: use other::b::B;"),
        ("an item that is only passed on", "a.rs: use crate::c::X; | c.rs: pub use std::X; use crate::b::B;"),
    ] {
        assert_eq!(beside_b(rest), [""; 0], "{what}");
    }
}

#[test]
fn a_circle_names_its_files_and_an_item_for_each_arrow() {
    let files = tree(
        "a.rs: use crate::b::B; | b.rs: use crate::c::C; | c.rs: use crate::a::A; | d.rs: use crate::a::A;",
    );
    let expected = "a.rs -> b.rs -> c.rs -> a.rs\n    \
                    a.rs names B of b.rs\n    b.rs names C of c.rs\n    c.rs names A of a.rs";
    assert_eq!(circles(&files), [expected]);
}

#[test]
fn circles_through_parents_and_folders_are_found() {
    for (expected, description) in [
        ("lib.rs -> a.rs -> lib.rs", "lib.rs: fn f() { a::g() } | a.rs: fn g() { crate::f() }"),
        ("p/mod.rs -> p/a.rs -> p/mod.rs", "p/mod.rs: struct P(a::A); | p/a.rs: use super::*; pub struct A(P);"),
        ("p.rs -> p/a.rs -> p.rs", "p.rs: use a::A; | p/a.rs: use super::P;"),
        (
            "p/mod.rs -> p/a.rs -> p/mod.rs",
            "p/mod.rs: macro_rules! all { ($($m:ident),*) => { $(mod $m;)* const ALL: &[Rule] = &[$($m::RULE),*]; } }
                       all!(a); struct Rule;
             | p/a.rs: pub const RULE: super::Rule = super::Rule;",
        ),
        // No file is on a circle here.
        ("p/ -> q.rs -> p/", "p/mod.rs: | p/a.rs: use crate::q::Q; | p/b.rs: | q.rs: use crate::p::b::B;"),
        ("p/ -> q.rs -> p/", "p.rs: use crate::q::Q; | p/b.rs: | q.rs: use crate::p::b::B;"),
    ] {
        let found = circles(&tree(description));
        assert_eq!(Vec::from_iter(found.iter().flat_map(|circle| circle.lines().next())), [expected]);
    }
}

#[test]
fn departures_from_the_map_are_found() {
    let files = tree(
        "lib.rs: pub use high::High; | low/mod.rs: | low/a.rs: use crate::High; use super::Low;
         | high.rs: pub struct High(crate::low::Low); | new.rs:",
    );
    assert_eq!(
        departures(&files, &[("low", &[]), ("high", &["low"]), ("gone", &[])]),
        [
            "the map has gone, but the crate does not",
            "low/a.rs names High of high.rs, but low may import only []",
            "new is not on the map"
        ]
    );
}

#[test]
fn impurities_are_found() {
    for (text, expected) in [
        ("use std::{sync::Mutex};", Some("std::sync::Mutex")),
        ("use std::time; fn f() { time::Instant::now(); }", Some("std::time::Instant::now")),
        ("use std::time::*;", Some("std::time::*")),
        ("use crate::os::Lock;", Some("std::sync::Mutex")),
        ("fn log() { log::debug!(\"\") }", Some("log::debug")),
        ("fn f() { assert!(::libc::getpid() > 0) }", Some("libc::getpid")),
        ("fn f() { static X: u8 = 0; }", Some("static")),
        ("thread_local!(static X: u8 = 0);", Some("static")),
        ("fn f() { unsafe {} }", Some("unsafe")),
        ("unsafe impl Send for X {}", Some("unsafe")),
        ("use std::time::Duration; fn f(log: &'static str) { m!(&'static str, log) }", None),
        ("#[cfg(test)] mod tests { use std::thread; }", None),
    ] {
        let files = tree(&format!("pure.rs: {text} | os.rs: pub use std::sync::Mutex as Lock;"));
        let expected = Vec::from_iter(expected.map(|what| format!("pure.rs has {what}")));
        assert_eq!(impurities(&files, &["pure"]), expected, "{text}");
    }
}

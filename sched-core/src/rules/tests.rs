use std::fs;
use std::path::Path;

use super::{Account, Kind, Names, Rules};
use crate::model::{Policy, Size, Terms};
use crate::settings::History;

const EXAMPLE: &str = r#"# Für alle
domain = "/run/xsched/gpu"
policy = "Fair"
history = "OFF"

[defaults]
priority = -1
max_priority = 5
share = 10.0

[users.alice]
cap = " 80 %"

[groups.students]
cap = 50
max_share = "20"

[groups.600]
cap = 60
max_share = 30
max_cap = 70

[users.1002]
Max_Priority = +100
"#;

fn parse(bytes: impl AsRef<[u8]>) -> Result<Rules, String> {
    Rules::parse(bytes.as_ref(), Path::new("/r.toml"))
}

#[test]
fn each_key_comes_from_the_user_then_the_first_group_then_the_defaults() {
    let rules = parse(EXAMPLE).unwrap();
    assert_eq!(rules.domain.as_deref(), Some(Path::new("/run/xsched/gpu")));
    assert_eq!((rules.policy, &rules.history), (Policy::named("fair"), &Some(History::Off)));
    let names = Names::parse("user:alice:1001:group:students:700:group:alice:1003:");
    let terms = |user, groups: &[u32]| rules.terms(&Account { user, groups: groups.into() }, &names);
    let defaults = Terms { priority: Some(-1), max_priority: Some(5), share: Some(10), ..Terms::default() };
    let in_both = Terms { cap: Some(50), max_share: Some(20), max_cap: Some(70), ..defaults };
    assert_eq!(terms(1003, &[1001, 1002, 1003]), defaults);
    assert_eq!(terms(1003, &[600, 700]), in_both);
    assert_eq!(terms(1001, &[600, 700]), Terms { cap: Some(80), ..in_both });
    assert_eq!(terms(1002, &[]), Terms { max_priority: Some(100), ..defaults });
}

#[test]
fn a_user_can_be_freed_of_the_sizes_that_others_have() {
    let text = "[defaults]\nmemory = ' 50 %'\nMax_Memory = '16 GiB'\nmax_reserve = 0\n\
                [users.7]\nmax_memory = 'none'\nmax_reserve = '100%'";
    let rules = parse(text).unwrap();
    let on_100_gib = |user| {
        let ruled = rules.terms(&Account { user, groups: [].into() }, &Names::default()).allowance();
        let allowance = crate::model::Allowance { reserve: Some(Size::Bytes(20 << 30)), ..ruled };
        (allowance.limit(100 << 30), allowance.reserve(100 << 30))
    };
    assert_eq!([1, 7].map(on_100_gib), [(Some(16 << 30), 0), (Some(50 << 30), 20 << 30)]);
}

#[test]
fn every_encoding_of_notepad_gives_the_same_rules() {
    let (expected, text) = (parse(EXAMPLE).unwrap(), EXAMPLE.trim_end().replace('\n', "\r\n"));
    let marked = format!("\u{feff}{text}");
    let wide = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let ansi = text.chars().map(|c| c as u8).collect();
    for bytes in
        [text.clone().into(), marked.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), ansi]
    {
        assert_eq!(parse(bytes).as_ref(), Ok(&expected));
    }
}

#[test]
fn a_mistake_is_named_by_file_line_and_key() {
    for (text, line, words) in [
        ("\r\npolcy = 'fair'", 2, "polcy: unknown key. There are domain, policy, history, [defaults]"),
        ("policy = 'fast'", 1, "policy = \"fast\": give one of"),
        ("domain = 'gpu'", 1, "domain = \"gpu\": give the absolute path"),
        ("history = true", 1, "history = \"true\": give the absolute path of a file, or \"off\""),
        ("cap = 5", 1, "cap: it belongs under [defaults]"),
        ("[defaults]\n\nreserve = '50%'", 3, "defaults.reserve: unknown key. There are priority, share"),
        ("[defaults]\nmemory = 4096", 2, "defaults.memory = \"4096\": give a size with its unit"),
        ("[defaults]\nmax_memory = 0", 2, "defaults.max_memory = \"0\": give a size with its unit"),
        ("[users.a]\nmax_reserve = 0.5", 2, "users.a.max_reserve = \"0.5\": give a size with its unit"),
        ("[defaults]\nmemory = 4g", 2, "`memory = 4g`"),
        ("max_memory = '4g'", 1, "max_memory: it belongs under [defaults]"),
        ("[defaults]\npolicy = 'fair'", 2, "defaults.policy: it holds for everybody"),
        ("[defaults]\ncap = 50%\n", 2, "`cap = 50%`"),
        ("policy = “fair”", 1, "straight quotes"),
        ("[defaults]\ncap = 1\ncap = 2", 3, "`cap = 2`: duplicate key"),
        ("[defaults]\ncap = [1]", 2, "defaults.cap = \"(array)\": give a whole number from 1 to 100"),
        ("[users.b]\nshare = 1\n[users.a]\ncap = 0\n[users.c]\nx = 1", 4, "users.a.cap = \"0\""),
        ("[users.a]\npriority = 99999999999999999999", 2, "from -256 to 255"),
        ("[users.ann.lee]\ncap = 5", 1, "users.ann.lee: unknown table. Put a name with a dot in quotes"),
        ("[groups]\ncap = 5", 2, "groups.cap: give each group a table of its own"),
        ("[[users]]", 1, "users: give each user a table"),
        ("\n[defaults\n", 2, "`[defaults`"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(&format!("/r.toml, line {line}: ")) && error.contains(words), "{error}");
    }
}

#[test]
fn no_damage_makes_the_parser_panic_or_wordy() {
    let mut random = fastrand::Rng::with_seed(1);
    let deep = format!("a = {}", "[".repeat(100_000));
    let damaged = (0..5000).map(|_| {
        let mut bytes = EXAMPLE.as_bytes()[..random.usize(1..EXAMPLE.len())].to_vec();
        let place = random.usize(..bytes.len());
        bytes[place] = random.u8(..);
        bytes
    });
    let errors: Vec<_> = damaged.chain([deep.into()]).filter_map(|bytes| parse(bytes).err()).collect();
    assert!(errors.len() > 1000);
    assert_eq!(errors.iter().find(|error| error.len() > 600 || !error.starts_with("/r.toml, line ")), None);
}

#[test]
fn only_a_small_regular_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    rustix::fs::mkfifoat(rustix::fs::CWD, at("pipe"), rustix::fs::Mode::RWXU).unwrap();
    fs::write(at("large"), "#".repeat((1 << 20) + 1)).unwrap();
    for (name, why) in [
        ("pipe", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        (".", "a directory"),
        ("large", "larger than 1 MiB"),
        ("missing", "which XSCHED_CONFIG names: No such file"),
    ] {
        let error = Rules::read(Some(&at(name))).unwrap_err();
        assert!(error.contains(name) && error.contains(why), "{error}");
    }
    assert_eq!(Rules::read(Some(Path::new("/dev/null"))), Ok(None));
}

#[test]
fn names_are_read_from_lines_of_any_length_and_survive_as_text() {
    let lines = format!(
        "+:::\nbig:x:7:{}\n\nlab staff:*:8:\nbig:x:9:\nother:x:10:\nlast:x:11",
        "a:b:5,".repeat(9000)
    );
    let mut names = Names::default();
    names.add_lines(Kind::Group, lines.as_bytes(), |_, name, _| name != "other");
    assert_eq!(names.to_string(), "group:big:7:group:lab staff:8:group:last:11:");
    assert_eq!(Names::parse(&format!("{names}user:torn:10")).id(Kind::Group, "lab staff"), Some(8));
    assert_eq!(Names::parse(&names.to_string()), names);
}

#[test]
fn a_key_is_given_once_in_any_letter_case() {
    let refusal = super::parse::rules(b"[defaults]\ncap = 5\nCAP = 7\n").unwrap_err();
    assert_eq!(refusal, "line 3: defaults.CAP: it is given twice");
}

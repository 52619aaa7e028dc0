//! Any bytes in any setting give a value, or one warning and the default.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use fastrand::Rng;
use sched_core::model::NEVER_RUNS;
use sched_core::settings::{ROWS, Settings};

/// A setting, and a value other than its default.
const GOOD: &[(&str, &str)] = &[
    ("XSCHED_PRIORITY", "-256"),
    ("XSCHED_PRIORITY", "+255"),
    ("XSCHED_AUTO_XQUEUE_PRIORITY", "7"),
    ("XSCHED_AUTO_XQUEUE_UTILIZATION", "50.0"),
    ("XLOG_LEVEL", "DEBUG"),
    ("XSCHED_POLICY", "priority"),
    ("XSCHED_POLICY", "HPF"),
    ("XSCHED_MAX_LEVEL", "1"),
    ("XSCHED_DOMAIN", "/Some where"),
    ("XSCHED_LOG", "warn,sched_core=debug"),
    ("XSCHED_REPORT", "report.json"),
    ("XSCHED_DISABLE", "1"),
    ("XSCHED_DISABLE", "true"),
];

/// Parts of valid values, and what tends to break parsers.
const PIECES: &str = "0|1|3|4|255|256|257|2147483648|18446744073709551616|-|+|.|e9|0x|ms|%|/|,|=|::| |\t|\r|\n|\
                      \x1b[2J|\"|\\|é|١|\u{a0}|\u{feff}|on|OFF|debug|xsched|sched_core|priority|hpf";

fn parse(variables: &[(&str, &[u8])]) -> (Settings, Vec<String>) {
    let find = |name: &str| variables.iter().find(|(known, _)| *known == name);
    Settings::parse(|name| find(name).map(|(_, value)| OsString::from(OsStr::from_bytes(value))))
}

fn defaults() -> Settings {
    parse(&[]).0
}

fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().flat_map(|row| row.names).copied()
}

/// The environment holds any bytes but NUL.
fn noise(rng: &mut Rng) -> Vec<u8> {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut value = Vec::new();
    for _ in 0..rng.usize(..4) {
        match rng.u8(..16) {
            0 => value.extend((0..rng.usize(..2000)).map(|_| rng.u8(1..))),
            1 | 2 => value.push(rng.u8(1..)),
            _ => value.extend(pieces[rng.usize(..pieces.len())].bytes()),
        }
    }
    value
}

#[test]
fn any_bytes_give_a_value_or_one_warning_that_names_the_setting() {
    let (mut taken, mut refused) = (0, 0);
    for (name, seed) in names().flat_map(|name| (0..1000).map(move |seed| (name, seed))) {
        let value = noise(&mut Rng::with_seed(seed));
        let (settings, warnings) = parse(&[(name, &value)]);
        let case = format!("{name}, seed {seed}: {warnings:?}");
        assert!((NEVER_RUNS..=255).contains(&settings.hints().priority), "{case}");
        assert!(settings.domain.iter().chain(&settings.report).all(|path| path.is_absolute()), "{case}");
        match &warnings[..] {
            [] => taken += usize::from(settings != defaults()),
            [warning] => {
                refused += 1;
                assert_eq!(settings, defaults(), "{case}");
                assert!(warning.contains(&format!("{name}=")), "{case}");
                assert!(warning.len() < 2000 && !warning.contains(char::is_control), "{case}");
            }
            _ => panic!("{case}"),
        }
    }
    assert!(taken > 100 && refused > 100, "{taken} values were taken, and {refused} refused");
}

#[test]
fn a_bad_value_does_not_change_how_other_settings_are_read() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let values: Vec<_> = ROWS.iter().map(|row| (row.names[0], noise(rng))).collect();
        let all: Vec<_> = values.iter().map(|(name, value)| (*name, &value[..])).collect();
        let singly: Vec<_> = all.iter().flat_map(|variable| parse(&[*variable]).1).collect();
        let good: Vec<_> = all.iter().copied().filter(|variable| parse(&[*variable]).1.is_empty()).collect();
        assert_eq!(parse(&all), (parse(&good).0, singly), "seed {seed}");
    }
}

#[test]
fn blanks_and_line_ends_around_a_value_are_dropped() {
    for (name, value) in GOOD {
        let plain = parse(&[(name, value.as_bytes())]);
        assert!(plain.0 != defaults() && plain.1.is_empty(), "{name}={value}: {plain:?}");
        for (before, after) in [(" ", " "), ("\t", ""), ("", "\r"), ("", "\r\n"), ("\n", " \n")] {
            let padded = format!("{before}{value}{after}");
            assert_eq!(parse(&[(name, padded.as_bytes())]), plain, "{name}={padded:?}");
        }
    }
}

#[test]
fn an_empty_value_is_unset() {
    for (name, value) in names().flat_map(|name| ["", " ", "\r\n"].map(|value| (name, value))) {
        assert_eq!(parse(&[(name, value.as_bytes())]), (defaults(), Vec::new()), "{name}={value:?}");
    }
}

#[test]
fn words_are_read_in_any_letter_case() {
    let rng = &mut Rng::with_seed(1);
    for (name, word) in [
        ("XSCHED_POLICY", "priority"),
        ("XSCHED_POLICY", "hpf"),
        ("XSCHED_DISABLE", "true"),
        ("XSCHED_DISABLE", "off"),
        ("XSCHED_LOG", "debug"),
    ] {
        for _ in 0..20 {
            let mixed: Vec<_> =
                word.bytes().map(|c| if rng.bool() { c.to_ascii_uppercase() } else { c }).collect();
            let (mut settings, warnings) = parse(&[(name, &mixed)]);
            settings.log.make_ascii_lowercase();
            let want = parse(&[(name, word.as_bytes())]).0;
            assert_eq!((settings, warnings), (want, Vec::new()), "{name}={}", mixed.escape_ascii());
        }
    }
}

#[test]
fn numbers_are_taken_exactly_within_their_range() {
    for number in -300..=300 {
        let text = number.to_string();
        let (settings, warnings) = parse(&[("XSCHED_PRIORITY", text.as_bytes())]);
        let want = if (-256..=255).contains(&number) { (number, 0) } else { (0, 1) };
        assert_eq!((settings.hints().priority, warnings.len()), want);
        let (settings, warnings) = parse(&[("XSCHED_MAX_LEVEL", text.as_bytes())]);
        let want = if (1..=3).contains(&number) { (number, 0) } else { (3, 1) };
        assert_eq!((settings.max_level as i32, warnings.len()), want);
    }
}

#[test]
fn our_name_for_a_setting_wins_over_xscheds() {
    let both = |ours: &[u8]| {
        parse(&[("XSCHED_PRIORITY", ours), ("XSCHED_AUTO_XQUEUE_PRIORITY", b"7")]).0.hints().priority
    };
    assert_eq!([both(b"3"), both(b"")], [3, 7]);
}

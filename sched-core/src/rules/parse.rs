//! From the bytes of the file to rules, or to the first mistake in it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::content::{Rules, Section};
use super::names::Kind;
use crate::model::{NEVER_RUNS, Terms};
use crate::settings::History;
use crate::settings::values::{self, Parsed};

const TOP_KEYS: [&str; 3] = ["domain", "policy", "history"];
/// In the order of the fields of [`Terms`].
pub const TERM_KEYS: [&str; 9] = [
    "priority",
    "share",
    "cap",
    "memory",
    "max_priority",
    "max_share",
    "max_cap",
    "max_memory",
    "max_reserve",
];
/// The most characters of the file that a message repeats in one piece.
const QUOTED: usize = 100;

/// What is wrong, and at which byte of the text.
struct Mistake(usize, String);

/// A key with its value.
struct Item<'a> {
    /// With the names of the tables around it, as in `users.alice.cap`.
    path: String,
    key: &'a str,
    value: &'a DeValue<'a>,
    at: usize,
}

/// An error begins with "line N".
pub fn rules(bytes: &[u8]) -> Result<Rules, String> {
    let text = decode(bytes);
    let top = DeTable::parse(&text).map_err(|error| syntax(&text, &error));
    top.and_then(|top| read_top(top.get_ref())).map_err(|Mistake(at, why)| {
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        format!("line {line}: {why}")
    })
}

/// Notepad saves UTF-8 or UTF-16, with a mark at the start that says which. Its "ANSI" can only be told from
/// UTF-8 by accents, which do no harm in a comment.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        String::from_utf16_lossy(&units).into()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    }
}

/// The parser knows of no key, so the message repeats the line.
fn syntax(text: &str, error: &toml::de::Error) -> Mistake {
    let at = error.span().map_or(0, |span| span.start).min(text.trim_end().len());
    let start = text.as_bytes()[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().trim();
    let value = line.split('#').next().and_then(|line| line.split_once('=')).map(|(_, value)| value.trim());
    let is_bare = |value: &str| !value.is_empty() && !value.contains(['"', '\'', '[', '{']);
    let advice = match value.filter(|value| is_bare(value) && value.parse::<i64>().is_err()) {
        Some(_) => ". Put anything but a number in straight quotes",
        None => "",
    };
    Mistake(at, format!("`{}`: {}{advice}", shortened(line), error.message().trim_end().replace('\n', "; ")))
}

fn shortened(text: &str) -> String {
    text.chars().take(QUOTED).chain(text.chars().nth(QUOTED).map(|_| '…')).collect()
}

fn read_top(top: &DeTable) -> Result<Rules, Mistake> {
    let mut rules = Rules::default();
    for item in once_each(items("", top))? {
        match item.key.to_ascii_lowercase().as_str() {
            "domain" => rules.domain = item.read(values::domain)?,
            "policy" => rules.policy = item.read(values::policy)?,
            "history" => rules.history = Some(item.read(history)?),
            "defaults" => rules.defaults = read_terms(&item, rules.defaults)?,
            "users" => rules.sections.extend(read_sections(&item, Kind::User)?),
            "groups" => rules.sections.extend(read_sections(&item, Kind::Group)?),
            key if TERM_KEYS.contains(&key) => {
                return Err(item.mistake("it belongs under [defaults], [groups.NAME] or [users.NAME]"));
            }
            _ => {
                let tables = "[defaults], [groups.NAME] and [users.NAME]";
                return Err(
                    item.mistake(&format!("unknown key. There are {}, {tables}", TOP_KEYS.join(", ")))
                );
            }
        }
    }
    Ok(rules)
}

fn read_sections(all: &Item, kind: Kind) -> Result<Vec<Section>, Mistake> {
    let advice = format!("give each {0} a table of its own, as [{0}s.NAME]", kind.word());
    let section = |item: &Item| {
        if !item.value.is_table() || item.key.trim().is_empty() {
            return Err(item.mistake(&advice));
        }
        Ok(Section { kind, name: item.key.trim().into(), terms: read_terms(item, Terms::default())? })
    };
    all.items().ok_or_else(|| all.mistake(&advice))?.iter().map(section).collect()
}

fn read_terms(table: &Item, mut terms: Terms) -> Result<Terms, Mistake> {
    let priority = |raw: &OsStr| values::integer(raw, NEVER_RUNS..=255).map(Some);
    let percent = |least| move |raw: &OsStr| values::percent(raw, least).map(Some);
    for item in once_each(table.items().ok_or_else(|| table.mistake("it must be a table, as [defaults]"))?)? {
        match item.key.to_ascii_lowercase().as_str() {
            "priority" => terms.priority = item.read(priority)?,
            "share" => terms.share = item.read(percent(0))?,
            "cap" => terms.cap = item.read(percent(1))?,
            "max_priority" => terms.max_priority = item.read(priority)?,
            "max_share" => terms.max_share = item.read(percent(0))?,
            "max_cap" => terms.max_cap = item.read(percent(1))?,
            "memory" => terms.memory = Some(item.read(values::limit)?),
            "max_memory" => terms.max_memory = Some(item.read(values::limit)?),
            "max_reserve" => terms.max_reserve = Some(item.read(values::reserve)?),
            key if TOP_KEYS.contains(&key) => {
                return Err(item.mistake("it holds for everybody, and belongs above the first [table]"));
            }
            _ if item.value.is_table() => {
                return Err(
                    item.mistake("unknown table. Put a name with a dot in quotes, as [users.\"a.b\"]")
                );
            }
            _ => return Err(item.mistake(&format!("unknown key. There are {}", TERM_KEYS.join(", ")))),
        }
    }
    Ok(terms)
}

fn history(raw: &OsStr) -> Parsed<History> {
    match values::switch(raw) {
        Ok(false) => Ok(History::Off),
        _ if Path::new(raw).is_absolute() => Ok(History::File(raw.into())),
        _ => Err("the absolute path of a file, or \"off\"".into()),
    }
}

/// Letter case does not matter in keys, so two may be the same that differ to the parser.
fn once_each(items: Vec<Item>) -> Result<Vec<Item>, Mistake> {
    let mut seen = BTreeSet::new();
    let again =
        items.iter().find(|item| !item.value.is_table() && !seen.insert(item.key.to_ascii_lowercase()));
    again.map(|item| item.mistake("it is given twice")).map_or(Ok(items), Err)
}

/// In the order of the file.
fn items<'a>(prefix: &str, table: &'a DeTable<'a>) -> Vec<Item<'a>> {
    let all = table.iter().map(|(key, value)| {
        let (at, key) = (key.span().start, &**key.get_ref());
        Item { path: format!("{prefix}{}", shortened(key)), key, value: value.get_ref(), at }
    });
    let mut all: Vec<_> = all.collect();
    all.sort_unstable_by_key(|item| item.at);
    all
}

impl<'a> Item<'a> {
    fn items(&self) -> Option<Vec<Item<'a>>> {
        self.value.as_table().map(|table| items(&format!("{}.", self.path), table))
    }

    fn mistake(&self, why: &str) -> Mistake {
        Mistake(self.at, format!("{}: {why}", self.path))
    }

    /// Reads the value as that of a variable would be, so `50`, `"50"` and `"50%"` are the same.
    fn read<T>(&self, parse: impl Fn(&OsStr) -> Parsed<T>) -> Result<T, Mistake> {
        let text = match self.value {
            DeValue::String(text) => text.trim().into(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(switch) => switch.to_string(),
            other => format!("({})", other.type_str()),
        };
        if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(self.mistake("the value is not plain text. Save the file as UTF-8"));
        }
        parse(text.as_ref()).map_err(|valid| {
            Mistake(self.at, format!("{} = {:?}: give {valid}", self.path, shortened(&text)))
        })
    }
}

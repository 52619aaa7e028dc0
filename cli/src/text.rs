//! Text from elsewhere, made safe to show.

use std::fs::File;
use std::io::Read;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The most of a command line that is read, in bytes.
const COMMAND_LINE: u64 = 4096;
/// What stands for a name that cannot be read.
pub const UNKNOWN: &str = "?";

/// One line that cannot steer a terminal: control characters and invalid UTF-8 become escapes, such as `\x1b`.
pub fn safe(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                _ if c.is_ascii_control() => text.extend((c as u8).escape_ascii().map(char::from)),
                _ if c.is_control() || moves_text(c) => text.extend(c.escape_unicode()),
                _ => text.push(c),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Line separators, and the marks that change the direction of writing.
fn moves_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts `text` to at most `columns` of a terminal, and marks the cut.
pub fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain((columns > 0).then_some('…')).collect()
}

/// A process's arguments, with spaces between them; `?` if they cannot be read. Already [`safe`].
pub fn command_line(pid: u32) -> String {
    let mut bytes = read(pid, "cmdline");
    // A program that renames itself pads its arguments with zeros.
    bytes.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
    match bytes.trim_ascii_end() {
        [] => program_name(pid),
        line => safe(line),
    }
}

/// The kernel's short name for a process; `?` if it cannot be read. Already [`safe`].
pub fn program_name(pid: u32) -> String {
    safe(read(pid, "comm").strip_suffix(b"\n").unwrap_or(UNKNOWN.as_bytes()))
}

/// A process's real user, by our numbers. In a container it may have another number for itself.
pub fn real_user(pid: u32) -> Option<u32> {
    status(pid, "Uid:")?.parse().ok()
}

/// By a signal, or by a debugger.
pub fn is_stopped(pid: u32) -> bool {
    status(pid, "State:").is_some_and(|state| state.eq_ignore_ascii_case("T"))
}

/// The first word after `field` in `/proc/PID/status`.
pub fn status(pid: u32, field: &str) -> Option<String> {
    let status = read(pid, "status");
    let line = status.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(field.as_bytes()))?;
    String::from_utf8_lossy(line).split_whitespace().next().map(str::to_owned)
}

/// The start of `/proc/PID/NAME`. Empty if the process has ended or is hidden.
pub fn read(pid: u32, name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let file = File::open(format!("/proc/{pid}/{name}"));
    file.and_then(|file| file.take(COMMAND_LINE).read_to_end(&mut bytes)).map(|_| bytes).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_steer_a_terminal_is_escaped() {
        for (raw, shown) in [
            (&b"a \"b\" 'c' \\d"[..], r#"a "b" 'c' \d"#),
            ("größe 日本".as_bytes(), "größe 日本"),
            (b"\x1b[2J\n\t\x7f", r"\x1b[2J\n\t\x7f"),
            (b"a\xff\xc3", r"a\xff\xc3"),
            ("\u{9b}\u{202e}".as_bytes(), r"\u{9b}\u{202e}"),
        ] {
            assert_eq!(safe(raw), shown);
        }
    }

    #[test]
    fn text_is_cut_by_columns() {
        for (text, columns, shown) in
            [("abc", 3, "abc"), ("abcd", 3, "ab…"), ("日本語", 4, "日…"), ("ab", 1, "…"), ("ab", 0, "")]
        {
            assert_eq!(fit(text, columns), shown);
        }
    }

    #[test]
    fn a_process_that_is_not_there_has_a_question_mark() {
        assert_eq!(command_line(0), "?");
    }
}

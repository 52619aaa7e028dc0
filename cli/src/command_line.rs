//! Shortens a command line so that it still says what runs.

use unicode_width::UnicodeWidthStr;

use crate::text;

/// The endings by which the script among an interpreter's arguments is known.
const SCRIPTS: [&str; 8] = [".py", ".ipynb", ".sh", ".jl", ".R", ".js", ".lua", ".jar"];

/// `command` in at most `columns`. It loses the program's folder first, then the folders up to the script's, then the
/// options before the script, and only then the program. The rest is cut at its end.
pub fn fit(command: &str, columns: usize) -> String {
    if command.width() <= columns {
        return command.into();
    }
    let mut words: Vec<_> = command.split(' ').collect();
    words[0] = file_name(words[0]);
    let Some(script) = script(&words).filter(|_| words.join(" ").width() > columns) else {
        return text::fit(&words.join(" "), columns);
    };
    words[..=script]
        .iter_mut()
        .filter(|word| !word.starts_with('-'))
        .for_each(|word| *word = file_name(word));
    // If more follows, one column goes to the mark of the cut.
    let needed = words[script].width() + usize::from(script + 1 < words.len());
    let starts = [words[..script].join(" ") + " ", format!("{} … ", words[0])];
    let start = starts.into_iter().find(|start| start.width() + needed <= columns).unwrap_or_default();
    text::fit(&(start + &words[script..].join(" ")), columns)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|name| !name.is_empty()).unwrap_or(path)
}

/// Which word is the script: the first with a script's ending, or else what Python is given to run.
fn script(words: &[&str]) -> Option<usize> {
    let arguments = || words.iter().enumerate().skip(1).filter(|(_, word)| !word.starts_with('-'));
    let by_ending = arguments().find(|(_, word)| SCRIPTS.iter().any(|ending| word.ends_with(ending)));
    by_ending
        .or_else(|| arguments().next().filter(|_| words[0].starts_with("python")))
        .map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PYTHON: &str = "/home/x/miniconda3/envs/vision/bin/python3.11";

    #[test]
    fn the_script_is_the_last_to_go() {
        let (train, module) = ("-u /long/path/train.py --data /a/b", "-m vllm.serve --port 1");
        let launcher = "/envs/bin/torchrun --nproc-per-node 4 src/train.py";
        for (arguments, columns, wanted) in [
            (train, 80, &*format!("{PYTHON} {train}")),
            (train, 50, "python3.11 -u /long/path/train.py --data /a/b"),
            (train, 40, "python3.11 -u train.py --data /a/b"),
            (train, 23, "python3.11 -u train.py…"),
            (train, 22, "python3.11 … train.py…"),
            (train, 12, "train.py --…"),
            (train, 4, "tra…"),
            (train, 0, ""),
            (launcher, 30, "python3.11 … train.py"),
            ("/envs/bin/vllm serve org/model", 31, "python3.11 vllm serve org/model"),
            (module, 16, "vllm.serve --po…"),
        ] {
            assert_eq!(fit(&format!("{PYTHON} {arguments}"), columns), wanted, "{arguments} in {columns}");
        }
    }

    #[test]
    fn a_program_with_no_script_keeps_its_name() {
        assert_eq!(fit("/opt/blender/4.2/blender -b /scenes/a.blend", 20), "blender -b /scenes/…");
        assert_eq!(fit("/// 日本語", 7), "/// 日…");
    }
}

//! Which job a process belongs to, and what that is called if nobody names it.

use std::ffi::OsString;

/// The keys that begin so are never used again for another job.
const RUN: &str = "run:";
const SLURM: &str = "slurm:";
const POD: &str = "pod:";

/// These take their script as the first argument that is no option.
const INTERPRETERS: [&str; 11] =
    ["python", "pypy", "sh", "bash", "dash", "zsh", "node", "perl", "ruby", "julia", "Rscript"];
/// These have it somewhere among their arguments.
const LAUNCHERS: [&str; 14] = [
    "torchrun",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate",
    "deepspeed",
    "mpirun",
    "mpiexec",
    "srun",
    "uv",
    "conda",
    "env",
    "nice",
    "nohup",
    "timeout",
];
const SCRIPTS: [&str; 4] = [".py", ".sh", ".jl", ".R"];

fn text(lookup: &impl Fn(&str) -> Option<OsString>, name: &str) -> Option<String> {
    Some(lookup(name)?.to_string_lossy().trim_ascii().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn enclosing(lookup: impl Fn(&str) -> Option<OsString>) -> Option<String> {
    let pod = || {
        text(&lookup, "KUBERNETES_SERVICE_HOST")?;
        // The containers of a pod share this file. Pods in different namespaces may have the same name.
        let hosts =
            rustix::fs::stat(c"/etc/hosts").map(|found| (found.st_dev, found.st_ino)).unwrap_or_default();
        Some(format!("{POD}{}:{}:{}", text(&lookup, "HOSTNAME").unwrap_or_default(), hosts.0, hosts.1))
    };
    text(&lookup, "SLURM_JOB_ID").map(|id| format!("{SLURM}{id}")).or_else(pod)
}

pub(super) fn key(lookup: impl Fn(&str) -> Option<OsString>) -> Option<String> {
    match (text(&lookup, "XSCHED_JOB"), enclosing(&lookup)) {
        // `sbatch` passes on the environment of the job in which it was called.
        (Some(key), Some(slurm))
            if slurm.starts_with(SLURM) && key.starts_with(RUN) && !key.ends_with(&slurm) =>
        {
            Some(slurm)
        }
        (key, enclosing) => key.or(enclosing),
    }
}

/// A key for a job that `xsched run` starts within the `enclosing` one.
pub fn fresh_key(unique: u64, enclosing: Option<&str>) -> String {
    format!("{RUN}{unique:x}{}", enclosing.map(|key| format!(":{key}")).unwrap_or_default())
}

/// Whether a process with this key is of the same job as earlier ones, even if none of those is left.
pub fn is_unique(key: &str) -> bool {
    // The chart gives a pod's UUID.
    let is_uuid = key.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    is_uuid || [RUN, SLURM, POD].iter().any(|start| key.starts_with(start))
}

/// The name of the program or script in a command line. It is never another argument, which could be a secret.
pub fn name_of(words: impl IntoIterator<Item = OsString>) -> String {
    let mut words = words.into_iter().map(|word| word.to_string_lossy().into_owned());
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    // A program that has renamed itself may have a whole command line there.
    let mut name = file_name(words.next().unwrap_or_default().split(" -").next().unwrap_or_default());
    if INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                // What follows is code, or goes to code that is read from standard input.
                Some("" | "s") if word == "-" || name.ends_with("sh") => return name,
                Some(options) if is_code(options, &name) => return name,
                // These take a value.
                Some("W" | "X") => _ = words.next(),
                Some(options) if name.ends_with("sh") && options.ends_with(['o', 'O']) => _ = words.next(),
                Some(_) => {}
                None => {
                    name = file_name(&word);
                    break;
                }
            }
        }
    }
    let is_script =
        |word: &String| !word.contains(['=', ' ']) && SCRIPTS.iter().any(|end| word.ends_with(end));
    LAUNCHERS
        .contains(&&*name)
        .then(|| words.find(is_script))
        .flatten()
        .map_or(name, |script| file_name(&script))
}

/// Whether the word after these options of an interpreter is code.
fn is_code(options: &str, interpreter: &str) -> bool {
    match options.strip_prefix('-') {
        Some(long) => matches!(long, "eval" | "print"),
        None if interpreter.starts_with("py") || interpreter.ends_with("sh") => options.contains('c'),
        None => options.contains(['e', 'E', 'p']),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_named_after_its_program_or_script_and_no_other_argument() {
        for (line, name) in [
            ("./render --token abc scene.py", "render"),
            ("/opt/conda/envs/a/bin/python3.11 -u -W ignore /src/train.py --key abc", "train.py"),
            ("python -O train.py", "train.py"),
            ("python -m vllm.entrypoints.api_server", "vllm.entrypoints.api_server"),
            ("python3 /usr/bin/vllm serve", "vllm"),
            ("python -uc secret", "python"),
            ("python - secret", "python"),
            ("python", "python"),
            ("bash -eo pipefail -c secret", "bash"),
            ("bash -e -o pipefail sweep.sh", "sweep.sh"),
            ("sh -ec secret", "sh"),
            ("perl -le secret", "perl"),
            ("torchrun --nproc-per-node 2 train.py", "train.py"),
            ("python /bin/torchrun --standalone a/train.py", "train.py"),
            ("python -m torch.distributed.run train.py", "train.py"),
            ("env KEY=abc.py ./app", "env"),
        ] {
            assert_eq!(name_of(line.split(' ').map(Into::into)), name, "{line}");
        }
        assert_eq!(name_of(["/bin/serve --key a/b".into()]), "serve");
    }

    #[test]
    fn a_key_that_was_inherited_from_outside_a_slurm_job_does_not_count() {
        let inside = fresh_key(0xab, Some("slurm:7"));
        for (job, slurm, wanted) in [
            ("", "", None),
            (" mine ", "", Some("mine")),
            ("", "7", Some("slurm:7")),
            ("mine", "7", Some("mine")),
            ("run:ab", "7", Some("slurm:7")),
            (&inside, "7", Some(&inside)),
            (&inside, "8", Some("slurm:8")),
        ] {
            let variables = [("XSCHED_JOB", job), ("SLURM_JOB_ID", slurm)];
            let found = key(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()));
            assert_eq!(found.as_deref(), wanted, "{job:?} in {slurm:?}");
        }
    }
}

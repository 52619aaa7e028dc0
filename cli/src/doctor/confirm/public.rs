//! The only text that can go into the file. Nothing is scrubbed: each way to make one says what it lets in.

use std::fmt;

use serde::Serialize;

use crate::doctor::advice::{self, Circumstances};
use crate::doctor::measure::Measurement;
use crate::doctor::protocol::{self, DeviceInfo};

/// What the library may be quoted as saying. A message gives those of these that it has, and never its own bytes.
const PHRASES: &[&str] = &[
    "cannot preempt running kernels",
    "cannot use time slices safely",
    "copies keep the stock time slice",
    "falling to level 1",
    "a Level Zero queue gets no gates",
    "ignoring XSCHED_SWAP",
    "the memory of this process stays",
    "this process waits for its memory",
    "this process waits for room",
    "out of memory",
    "unscheduled",
    "reading the GPU's UUID",
    "reading a MIG instance's UUID",
    "reading the time slice",
    "setting the time slice",
    "stopping or starting channels",
    "reading the preemption mode",
    "counting context switches",
    "the driver does not offer it",
    "the driver has no gates",
    "the driver has moved this program's work to channels that it does not show",
    "the i915 driver cancels work",
    "needs release 535 of the driver",
    "needs NVIDIA's driver 555 or later",
    "its driver cannot map and share memory",
    "cannot start a thread",
    "has no effect on this GPU",
    "had no effect",
];
const LONGEST_MODEL: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Public(String);

impl From<&'static str> for Public {
    fn from(literal: &'static str) -> Self {
        Self(literal.into())
    }
}

impl Public {
    /// The name of a product, up to the first word that is not of the kind that those have. Mesa, for one, goes on
    /// with the kernel's release in brackets, which may name the host.
    pub fn model(name: &str) -> Self {
        let is_plain = |word: &&str| {
            let is_figure = word.starts_with(|c: char| c.is_ascii_digit()) && word.matches('.').count() == 1;
            let is_serial = word.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() >= 8);
            let is_allowed =
                |c: char| c.is_ascii_alphanumeric() || "()[]-_+,".contains(c) || (c == '.' && is_figure);
            !word.starts_with('(') && !is_serial && word.chars().all(is_allowed)
        };
        let mut model = name.split_whitespace().take_while(is_plain).collect::<Vec<_>>().join(" ");
        model.truncate(LONGEST_MODEL);
        if model.is_empty() { "unnamed".into() } else { Self(model) }
    }

    /// The first number with dots that starts a word: of `6.8.0-45-myhost`, only `6.8.0`.
    pub fn release(text: &str) -> Option<Self> {
        let number = |word: &str| {
            let number = word.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_matches('.');
            number.contains('.').then(|| Self(number.into()))
        };
        text.split_whitespace().find_map(number)
    }

    /// The gist of `error`, and our remedy if we know one.
    pub fn of_error(error: &anyhow::Error, device: Option<&DeviceInfo>) -> Vec<Self> {
        let gist = protocol::gist(error).join(": ");
        let gist = if gist.is_empty() {
            "an error, whose text was shown on the terminal".into()
        } else {
            Self(gist)
        };
        [gist].into_iter().chain(advice::on_error(&format!("{error:#}"), device).map(Self::from)).collect()
    }

    /// The [`PHRASES`] in one of the library's messages, and a status that it gives.
    pub fn of_message(message: &str) -> Self {
        let phrases: Vec<_> = PHRASES.iter().copied().filter(|phrase| message.contains(phrase)).collect();
        let status = message.split_once(" returned ").and_then(|(_, rest)| {
            rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse::<i64>().ok()
        });
        match (phrases.join(": "), status) {
            (said, _) if said.is_empty() => {
                "The library gave a reason, which was shown on the terminal.".into()
            }
            (said, Some(status)) => Self(format!("The library says: {said} returned {status}")),
            (said, None) => Self(format!("The library says: {said}")),
        }
    }

    /// The doctor's own notes on a level.
    pub fn on_level(device: &DeviceInfo, circumstances: Circumstances, measured: &Measurement) -> Vec<Self> {
        advice::on_level(device, circumstances, measured).into_iter().map(Self).collect()
    }
}

impl fmt::Display for Public {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::doctor::protocol::Fault;

    #[test]
    fn a_name_ends_where_the_model_does() {
        for (name, model) in [
            ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"),
            ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB"),
            ("Intel(R) Graphics [0x56a0]", "Intel(R) Graphics [0x56a0]"),
            ("AMD Radeon RX 6800 (navi21, DRM 3.49, 6.1.0-myhost)", "AMD Radeon RX 6800"),
            ("Card ada@myhost", "Card"),
            ("Card myhost.example.org", "Card"),
            ("Card 10.0.0.7", "Card"),
            ("Card GPU-8f6e2a1c-0405 x", "Card"),
            ("Card | x", "Card"),
            ("/home/ada/card", "unnamed"),
        ] {
            assert_eq!(Public::model(name).0, model);
        }
    }

    #[test]
    fn a_release_is_only_its_number() {
        for (text, release) in [
            ("Linux version 6.8.0-45-myhost (ada@myhost) 13.2", Some("6.8.0")),
            ("Linux version 5.14.0.myhost7", Some("5.14.0")),
            ("13.0, driver 580.95.05", Some("13.0")),
            ("built by ada7 in 2026", None),
        ] {
            assert_eq!(Public::release(text), release.map(Public::from));
        }
    }

    #[test]
    fn errors_and_messages_give_only_our_own_words() {
        let (path, crash) = ("/home/ada", Fault::new("the probe crashed".into(), ", after it said: ada"));
        for (error, gist) in [
            (anyhow!("cannot open {path}"), "an error, whose text was shown on the terminal"),
            (anyhow!("cannot open {path}").context("cannot start a probe"), "cannot start a probe"),
            (anyhow!(crash).context(format!("in {path}")), "the probe crashed"),
        ] {
            assert_eq!(Public::of_error(&error, None), [gist.into()]);
        }
        for (message, said) in [
            ("cannot open /home/ada, pid 7", "The library gave a reason, which was shown on the terminal."),
            ("out of memory on X: train.py (j5d0e) holds 1 GiB", "The library says: out of memory"),
            (
                "cannot preempt running kernels: ada returned 86. Using",
                "The library says: cannot preempt running kernels returned 86",
            ),
        ] {
            assert_eq!(Public::of_message(message).0, said);
        }
    }
}

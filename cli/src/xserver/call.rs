//! What a request asks for. Routes, fields and the texts of errors are XSched's.

use std::ops::RangeInclusive;

use sched_core::model::{Level, Policy, QueueRequest};
use serde_json::{Map, Value};

use super::refusal::Refusal;
use super::wire::{hex_handle, hint};
use crate::http::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Queues,
    Queue(u64),
    Policy,
    SetPolicy(Policy),
    Config(u64, QueueRequest),
    Priority {
        handle: u64,
        priority: i32,
    },
    /// It has at least one of the two targets.
    Utilization {
        handle: Option<u64>,
        pid: Option<u32>,
        share: u8,
    },
    Timeslice {
        micros: u64,
    },
    Window {
        pid: u32,
        display: u64,
    },
}

impl Call {
    pub fn parse(method: &str, path: &str, query: &str, body: &[u8]) -> Result<Self, Refusal> {
        let handle = |text| hex_handle(text).ok_or_else(|| Refusal::bad("invalid handle"));
        let parameters = Parameters([query.as_bytes(), body]);
        let route: Vec<_> = path.split('/').collect();
        match (method, &route[..]) {
            ("GET" | "HEAD", ["", "xqueues"]) => Ok(Self::Queues),
            ("GET" | "HEAD", ["", "xqueue", text]) => Ok(Self::Queue(handle(text)?)),
            ("GET" | "HEAD", ["", "policy"]) => Ok(Self::Policy),
            ("POST", ["", "policy"]) => parameters.policy().map(Self::SetPolicy),
            ("POST", ["", "config", text]) => Ok(Self::Config(handle(text)?, parameters.config()?)),
            ("POST", ["", "hint"]) => Fields::parse(body)?.hint(),
            ("GET" | "HEAD" | "POST", _) => {
                let routes =
                    "GET /xqueues, /xqueue/HANDLE and /policy; POST /config/HANDLE, /policy and /hint";
                Err(Refusal(Status::NOT_FOUND, format!("no such route. There are {routes}")))
            }
            _ => Err(Refusal(Status::METHOD_NOT_ALLOWED, "the methods are GET and POST".into())),
        }
    }
}

/// The query, and then the body as a form.
struct Parameters<'a>([&'a [u8]; 2]);

impl Parameters<'_> {
    fn number(&self, name: &str, range: RangeInclusive<u64>, what: &str) -> Result<Option<u64>, Refusal> {
        let given = self.0.into_iter().flat_map(form_urlencoded::parse).find(|(key, _)| key == name);
        let valid = |text: &str| text.trim().parse().ok().filter(|number| range.contains(number));
        given.map(|(_, text)| valid(&text).ok_or_else(|| Refusal::bad(format!("invalid {what}")))).transpose()
    }

    fn policy(&self) -> Result<Policy, Refusal> {
        let number = self.number("policy", 1..=u8::MAX.into(), "policy")?;
        let number = number.ok_or_else(|| Refusal::bad("missing policy"))?;
        Policy::from_number(number as u8).ok_or_else(|| Refusal::bad("invalid policy"))
    }

    fn config(&self) -> Result<QueueRequest, Refusal> {
        let count = |name, what| {
            let given = self.number(name, 1..=i64::MAX as u64, what)?;
            Ok::<_, Refusal>(given.map(|count| count.try_into().unwrap_or(u32::MAX)))
        };
        Ok(QueueRequest {
            level: self.number("level", 1..=3, "level")?.and_then(|level| Level::from_number(level as _)),
            threshold: count("threshold", "command threshold")?,
            batch_size: count("batch_size", "command batch size")?,
            ..QueueRequest::default()
        })
    }
}

/// The body of a hint.
struct Fields(Map<String, Value>);

impl Fields {
    fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        serde_json::from_slice(body).map(Self).map_err(|why| Refusal::bad(format!("invalid JSON: {why}")))
    }

    fn hint(&self) -> Result<Call, Refusal> {
        let handle = || self.optional("handle", 0..=u64::MAX).map(|handle| handle.filter(|it| *it != 0));
        let pids = 0..=i32::MAX as u32;
        match self.required("hint_type", 0..=u8::MAX)? {
            hint::PRIORITY => Ok(Call::Priority {
                handle: handle()?.ok_or_else(|| Refusal::bad("invalid handle"))?,
                priority: self.required("priority", -255..=255)?,
            }),
            hint::UTILIZATION => match (handle()?, self.optional("pid", pids)?.filter(|pid| *pid != 0)) {
                (None, None) => Err(Refusal::bad("handle or pid is required")),
                (handle, pid) => {
                    Ok(Call::Utilization { handle, pid, share: self.required("utilization", 0..=100)? })
                }
            },
            hint::TIMESLICE => Ok(Call::Timeslice { micros: self.required("timeslice", 1..=u64::MAX)? }),
            hint::WINDOW => Ok(Call::Window {
                pid: self.required("pid", pids)?,
                display: self.required("display", 0..=u64::MAX)?,
            }),
            _ => Err(Refusal::bad("invalid hint type")),
        }
    }

    fn optional<T: TryFrom<i128> + Ord>(
        &self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Refusal> {
        let valid = |value| T::try_from(integer(value)?).ok().filter(|number| range.contains(number));
        self.0.get(key).map(|value| valid(value).ok_or_else(|| complaint("invalid", key))).transpose()
    }

    fn required<T: TryFrom<i128> + Ord>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, Refusal> {
        self.optional(key, range)?.ok_or_else(|| complaint("missing", key))
    }
}

fn complaint(fault: &str, key: &str) -> Refusal {
    Refusal::bad(format!("{fault} {}", key.replace('_', " ")))
}

/// `5000.0` and `5e3` count too, up to where a float may have lost a digit.
fn integer(value: &Value) -> Option<i128> {
    let is_exact = |float: &f64| float.fract() == 0.0 && float.abs() < 2_f64.powi(53);
    value.as_number()?.as_i128().or_else(|| value.as_f64().filter(is_exact).map(|float| float as i128))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(target: &str, body: &str) -> Result<Call, Refusal> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Call::parse("POST", path, query, body.as_bytes())
    }

    #[test]
    fn what_xsched_takes_is_understood() {
        let config = QueueRequest {
            level: Some(Level::Gate),
            threshold: Some(u32::MAX),
            batch_size: Some(1),
            ..Default::default()
        };
        for (target, body, call) in [
            ("/policy?policy=11", "", Call::SetPolicy(Policy::named("MLFQ").unwrap())),
            ("/policy", "policy=%35\r\n", Call::SetPolicy(Policy::named("PUP").unwrap())),
            ("/config/FFFFffffFFFFffff", "", Call::Config(u64::MAX, QueueRequest::default())),
            ("/config/0x10?batch_size=1&level=2&threshold=9999999999&x", "", Call::Config(16, config)),
            (
                "/hint",
                r#"{"hint_type": 1, "handle": 18446744073709551613, "priority": -255}"#,
                Call::Priority { handle: u64::MAX - 2, priority: -255 },
            ),
            (
                "/hint",
                r#"{"hint_type": 2, "handle": 0, "pid": 7, "utilization": 0}"#,
                Call::Utilization { handle: None, pid: Some(7), share: 0 },
            ),
            ("/hint", "\u{feff}{\"hint_type\": 3, \"timeslice\": 5e3}\r\n", Call::Timeslice { micros: 5000 }),
            (
                "/hint",
                r#"{"hint_type": 7, "pid": 0, "display": 18446744073709551615}"#,
                Call::Window { pid: 0, display: u64::MAX },
            ),
        ] {
            assert_eq!(post(target, body), Ok(call), "{target} {body}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        for (target, why) in [
            ("/policy", "missing policy"),
            ("/policy?policy=0", "invalid policy"),
            ("/policy?policy=12", "invalid policy"),
            ("/policy?policy=257", "invalid policy"),
            ("/policy?policy=HPF", "invalid policy"),
            ("/config/0", "invalid handle"),
            ("/config/12z", "invalid handle"),
            ("/config/10000000000000000", "invalid handle"),
            ("/config/1?level=0", "invalid level"),
            ("/config/1?level=4", "invalid level"),
            ("/config/1?threshold=-1", "invalid command threshold"),
            ("/config/1?batch_size=2x", "invalid command batch size"),
        ] {
            assert_eq!(post(target, ""), Err(Refusal::bad(why)), "{target}");
        }
        for (fields, why) in [
            ("", "missing hint type"),
            (r#""hint_type": 4"#, "invalid hint type"),
            (r#""hint_type": 257"#, "invalid hint type"),
            (r#""hint_type": "1""#, "invalid hint type"),
            (r#""hint_type": 1, "priority": 1"#, "invalid handle"),
            (r#""hint_type": 1, "handle": -1, "priority": 1"#, "invalid handle"),
            (r#""hint_type": 1, "handle": 1.2e18, "priority": 1"#, "invalid handle"),
            (r#""hint_type": 1, "handle": 1"#, "missing priority"),
            (r#""hint_type": 1, "handle": 1, "priority": -256"#, "invalid priority"),
            (r#""hint_type": 1, "handle": 1, "priority": 1.5"#, "invalid priority"),
            (r#""hint_type": 2, "pid": 0, "utilization": 1"#, "handle or pid is required"),
            (r#""hint_type": 2, "pid": 1"#, "missing utilization"),
            (r#""hint_type": 2, "pid": 1, "utilization": 101"#, "invalid utilization"),
            (r#""hint_type": 2, "pid": 4294967297, "utilization": 1"#, "invalid pid"),
            (r#""hint_type": 3"#, "missing timeslice"),
            (r#""hint_type": 3, "timeslice": 0"#, "invalid timeslice"),
            (r#""hint_type": 7, "display": 0"#, "missing pid"),
            (r#""hint_type": 7, "pid": 1"#, "missing display"),
        ] {
            assert_eq!(post("/hint", &format!("{{{fields}}}")), Err(Refusal::bad(why)), "{fields}");
        }
        for body in ["", "[]", "{", &"[".repeat(8000)] {
            assert!(post("/hint", body).is_err_and(|Refusal(_, why)| why.starts_with("invalid JSON")));
        }
    }
}

//! Reads one line of a history, as `sched_core::history` writes it. Keys and words that it does not know are no error.

use std::borrow::Cow;

use jiff::Timestamp;
use sched_core::history::{LINE_START, VERSION};
use sched_core::model::JobId;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Line<'a> {
    v: u32,
    #[serde(deserialize_with = "hex")]
    pub unit: u64,
    #[serde(deserialize_with = "job_id")]
    pub id: JobId,
    pub uid: u32,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(deserialize_with = "moment")]
    pub job_began: Timestamp,
    #[serde(deserialize_with = "moment")]
    pub began: Timestamp,
    #[serde(deserialize_with = "moment")]
    pub seen: Timestamp,
    pub end: End,
    #[serde(deserialize_with = "hex")]
    pub device: u64,
    pub device_us: u64,
    pub held_us: u64,
    #[serde(default)]
    pub memory_peak: u64,
    #[serde(borrow, default)]
    pub waits: Vec<Wait<'a>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Exited,
    Killed,
    /// The line is a checkpoint.
    #[serde(rename = "not yet")]
    NotYet,
    #[serde(other)]
    Unknown,
}

/// Only a wait for a job has an id, a user and a name.
#[derive(Deserialize)]
pub struct Wait<'a> {
    #[serde(borrow, rename = "for")]
    pub reason: Cow<'a, str>,
    #[serde(default, deserialize_with = "job_id")]
    pub id: JobId,
    #[serde(default)]
    pub uid: u32,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    pub us: u64,
}

pub enum Unread {
    Damaged,
    LaterVersion,
}

pub fn parse(bytes: &[u8]) -> Result<Line<'_>, Unread> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    let text = str::from_utf8(bytes).map_err(|_| Unread::Damaged)?;
    serde_json::from_str(text).ok().filter(|line: &Line| line.v == VERSION).ok_or_else(|| {
        let is_later = serde_json::from_str(text).is_ok_and(|line: Versioned| line.v > VERSION.into());
        if is_later { Unread::LaterVersion } else { Unread::Damaged }
    })
}

/// What follows a torn line, if another writer has appended to it before anyone could end it.
pub fn after_tear(bytes: &[u8]) -> Option<&[u8]> {
    let start = bytes.windows(LINE_START.len()).rposition(|window| window == LINE_START.as_bytes());
    start.filter(|start| *start > 0).map(|start| &bytes[start..])
}

fn hex<'a, D: Deserializer<'a>>(from: D) -> Result<u64, D::Error> {
    u64::from_str_radix(<&str>::deserialize(from)?, 16).map_err(D::Error::custom)
}

fn job_id<'a, D: Deserializer<'a>>(from: D) -> Result<JobId, D::Error> {
    JobId::parse(<&str>::deserialize(from)?).ok_or_else(|| D::Error::custom("no job's id"))
}

fn moment<'a, D: Deserializer<'a>>(from: D) -> Result<Timestamp, D::Error> {
    Timestamp::from_millisecond(i64::deserialize(from)?).map_err(D::Error::custom)
}

//! Highest priority first over all devices: while a unit is busy, no lower one runs on any device.

use super::rule::{Basis, Rule, USUAL, Verdict, Verdicts};
use super::view::{DomainHints, UnitView};
use crate::model::QueueHint;
use crate::model::time::Nanos;

pub(super) const RULE: Rule = Rule {
    names: &["HHPF"],
    about: "Highest priority first, over all devices",
    judge,
    spans_devices: true,
    heeds: |hint| matches!(hint, QueueHint::Priority(_)),
    basis: Basis::Priority,
    ..USUAL
};

fn judge(units: &[UnitView], _: &DomainHints, _: Nanos) -> Verdicts {
    let on_its_device = units
        .chunk_by(|a, b| a.device == b.device)
        .flat_map(|device| Verdicts::by_rank(device, Verdict::Run, |unit| unit.hints.priority).each);
    let verdict = |(unit, verdict): (&UnitView, Verdict)| {
        let is_above =
            |other: &&UnitView| other.device != unit.device && other.hints.priority > unit.hints.priority;
        match units.iter().filter(is_above).map(|other| other.busy).max() {
            Some(true) => Verdict::Hold,
            Some(false) if verdict == Verdict::Run => Verdict::Lead,
            _ => verdict,
        }
    };
    units.iter().zip(on_its_device).map(verdict).collect()
}

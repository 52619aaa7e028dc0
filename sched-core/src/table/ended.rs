//! The records of units that have ended. Each stays beside its slot until someone has put it in its history.

use std::sync::atomic::Ordering::SeqCst;

use super::shared::Table;
use crate::model::Record;

impl Table {
    /// For the owner of the slot. `history` stands for where the record is to go, and is zero for nowhere.
    pub fn write_record(&self, index: usize, record: &Record, history: u64) {
        if let Some((slot, details)) = self.slot(index).zip(self.details(index)) {
            details.record.write(record);
            slot.history.store(history, SeqCst);
        }
    }

    /// For the owner of the slot, whose record has become a part of another.
    pub fn drop_record(&self, index: usize) {
        self.slot(index).inspect(|slot| slot.history.store(0, SeqCst));
    }

    pub(super) fn record(&self, index: usize, has_ended: bool) -> Record {
        let (record, holding) = (self.layout().details[index].record.read(has_ended), self.holding(index));
        let is_its = holding.was_for((record.job.id, record.job_began), record.device);
        Record { memory_peak: if is_its { holding.peak() } else { 0 }, ..record }
    }

    /// The records that are to go to `history`, of units whose slots have been cleared.
    pub fn ended(&self, history: u64) -> Vec<Record> {
        self.records(history, |index| self.layout().slots[index].owner() == 0)
    }

    pub(super) fn records(&self, history: u64, has_ended: impl Fn(usize) -> bool) -> Vec<Record> {
        let read = |index: usize| {
            let is_due = || {
                history != 0 && self.layout().slots[index].history.load(SeqCst) == history && has_ended(index)
            };
            // A newcomer may take the slot meanwhile.
            is_due().then(|| self.record(index, true)).filter(|_| is_due())
        };
        (0..self.slots().len()).filter_map(read).collect()
    }

    /// To be called once the record of this ended unit is in its history.
    pub fn forget(&self, unit: u64) {
        for (slot, details) in self.slots().iter().zip(&self.layout().details) {
            if slot.history.load(SeqCst) != 0 && details.record.unit() == unit {
                slot.history.store(0, SeqCst);
            }
        }
    }
}

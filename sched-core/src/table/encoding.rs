//! An entry as the words of a slot. Any words decode to an entry that is safe to plan with, or to none.

use super::{Account, Entry};
use crate::backend::{DeviceId, Level, Slice};
use crate::clock::{DAY, Nanos};
use crate::plan::{Order, Standing, Status, Usage};
use crate::policy::{Hints, Policy};
use crate::settings::{NEVER_RUNS, TIMESLICES};

pub const WORDS: usize = 23;

/// Sums of totals up to this cannot overflow.
const MOST_TOTAL: Nanos = Nanos::MAX / 4;
const MOST_VIRTUAL_TIME: f64 = 1e30;
const NO_PRIORITY: i16 = i16::MIN;

/// Small fields share a word, so that they change together.
pub fn encode(entry: &Entry) -> [u64; WORDS] {
    let Entry { status, order, account, .. } = entry;
    let paused = account.paused_at_priority.map_or(0, |priority| 1 << 16 | u64::from(priority as u16));
    let Status { hints, usage, .. } = status;
    let flags = [
        status.sliceable,
        status.exposed,
        status.yields,
        usage.throttled,
        order.held,
        order.turn,
        order.is_awaited,
        status.bursts,
    ];
    let flags = flags.iter().rfold(0, |flags, flag| flags << 1 | u8::from(*flag));
    let policy = hints.policy.map_or(0, Policy::number);
    let [lax, critical] = hints.lax_priorities.unwrap_or([NO_PRIORITY; 2]);
    let lax_priorities = u64::from(lax as u16) << 16 | u64::from(critical as u16);
    let quarters = [hints.priority as u16, hints.cpu_priority as u16, hints.k, entry.bell_slot as u16];
    [
        u64::from_le_bytes([
            flags,
            status.level as u8,
            order.standing as u8,
            order.slice as u8,
            policy,
            hints.share,
            hints.cap,
            account.group,
        ]),
        quarters.iter().rfold(0, |word, quarter| word << 16 | u64::from(*quarter)),
        status.device.0,
        status.waits_for,
        status.progress_at,
        status.turn_since,
        lax_priorities << 32 | u64::from(status.switches),
        hints.deadline,
        hints.laxity,
        hints.timeslice,
        hints.joined_at,
        hints.job,
        usage.as_of,
        usage.ran,
        usage.device_time,
        usage.virtual_time.to_bits(),
        usage.heat,
        usage.ready_at,
        entry.wakes_at,
        account.commands,
        account.holds,
        account.held_time,
        paused << 32 | u64::from(account.answered),
    ]
}

/// No moment in the result is after `horizon`.
pub fn decode(words: [u64; WORDS], horizon: Nanos) -> Option<Entry> {
    let [bytes, quarters, device, waits_for, progress_at, turn_since, switches, rest @ ..] = words;
    let [deadline, laxity, timeslice, joined_at, job, rest @ ..] = rest;
    let [as_of, ran, device_time, virtual_time, heat, ready_at, wakes_at, rest @ ..] = rest;
    let [commands, holds, held_time, steering] = rest;
    let [flags, level, standing, slice, policy, share, cap, group] = bytes.to_le_bytes();
    let [sliceable, exposed, yields, throttled, held, turn, is_awaited, bursts] =
        [0, 1, 2, 3, 4, 5, 6, 7].map(|bit| flags >> bit & 1 != 0);
    let [priority, cpu_priority, k, bell_slot] = [0, 16, 32, 48].map(|shift| (quarters >> shift) as u16);

    let hints = Hints {
        priority: Some(i32::from(priority as i16))
            .filter(|priority| (NEVER_RUNS..=255).contains(priority))?,
        cpu_priority: (cpu_priority as i16).into(),
        share: share.min(100),
        cap: cap.clamp(1, 100),
        deadline: deadline.min(DAY),
        laxity: laxity.min(DAY),
        lax_priorities: Some([(switches >> 48) as i16, (switches >> 32) as i16])
            .filter(|[lax, _]| *lax != NO_PRIORITY),
        policy: Policy::from_number(policy),
        timeslice: if timeslice == 0 { 0 } else { timeslice.clamp(*TIMESLICES.start(), *TIMESLICES.end()) },
        k,
        joined_at,
        job,
    };
    let usage = Usage {
        as_of: as_of.min(horizon),
        ran: ran.min(MOST_TOTAL),
        device_time: device_time.min(MOST_TOTAL),
        virtual_time: Some(f64::from_bits(virtual_time))
            .filter(|time| (0.0..MOST_VIRTUAL_TIME).contains(time))?,
        heat: heat.min(MOST_TOTAL),
        ready_at: ready_at.min(horizon),
        throttled,
    };
    let status = Status {
        sliceable,
        waits_for,
        progress_at: progress_at.min(horizon),
        turn_since: turn_since.min(horizon),
        exposed,
        bursts,
        yields,
        switches: switches as u32,
        usage,
        ..Status::idle(0, DeviceId(device), hints, Level::from_number(level.into())?)
    };
    let standing = *Standing::ALL.get(usize::from(standing))?;
    let slice = *[Slice::Stock, Slice::Long, Slice::Short].get(usize::from(slice))?;
    let order = Order { standing, held, slice, turn, is_awaited, stray: false };
    let paused_at_priority = (steering >> 48 & 1 != 0).then_some((steering >> 32) as i16);
    let account = Account {
        group,
        commands,
        holds,
        held_time: held_time.min(MOST_TOTAL),
        paused_at_priority,
        answered: steering as u32,
    };
    Some(Entry { status, order, wakes_at, bell_slot: bell_slot.into(), account })
}

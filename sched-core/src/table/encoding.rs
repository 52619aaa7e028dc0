//! An entry as the words of a slot. Any words decode to an entry that is safe to plan with, or to none.

use crate::model::time::{DAY, GRACE, Nanos};
use crate::model::{
    Account, Authority, Counting, DeviceId, Entry, Gains, Giving, Habit, Hints, Hold, JobId, Latency, Level,
    Level3, NEVER_RUNS, Order, Outsiders, Overlap, Policy, Role, Slack, Slice, Standing, Starvation, Status,
    Switches, TIMESLICES, Usage, Work,
};

pub const WORDS: usize = 35;
pub const DEVICE_WORD: usize = 2;
pub const JOB_WORD: usize = 27;

/// Sums of totals up to this cannot overflow.
const MOST_TOTAL: Nanos = Nanos::MAX / 4;
const MOST_VIRTUAL_TIME: f64 = 1e30;
const NO_PRIORITY: i16 = i16::MIN;
const HOLDS: [Option<Hold>; 5] =
    [None, Some(Hold::Rival), Some(Hold::Cap), Some(Hold::Pause), Some(Hold::Priority)];

/// Small fields share a word, so that they change together.
pub fn encode(entry: &Entry) -> [u64; WORDS] {
    let Entry { status, order, account, .. } = entry;
    let hold = HOLDS.iter().position(|hold| *hold == order.hold).unwrap_or(0);
    let Status { hints, usage, habit, switches, slack, .. } = status;
    let flags = [
        status.sliceable,
        status.running,
        status.yields,
        usage.throttled,
        hints.paused,
        order.turn,
        order.is_awaited,
        status.bursts,
    ];
    let more_flags = [
        habit.is_active,
        habit.is_in_use,
        habit.is_dense,
        habit.wastes_turns,
        habit.is_fresh,
        switches.suspects,
        order.is_lenient,
        status.has_siblings,
    ];
    let [flags, more_flags] =
        [flags, more_flags].map(|flags| flags.iter().rfold(0, |flags, flag| flags << 1 | u8::from(*flag)));
    let policy = hints.policy.map_or(0, Policy::number);
    let [lax, critical] = hints.lax_priorities.unwrap_or([NO_PRIORITY; 2]);
    let lax_priorities = u64::from(lax as u16) << 16 | u64::from(critical as u16);
    let quarters = [hints.priority as u16, hints.cpu_priority as u16, hints.k, entry.agent_slot];
    [
        u64::from_le_bytes([
            flags,
            status.level as u8,
            (hold as u8) << 4 | order.standing as u8,
            Slice::ALL.iter().position(|slice| *slice == order.slice).unwrap_or(0) as u8,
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
        lax_priorities << 32 | u64::from(switches.count),
        hints.deadline,
        hints.laxity,
        hints.timeslice,
        hints.joined_at,
        hints.lineage,
        usage.as_of,
        usage.ran,
        usage.device_time,
        usage.virtual_time[0].to_bits(),
        usage.recent,
        usage.ready_at,
        entry.wakes_at,
        account.commands,
        account.holds,
        account.held_time,
        u64::from(switches.controls) << 48 | u64::from(switches.starts) << 32 | u64::from(account.answered),
        hints.grace_until,
        u64::from_le_bytes([
            (slack.giving as u8) << 4
                | u8::from(order.gates_closely) << 2
                | u8::from(usage.starvation.is_boosted) << 1
                | u8::from(usage.starvation.is_starved),
            more_flags,
            habit.work as u8,
            habit.duty as u8,
            switches.outsiders as u8,
            order.role as u8,
            order.counting as u8,
            account.level_3.map_or(0, |state| state as u8 + 1) << 5
                | u8::from(account.is_dormant) << 4
                | (hints.authority as u8) << 2
                | u8::from(hints.has_own_share) << 1
                | u8::from(hints.has_mates),
        ]),
        usage.starvation.repaid_at,
        switches.counted_to,
        hints.job.0,
        u64::from(slack.period) << 48
            | u64::from(slack.overlap.0) << 40
            | u64::from(order.overlap.0) << 32
            | u64::from(hints.user),
        usage.virtual_time[1].to_bits(),
        usage.virtual_time[2].to_bits(),
        usage.cap_repaid_at,
        u64::from(usage.gains.alone) << 32 | u64::from(hints.latency.to_bits()),
        slack.probes_until,
        usage.gains.given,
    ]
}

/// No moment in the result is after `horizon`, but for the end of a grace, of a count and of a debt.
#[inline(always)]
pub fn decode(words: [u64; WORDS], horizon: Nanos) -> Option<Entry> {
    let [bytes, quarters, device, waits_for, progress_at, turn_since, switches, rest @ ..] = words;
    let [deadline, laxity, timeslice, joined_at, lineage, rest @ ..] = rest;
    let [as_of, ran, device_time, of_user, recent, ready_at, wakes_at, rest @ ..] = rest;
    let [commands, holds, held_time, answered, grace_until, more_bytes, repaid_at, counted_to, rest @ ..] =
        rest;
    let [job, user, of_job, of_unit, cap_repaid_at, latency, probes_until, given] = rest;
    let [starving, more_flags, work, duty, outsiders, role, counting, last_flags] = more_bytes.to_le_bytes();
    let [is_active, is_in_use, is_dense, wastes_turns, is_fresh, suspects, is_lenient, has_siblings] =
        [0, 1, 2, 3, 4, 5, 6, 7].map(|bit| more_flags >> bit & 1 != 0);
    let [flags, level, standing, slice, policy, share, cap, group] = bytes.to_le_bytes();
    let [sliceable, running, yields, throttled, paused, turn, is_awaited, bursts] =
        [0, 1, 2, 3, 4, 5, 6, 7].map(|bit| flags >> bit & 1 != 0);
    let [priority, cpu_priority, k, agent_slot] = [0, 16, 32, 48].map(|shift| (quarters >> shift) as u16);

    let hints = Hints {
        priority: Some(i32::from(priority as i16))
            .filter(|priority| (NEVER_RUNS..=255).contains(priority))?,
        cpu_priority: (cpu_priority as i16).into(),
        share: share.min(100),
        cap: cap.clamp(1, 100),
        deadline: deadline.min(DAY),
        latency: Latency::from_bits(latency as u32),
        laxity: laxity.min(DAY),
        lax_priorities: Some([(switches >> 48) as i16, (switches >> 32) as i16])
            .filter(|[lax, _]| *lax != NO_PRIORITY),
        policy: Policy::from_number(policy),
        timeslice: if timeslice == 0 { 0 } else { timeslice.clamp(*TIMESLICES.start(), *TIMESLICES.end()) },
        k,
        authority: Authority::ALL[usize::from(last_flags >> 2 & 3)],
        joined_at,
        lineage,
        job: JobId(job),
        user: user as u32,
        has_mates: last_flags & 1 != 0,
        has_own_share: last_flags & 2 != 0,
        grace_until: grace_until.min(horizon + GRACE),
        paused,
    };
    let [is_starved, is_boosted, gates_closely] = [0, 1, 2].map(|bit| starving >> bit & 1 != 0);
    let starvation = Starvation { is_starved, is_boosted, repaid_at: repaid_at.min(horizon) };
    let usage = Usage {
        as_of: as_of.min(horizon),
        ran: ran.min(MOST_TOTAL),
        device_time: device_time.min(MOST_TOTAL),
        virtual_time: Some([of_user, of_job, of_unit].map(f64::from_bits))
            .filter(|times| times.iter().all(|time| (0.0..MOST_VIRTUAL_TIME).contains(time)))?,
        cap_repaid_at: cap_repaid_at.min(horizon + DAY),
        recent: recent.min(MOST_TOTAL),
        ready_at: ready_at.min(horizon),
        throttled,
        starvation,
        gains: Gains { given: given.min(MOST_TOTAL), alone: (latency >> 32) as u32 },
    };
    let [overlap, offered] = [32, 40].map(|shift| Overlap((user >> shift) as u8).min(Overlap::FULL));
    let work = *Work::ALL.get(usize::from(work))?;
    let status = Status {
        habit: Habit {
            work,
            duty: duty.min(100).into(),
            is_active,
            is_in_use,
            is_dense,
            wastes_turns,
            is_fresh,
        },
        slack: Slack {
            giving: *Giving::ALL.get(usize::from(starving >> 4))?,
            overlap: offered,
            period: (user >> 48) as u16,
            probes_until: probes_until.min(horizon),
        },
        has_siblings,
        sliceable,
        waits_for,
        progress_at: progress_at.min(horizon),
        turn_since: turn_since.min(horizon),
        running,
        bursts,
        yields,
        switches: Switches {
            count: switches as u32,
            controls: (answered >> 48) as u16,
            starts: (answered >> 32) as u16,
            counted_to,
            outsiders: *[Outsiders::Unseen, Outsiders::Light, Outsiders::Heavy]
                .get(usize::from(outsiders))?,
            suspects,
        },
        usage,
        ..Status::idle(0, DeviceId(device), hints, Level::from_number(level.into())?)
    };
    let (hold, standing) =
        (*HOLDS.get(usize::from(standing >> 4))?, *Standing::ALL.get(usize::from(standing & 15))?);
    let (slice, role) = (*Slice::ALL.get(usize::from(slice))?, *Role::ALL.get(usize::from(role))?);
    let counting = *Counting::ALL.get(usize::from(counting))?;
    let order =
        Order { standing, role, hold, is_lenient, gates_closely, slice, overlap, counting, turn, is_awaited };
    let account = Account {
        is_dormant: last_flags & 16 != 0,
        group,
        level_3: (last_flags >> 5)
            .checked_sub(1)
            .and_then(|index| Level3::ALL.get(usize::from(index)).copied()),
        commands,
        holds,
        held_time: held_time.min(MOST_TOTAL),
        answered: answered as u32,
    };
    Some(Entry { status, order, wakes_at, agent_slot, account })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every field has a value of its own. If this test has to change, so does the table's version.
    #[test]
    fn each_field_has_its_place_in_the_words() {
        let hints = Hints {
            priority: -2,
            cpu_priority: 3,
            share: 4,
            cap: 5,
            deadline: 6,
            latency: Latency::Times(0x160),
            laxity: 7,
            lax_priorities: Some([8, 9]),
            policy: Policy::named("fair"),
            timeslice: 0x100_0000,
            k: 0xb,
            joined_at: 0xc,
            authority: Authority::Rules,
            lineage: 0xd,
            job: JobId(0x50),
            user: 0x51,
            has_mates: true,
            has_own_share: false,
            grace_until: 0xe,
            paused: false,
        };
        let usage = Usage {
            as_of: 0x10,
            ran: 0x11,
            device_time: 0x12,
            virtual_time: [2.0, 8.0, 32.0],
            cap_repaid_at: 0x16,
            recent: 0x13,
            ready_at: 0x14,
            throttled: false,
            starvation: Starvation { is_starved: true, is_boosted: false, repaid_at: 0x15 },
            gains: Gains { given: 0x61, alone: 0x62 },
        };
        let status = Status {
            has_siblings: true,
            waits_for: 0x21,
            progress_at: 0x22,
            turn_since: 0x23,
            switches: Switches {
                count: 0x24,
                controls: 0x27,
                starts: 0x28,
                counted_to: 0x25,
                outsiders: Outsiders::Heavy,
                suspects: false,
            },
            habit: Habit { duty: 0x26, ..Habit::default() },
            slack: Slack {
                giving: Giving::Overlaps,
                overlap: Overlap(0x17),
                period: 0x63,
                probes_until: 0x64,
            },
            usage,
            ..Status::idle(0, DeviceId(0x20), hints, Level::Interrupt)
        };
        let order = Order {
            standing: Standing::Leading,
            hold: Some(Hold::Cap),
            slice: Slice::Short,
            overlap: Overlap(0x18),
            gates_closely: true,
            role: Role::SideBySide,
            counting: Counting::Seldom,
            ..Order::default()
        };
        let account = Account {
            is_dormant: false,
            group: 0x30,
            level_3: None,
            commands: 0x31,
            holds: 0x32,
            held_time: 0x33,
            answered: 0x35,
        };
        let entry = Entry { status, order, wakes_at: 0x40, agent_slot: 0x41, account };
        #[rustfmt::skip]
        let words = [
            0x3005_040a_0221_0301, 0x0041_000b_0003_fffe, 0x20, 0x21, 0x22, 0x23, 0x0008_0009_0000_0024,
            6, 7, 0x100_0000, 0xc, 0xd, 0x10, 0x11, 0x12, 1 << 62, 0x13, 0x14, 0x40,
            0x31, 0x32, 0x33, 0x0027_0028_0000_0035, 0xe, 0x0901_0302_2601_8035, 0x15, 0x25, 0x50,
            0x0063_1718_0000_0051, 0x4020 << 48, 0x4040 << 48, 0x16, 0x62_8000_0160, 0x64, 0x61,
        ];
        assert_eq!((encode(&entry), decode(words, DAY)), (words, Some(entry)));

        for (number, state) in (1..).zip(Level3::ALL) {
            let changed = Entry { account: Account { level_3: Some(state), ..account }, ..entry };
            assert_eq!(encode(&changed)[24], words[24] | number << 61);
            assert_eq!(decode(encode(&changed), DAY), Some(changed));
        }

        let flags: [fn(&mut Entry) -> &mut bool; 16] = [
            |entry| &mut entry.status.sliceable,
            |entry| &mut entry.status.running,
            |entry| &mut entry.status.yields,
            |entry| &mut entry.status.usage.throttled,
            |entry| &mut entry.status.hints.paused,
            |entry| &mut entry.order.turn,
            |entry| &mut entry.order.is_awaited,
            |entry| &mut entry.status.bursts,
            |entry| &mut entry.status.habit.is_active,
            |entry| &mut entry.status.habit.is_in_use,
            |entry| &mut entry.status.habit.is_dense,
            |entry| &mut entry.status.habit.wastes_turns,
            |entry| &mut entry.status.habit.is_fresh,
            |entry| &mut entry.status.switches.suspects,
            |entry| &mut entry.order.is_lenient,
            |entry| &mut entry.status.has_siblings,
        ];
        for (bit, flag) in flags.into_iter().enumerate() {
            let mut changed = entry;
            *flag(&mut changed) ^= true;
            let word = if bit < 8 { 0 } else { 24 };
            assert_eq!(encode(&changed)[word], words[word] ^ 1 << bit);
            assert_eq!(decode(encode(&changed), DAY), Some(changed));
        }
    }
}

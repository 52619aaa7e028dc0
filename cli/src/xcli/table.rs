//! The table of `xcli list` and `xcli top`.

use anstyle::{AnsiColor, Style};

use crate::grid::Grid;
use crate::xserver::wire::{Listing, Queue};

/// By the number in the upper half of a device's address.
const DEVICE_TYPES: [&str; 7] = ["Unknown", "CPU", "GPU", "NPU", "FPGA", "ASIC", "MCA"];

pub fn table(Listing { mut xqueues, processes }: Listing) -> Grid {
    let headings = ["PID", "DEV", "XQUEUE", "STAT", "SCHED", "LV", "CMD"];
    let mut grid = Grid::new(headings.map(|heading| (heading, matches!(heading, "PID" | "LV"))));
    xqueues.sort_by_key(|queue| queue.pid);
    for Queue { handle, device, level, pid, ready, suspended, .. } in xqueues {
        let kind = DEVICE_TYPES.get((device >> 32) as usize).unwrap_or(&DEVICE_TYPES[0]);
        let process = processes.iter().find(|process| process.pid == pid);
        let style = match (ready, suspended) {
            (_, true) => AnsiColor::Red.on_default(),
            (true, _) => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        let cells: [&str; 7] = [
            &pid.to_string(),
            &format!("{kind}({device:#x})"),
            &format!("{handle:#x}"),
            if ready { "RDY" } else { "BLK" },
            if suspended { "SUS" } else { "RUN" },
            &level.to_string(),
            process.map_or("?", |process| &process.cmdline),
        ];
        grid.push(style, cells);
    }
    grid
}

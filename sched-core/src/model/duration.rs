//! Durations as text for people.

use std::fmt;

use super::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};

const MINUTE: Nanos = 60 * SECOND;
const HOUR: Nanos = 60 * MINUTE;

/// Displays a duration in the largest unit that it fills.
///
/// | Format | For | Examples |
/// | --- | --- | --- |
/// | `{}` | columns, which stay narrow and never round up | `0`, `250us`, `1.5ms`, `310ms`, `9.0s`, `2m05s`, `24h00m` |
/// | `{:#}` | sentences: the same, without a last part that is zero | `9s`, `2m05s`, `24h` |
/// | `{:.3}` | measurements: so many decimals, and no unit above the second | `0.000ns`, `10.425ms`, `125.000s` |
#[derive(Clone, Copy)]
pub struct Shown(pub Nanos);

impl Shown {
    pub fn seconds(seconds: f64) -> Self {
        Self((seconds * SECOND as f64).round() as Nanos)
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nanos = self.0;
        let (scale, unit) = match nanos {
            ..MICROSECOND => (1, "ns"),
            MICROSECOND..MILLISECOND => (MICROSECOND, "us"),
            MILLISECOND..SECOND => (MILLISECOND, "ms"),
            SECOND.. => (SECOND, "s"),
        };
        if let Some(decimals) = f.precision() {
            return write!(f, "{:.decimals$}{unit}", nanos as f64 / scale as f64);
        }
        let (whole, tenths) = (nanos / scale, nanos % scale * 10 / scale);
        let has_tenths = match scale {
            SECOND => tenths > 0 || !f.alternate(),
            MILLISECOND => whole < 10 && nanos % MILLISECOND >= MICROSECOND,
            _ => false,
        };
        let mut in_two_units =
            |(large, large_unit): (Nanos, &str), (small, small_unit): (Nanos, &str)| match nanos % large
                / small
            {
                0 if f.alternate() => write!(f, "{}{large_unit}", nanos / large),
                rest => write!(f, "{}{large_unit}{rest:02}{small_unit}", nanos / large),
            };
        match nanos {
            ..MICROSECOND => f.write_str("0"),
            HOUR.. => in_two_units((HOUR, "h"), (MINUTE, "m")),
            MINUTE.. => in_two_units((MINUTE, "m"), (SECOND, "s")),
            _ if has_tenths => write!(f, "{whole}.{tenths}{unit}"),
            _ => write!(f, "{whole}{unit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_form_for_columns_for_sentences_and_for_measurements() {
        for (nanos, wanted) in [
            (0, "0 0 0.000ns"),
            (999, "0 0 999.000ns"),
            (250_900, "250us 250us 250.900us"),
            (1_500_000, "1.5ms 1.5ms 1.500ms"),
            (2_000_000, "2ms 2ms 2.000ms"),
            (10_424_600, "10ms 10ms 10.425ms"),
            (999_999_000, "999ms 999ms 999.999ms"),
            (10 * SECOND, "10.0s 10s 10.000s"),
            (59_999_000_000, "59.9s 59.9s 59.999s"),
            (125 * SECOND, "2m05s 2m05s 125.000s"),
            (200 * MINUTE, "3h20m 3h20m 12000.000s"),
            (24 * HOUR, "24h00m 24h 86400.000s"),
        ] {
            assert_eq!(format!("{0} {0:#} {0:.3}", Shown(nanos)), wanted);
        }
    }
}

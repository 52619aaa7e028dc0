//! Amounts of memory, as settings give them and as people read them.

use std::fmt;

/// An amount of a device's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// At most [`Self::MOST_BYTES`].
    Bytes(u64),
    /// Of the device's total, in hundredths of a percent.
    Part(u16),
}

impl Size {
    /// As a limit, this is none: managed memory may even exceed the device's.
    pub const WHOLE: Self = Self::Part(10_000);
    /// As a reserve, this is none.
    pub const NOTHING: Self = Self::Bytes(0);
    pub const MOST_BYTES: u64 = 1 << 46;

    pub fn of(self, total: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Part(part) => (u128::from(total) * u128::from(part) / 10_000) as u64,
        }
    }

    /// Of two that only the device's size could compare, the earlier.
    pub fn least(sizes: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        sizes
            .into_iter()
            .flatten()
            .reduce(|kept, next| if kept.exceeds(next) == Some(true) { next } else { kept })
    }

    /// `None` if that depends on the device.
    pub fn exceeds(self, other: Self) -> Option<bool> {
        match (self, other) {
            (Self::NOTHING, _) | (_, Self::WHOLE) => Some(false),
            (Self::WHOLE, _) | (_, Self::NOTHING) => Some(true),
            (Self::Bytes(own), Self::Bytes(other)) => Some(own > other),
            (Self::Part(own), Self::Part(other)) => Some(own > other),
            _ => None,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => Bytes(bytes).fmt(f),
            Self::Part(part) => write!(f, "{}%", Hundredths(part.into())),
        }
    }
}

/// Displays bytes in the largest binary unit that they fill, and never rounds up.
///
/// | Format | For | Examples |
/// | --- | --- | --- |
/// | `{}` | sentences | `0 B`, `518 MiB`, `7.49 GiB` |
/// | `{:#}` | columns | `0`, `518M`, `7.4G` |
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let (unit, exact) =
            (["", "K", "M", "G", "T"][power as usize], (u128::from(self.0) * 100) >> (10 * power));
        let step = match exact {
            10_000.. => 100,
            _ if f.alternate() => 10,
            _ => 1,
        };
        let number = Hundredths((exact - exact % step) as u64);
        match unit {
            _ if f.alternate() => write!(f, "{number}{unit}"),
            "" => write!(f, "{number} B"),
            _ => write!(f, "{number} {unit}iB"),
        }
    }
}

struct Hundredths(u64);

impl fmt::Display for Hundredths {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 / 100, self.0 % 100) {
            (whole, 0) => write!(f, "{whole}"),
            (whole, rest) if rest % 10 == 0 => write!(f, "{whole}.{}", rest / 10),
            (whole, rest) => write!(f, "{whole}.{rest:02}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_have_a_form_for_sentences_and_one_for_columns() {
        for (bytes, wanted) in [
            (0, "0 B, 0"),
            (1023, "1023 B, 1023"),
            (518 << 20, "518 MiB, 518M"),
            ((8 << 30) - (518 << 20), "7.49 GiB, 7.4G"),
            ((1 << 30) - 1, "1023 MiB, 1023M"),
            (3 << 39, "1.5 TiB, 1.5T"),
        ] {
            assert_eq!(format!("{0}, {0:#}", Bytes(bytes)), wanted);
        }
        assert_eq!(Size::Part(1205).to_string(), "12.05%");
    }
}

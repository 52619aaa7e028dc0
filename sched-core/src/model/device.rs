//! Devices, and what they can do.

use super::latency::Overlap;

/// How far into submitted work a hold reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Commands not yet given to the driver.
    #[default]
    Block = 1,
    /// Also commands given but not started.
    Gate = 2,
    /// Also the running kernel.
    Interrupt = 3,
}

impl Level {
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::Block, Self::Gate, Self::Interrupt].into_iter().find(|level| *level as u64 == number)
    }
}

/// What has become of level 3 for a process on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level3 {
    /// It is in force, and no control has been needed yet.
    Untried,
    Works,
    /// It has failed after a control had worked.
    Lost,
    /// It has failed before that.
    Refused,
}

impl Level3 {
    pub const ALL: [Self; 4] = [Self::Untried, Self::Works, Self::Lost, Self::Refused];
}

/// The role of a time slice, which is how long the hardware runs one context before it turns to the next.
/// The back end gives each role its length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Slice {
    /// What the driver chose.
    #[default]
    Stock,
    /// Long enough to finish a request.
    Long,
    /// So short that the context runs only while no other is runnable.
    Short,
    /// As much longer than the stock slice as outsiders can bear.
    Modest,
    /// A short slice that has been lengthened by an order's overlap. No order has this one itself.
    Part(Overlap),
}

impl Slice {
    /// Those that an order can have.
    pub const ALL: [Self; 4] = [Self::Stock, Self::Long, Self::Short, Self::Modest];
}

/// Names a physical device alike in every process, whichever API or index reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub u64);

impl DeviceId {
    /// From a UUID, else a PCI address, else the platform's and the device's names. The hash is
    /// FNV-1a and part of the table's format.
    pub fn of(identity: &[u8]) -> Self {
        Self(identity.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        }))
    }

    /// From NVML's text for a UUID. It spells out the 16 bytes that CUDA gives, in the same order.
    pub fn of_nvml(uuid: &str) -> Option<Self> {
        let digits = uuid.strip_prefix("GPU-").or(uuid.strip_prefix("MIG-"))?.replace('-', "");
        let number = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)?;
        Some(Self::of(&number.to_be_bytes()))
    }

    /// From a PCI domain, bus, device and function. Back ends must agree on these bytes to see each other.
    pub fn at_pci(address: [u32; 4]) -> Self {
        Self::of(address.map(u32::to_ne_bytes).as_flattened())
    }
}

/// XSched's types of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Unknown,
    Cpu,
    Gpu,
    Npu,
    Fpga,
    Asic,
    Mca,
}

impl DeviceKind {
    /// XSched's `XDevice` for a device of this kind at a PCI address.
    pub fn at(self, [domain, bus, device, function]: [u32; 4]) -> u64 {
        (self as u64) << 32 | u64::from(domain << 16 | bus << 8 | device << 3 | function)
    }
}

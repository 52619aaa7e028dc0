//! A device's id, from what each API tells of it. The library and the command must come to the same.

use std::ffi::CStr;

use super::device::{DeviceId, DeviceKind};

type Uuid = [u8; 16];

/// Domain, bus, device and function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pci([u32; 4]);

impl Pci {
    /// From a C string such as `0000:3b:00.0`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let parts = CStr::from_bytes_until_nul(text).ok()?.to_str().ok()?.split([':', '.']);
        let parts: Option<Vec<_>> = parts.map(|part| u32::from_str_radix(part, 16).ok()).collect();
        parts?.try_into().ok().map(Self)
    }

    pub fn of_gpu(self) -> u64 {
        DeviceKind::Gpu.at(self.0)
    }
}

impl DeviceId {
    /// `uuid` is that of the MIG instance, if there is one.
    pub fn of_cuda(uuid: Option<Uuid>, pci: Option<Pci>) -> Self {
        uuid.map(|uuid| Self::of(&uuid)).or(pci.map(|pci| Self::at_pci(pci.0))).unwrap_or(Self::of(b"CUDA"))
    }

    /// AMD's "UUID" is text, the same on every card that has no serial number, and OpenCL knows such a card by its
    /// PCI address. A runtime on top of another API hands on the real one, by which that API knows the device.
    pub fn of_hip(uuid: Option<Uuid>, pci: Option<Pci>) -> Self {
        let is_text = |uuid: &Uuid| uuid.iter().all(|byte| *byte == 0 || byte.is_ascii_alphanumeric());
        match (uuid, pci) {
            (_, Some(pci)) if uuid.as_ref().is_none_or(is_text) => Self::at_pci(pci.0),
            (Some(uuid), _) => Self::of(&uuid),
            (None, _) => Self::of(b"HIP"),
        }
    }

    /// From the same bytes as OpenCL gives for the device's UUID, or else for its PCI address. `name` ends at a NUL.
    pub fn of_level_zero(uuid: Uuid, pci: Option<[u32; 4]>, name: &[u8]) -> Self {
        match pci {
            _ if uuid != [0; 16] => Self::of(&uuid),
            Some(pci) => Self::at_pci(pci),
            None => Self::of(name.split(|byte| *byte == 0).next().unwrap_or_default()),
        }
    }

    /// With no UUID, it goes by the machine's number for the process's device `ordinal`. The driver's `logical` and
    /// `physical` each give the next number on the way there. Where it is too old for the first, the list in
    /// `ASCEND_RT_VISIBLE_DEVICES` tells.
    pub fn of_ascend(
        uuid: Option<Uuid>,
        (ordinal, visible): (i32, &str),
        logical: impl FnOnce(i32) -> Option<i32>,
        physical: impl FnOnce(i32) -> Option<i32>,
    ) -> Self {
        if let Some(uuid) = uuid.filter(|uuid| *uuid != [0; 16]) {
            return Self::of(&uuid);
        }
        let listed = || visible.split(',').nth(ordinal.try_into().ok()?)?.trim().parse().ok();
        let logical = logical(ordinal).or_else(listed).unwrap_or(ordinal);
        Self::of(format!("Ascend {}", physical(logical).unwrap_or(logical)).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pci_address_is_read_in_either_case() {
        assert_eq!(Pci::parse(b"0001:3b:1f.7\0junk"), Some(Pci([1, 0x3b, 0x1f, 7])));
        assert_eq!(Pci::parse(b"00000001:3B:1F.7\0"), Some(Pci([1, 0x3b, 0x1f, 7])));
        assert_eq!(Pci::parse(b"3b:00.0\0"), None);
        assert_eq!(Pci::parse(b"\0"), None);
    }

    #[test]
    fn a_device_of_hip_is_known_as_other_apis_know_it() {
        let (pci, raw) = (Pci::parse(b"0000:3b:00.0\0"), [0xa7; 16]);
        let by_opencl = DeviceId::of([0, 0x3b, 0, 0].map(u32::to_ne_bytes).as_flattened());
        assert_eq!(DeviceId::of_hip(Some(*b"2d4f9a1c0b7e3355"), pci), by_opencl);
        assert_eq!(DeviceId::of_hip(Some(*b"XX\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), pci), by_opencl);
        assert_eq!(DeviceId::of_hip(None, pci), by_opencl);
        assert_eq!(DeviceId::of_hip(Some(raw), pci), DeviceId::of(&raw));
    }

    #[test]
    fn a_process_of_ascend_counts_the_devices_that_it_is_shown() {
        let found =
            [0, 1, 2, -1].map(|ordinal| DeviceId::of_ascend(None, (ordinal, "4, 6"), |_| None, |_| None));
        assert_eq!(found, [4, 6, 2, -1].map(|number| DeviceId::of(format!("Ascend {number}").as_bytes())));
    }
}

//! How a device is known. Every stand-in reports the same.

use std::env;

use crate::machine::GPUS;

pub const NAME: &str = "Stand-in GPU";

pub fn uuid(gpu: usize) -> [u8; 16] {
    let mut uuid = *b"stand-in GPU no.";
    // As with a real one, the bytes are not all text.
    (uuid[5], uuid[15]) = (0xad, gpu as u8);
    uuid
}

/// As NVML writes it, after `GPU-` or `MIG-`.
pub fn uuid_text(gpu: usize) -> String {
    let hex: String = uuid(gpu).iter().map(|byte| format!("{byte:02x}")).collect();
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// The PCI domain, device and function are all zero.
pub fn pci_bus(gpu: usize) -> u32 {
    0x3b + gpu as u32
}

pub fn pci_address(gpu: usize) -> String {
    format!("0000:{:02x}:00.0", pci_bus(gpu))
}

/// The device behind each device number, by a list of indices such as `CUDA_VISIBLE_DEVICES`.
pub fn visible(variable: &str) -> Vec<usize> {
    match env::var(variable) {
        Ok(list) => list.split(',').map_while(|gpu| gpu.parse().ok().filter(|&gpu| gpu < GPUS)).collect(),
        Err(_) => (0..GPUS).collect(),
    }
}

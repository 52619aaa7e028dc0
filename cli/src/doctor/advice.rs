//! Why a device lacks a level, or a driver fails, and what to do about it.

use std::path::Path;

use super::measure::Measurement;
use super::protocol::{Api, DeviceInfo};

/// What, apart from the device, decides its level.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub api: Api,
    pub max_level: u8,
    pub is_wsl: bool,
}

impl Circumstances {
    pub fn here(api: Api, max_level: u8) -> Self {
        Self { api, max_level, is_wsl: is_wsl() }
    }
}

/// Under WSL, this file stands for every GPU.
pub fn is_wsl() -> bool {
    Path::new("/dev/dxg").exists()
}

/// The library also logs the policy, each device that it schedules and the work that it sees, which is no news. The doctor looks for
/// outsiders by itself.
fn is_routine(message: &str) -> bool {
    message.starts_with("the policy of the domain ")
        || message.contains(": the work is ")
        || message.contains(" counts only within the domain ")
        || message.ends_with(" work from outside the domain")
        || (message.contains(": level ") && message.contains(", priority "))
}

/// Those of the library's messages that explain something.
pub fn news(messages: &[String]) -> impl Iterator<Item = &String> {
    messages.iter().filter(|message| !is_routine(message))
}

/// These notes are made of literals and numbers, and quote nobody. So they may go into the file of `--report`.
pub fn on_level(device: &DeviceInfo, circumstances: Circumstances, measured: &Measurement) -> Vec<String> {
    let (reported, level) = (measured.reported, measured.level);
    let (mut notes, has_reason) = (Vec::new(), news(&measured.messages).next().is_some());

    if reported == 0 {
        notes.push(
            "The library did not schedule the probes, so programs on this device run as they would without it. \
             Try without any other library in LD_PRELOAD."
                .into(),
        );
    } else if level == 0 {
        notes.push(format!(
            "The library reports level {reported}, but at no level did urgent work overtake the background. \
             Run the doctor again while the device and the processors are idle."
        ));
    } else if measured.needs_limit {
        notes.push(format!(
            "The library reports level {reported}, but that has no effect here. Set XSCHED_MAX_LEVEL={level} \
             for every program on this device."
        ));
    } else if level < reported {
        notes.push("No level 2: queued commands did not wait. A driver that runs each one as it is submitted has none to hold.".into());
    }
    if (1..3).contains(&reported) {
        if reported == circumstances.max_level && circumstances.api != Api::Ascend {
            notes
                .push(format!("XSCHED_MAX_LEVEL={reported} allows no more. Unset it to get the best level."));
        } else if reported == 1 {
            notes.push(format!("No level 2: {}", why_no_gates(circumstances.api, &measured.messages)));
        }
        notes.extend(
            why_no_level_3(device, circumstances, has_reason).map(|why| format!("No level 3: {why}")),
        );
    }
    notes
}

fn why_no_gates(api: Api, messages: &[String]) -> &'static str {
    match api {
        Api::Ascend => "ACL's streams get no gates, so what a program has already queued runs out.",
        Api::LevelZero if messages.iter().any(|message| message.contains("i915")) => {
            "gates are not safe under Linux's i915 driver. Use its xe driver, if that supports this GPU."
        }
        Api::LevelZero => "the driver does not make the events that serve as gates. A newer one may.",
        _ => "the driver cannot make a stream wait for a value in memory. A newer one may.",
    }
}

fn why_no_level_3(
    device: &DeviceInfo,
    circumstances: Circumstances,
    has_reason: bool,
) -> Option<&'static str> {
    Some(match () {
        _ if !device.is_nvidia => {
            "only NVIDIA's driver lets a program interrupt its own kernels. Here a kernel that has started runs to \
             its end, so keep the background's kernels short."
        }
        _ if device.uses_mps => {
            "under MPS all programs share the server's time slice. Stop MPS, or give CUDA_MPS_PIPE_DIRECTORY an \
             empty directory to bypass it."
        }
        _ if circumstances.is_wsl => {
            "under WSL, Windows schedules the GPU. Use native Linux, or keep the background's kernels short."
        }
        _ if circumstances.max_level < 3 => return None,
        _ if has_reason => {
            "the driver lacks or does not obey the controls for time slices. A sandbox or a virtual GPU may \
             filter them; else try another release of the driver."
        }
        _ => {
            "the library did not see the driver make its channels. That happens under MPS, with a release of the \
             driver that makes them in a new way, and when a library before it in LD_PRELOAD keeps ioctl calls \
             to itself."
        }
    })
}

/// What to do about a probe's `error`, if we know.
pub fn on_error(error: &str, device: Option<&DeviceInfo>) -> Option<&'static str> {
    const OPERATORS: &str = "The probes need CANN's package of operators for this chip, and the \
        variables that its set_env.sh sets.";
    const REMEDIES: [(&str, &str); 14] = [
        ("the probe hung", "If the machine is only slow, give a longer --timeout."),
        (
            "CUDA_ERROR_NO_DEVICE",
            "Check CUDA_VISIBLE_DEVICES, and that /dev/nvidia* exist and this user may open them.",
        ),
        (
            "CUDA_ERROR_STUB_LIBRARY",
            "This libcuda is the toolkit's stub. Take its directory out of LD_LIBRARY_PATH.",
        ),
        (
            "DRIVER_MISMATCH",
            "The driver's library and its kernel module differ. Reboot if it has just been upgraded.",
        ),
        (
            "CUDA_ERROR_OUT_OF_MEMORY",
            "The probes need memory for two contexts. Try again when the GPU has room.",
        ),
        (
            "CUDA_ERROR_MPS",
            "The MPS server does not serve this user. Stop MPS, or check CUDA_MPS_PIPE_DIRECTORY.",
        ),
        ("JIT_COMPILER_NOT_FOUND", "The probes need libnvidia-ptxjitcompiler, which comes with the driver."),
        (
            "ZE_RESULT_ERROR_UNINITIALIZED",
            "Check ZE_AFFINITY_MASK, and that this user may open /dev/dri/renderD*: that often takes the group `render`.",
        ),
        ("zeModuleCreate", "The probes need a device that builds SPIR-V kernels, which an NPU does not."),
        (
            "hipErrorNoDevice",
            "If there is an AMD GPU, check HIP_VISIBLE_DEVICES, and that this user may open /dev/kfd and /dev/dri/renderD*.",
        ),
        (
            "hiprtc",
            "The probes need ROCm's run-time compiler: libhiprtc and libamd_comgr, of the runtime's release.",
        ),
        ("libopapi", OPERATORS),
        ("aclnnMatmul", OPERATORS),
        ("aclrtMalloc", "Each of two probes needs 1.2 GiB on the device. Try again when it has room."),
    ];
    let by_mode = device.filter(|device| device.is_exclusive).map(|_| {
        "The GPU's compute mode does not let two programs share it. Root can change that with `nvidia-smi -c DEFAULT`."
    });
    REMEDIES.iter().find(|(sign, _)| error.contains(sign)).map(|(_, remedy)| *remedy).or(by_mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn level_2_on_an_nvidia_gpu_has_the_one_reason_that_applies() {
        for (uses_mps, is_wsl, max_level, reason) in [
            (true, false, 3, "under MPS all"),
            (false, true, 3, "under WSL"),
            (false, false, 2, "XSCHED_MAX_LEVEL=2"),
            (false, false, 3, "did not see"),
        ] {
            let device = DeviceInfo { is_nvidia: true, uses_mps, ..DeviceInfo::default() };
            let measured = Measurement { reported: 2, level: 2, ..Measurement::default() };
            let notes = on_level(&device, Circumstances { api: Api::Cuda, max_level, is_wsl }, &measured);
            assert!(matches!(&notes[..], [note] if note.contains(reason)), "{notes:?}");
        }
    }
}

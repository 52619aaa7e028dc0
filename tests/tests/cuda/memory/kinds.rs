//! Every way to get device memory, and to give it back.

use super::MIB;
use super::caller::{Answer, Caller, OUT};

/// `CU_AD_FORMAT_FLOAT` with one channel.
pub const FLOATS: usize = 0x20 | 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Pitched,
    Array,
    Array3D,
    Mipmapped,
    Managed,
    DefaultPool,
    OwnPool,
    Graph,
    Mapped,
}

pub const KINDS: [Kind; 10] = {
    use Kind::*;
    [Plain, Pitched, Array, Array3D, Mipmapped, Managed, DefaultPool, OwnPool, Mapped, Graph]
};

/// The calls that give some memory back to the driver.
#[must_use]
#[derive(Debug, PartialEq)]
pub struct Taken(Vec<String>);

/// `CUmemAllocationProp` or `CUmemPoolProps`, for memory that can be exported.
pub fn on_device(device: usize) -> String {
    format!("[{},{},0,0,0,0,0,0,0,0,0]", 1_usize | 1 << 32, 1 | device << 32)
}

impl Caller<'_> {
    /// `bytes` is a multiple of 32 MiB, to which no kind is rounded further.
    #[track_caller]
    pub fn take(&mut self, kind: Kind, bytes: usize) -> Answer<Taken> {
        let (device, rows, slices) = (self.device, bytes >> 16, bytes / MIB);
        let mut simply = |call: String, free: &str| Ok(vec![format!("{free} {}", self.try_get(&call)?)]);
        let calls: Answer<Vec<String>> = match kind {
            Kind::Plain => simply(format!("cuMemAlloc_v2 {OUT} {bytes}"), "cuMemFree_v2"),
            // The rows are padded.
            Kind::Pitched => simply(format!("cuMemAllocPitch_v2 {OUT} {OUT} 65500 {rows} 4"), "cuMemFree_v2"),
            Kind::Array => {
                simply(format!("cuArrayCreate_v2 {OUT} [16384,{rows},{FLOATS}]"), "cuArrayDestroy")
            }
            Kind::Array3D => {
                simply(format!("cuArray3DCreate_v2 {OUT} [512,512,{slices},{FLOATS},0]"), "cuArrayDestroy")
            }
            Kind::Mipmapped => {
                let call = format!("cuMipmappedArrayCreate {OUT} [512,512,{slices},{FLOATS},0] 1");
                simply(call, "cuMipmappedArrayDestroy")
            }
            Kind::Managed => simply(format!("cuMemAllocManaged {OUT} {bytes} 1"), "cuMemFree_v2"),
            Kind::DefaultPool => {
                let at = self.try_get(&format!("cuMemAllocAsync {OUT} {bytes} 0"))?;
                Ok(vec![format!("cuMemFreeAsync {at} 0"), "cuStreamSynchronize 0".into()])
            }
            Kind::OwnPool => {
                let pool = self.get(&format!("cuMemPoolCreate {OUT} {}", on_device(device)));
                let destroy = format!("cuMemPoolDestroy {pool}");
                let at = self.try_get(&format!("cuMemAllocFromPoolAsync {OUT} {bytes} {pool} 0"));
                let at = at.inspect_err(|_| _ = self.call(&destroy))?;
                Ok(vec![format!("cuMemFreeAsync {at} 0"), "cuCtxSynchronize".into(), destroy])
            }
            Kind::Graph => {
                let (executable, at) = self.capture(bytes, false)?;
                let destroy = format!("cuGraphExecDestroy {executable}");
                self.try_call(&format!("cuGraphLaunch {executable} 0"))
                    .inspect_err(|_| _ = self.call(&destroy))?;
                let trim = format!("cuDeviceGraphMemTrim {device}");
                Ok(vec![format!("cuMemFreeAsync {at} 0"), "cuCtxSynchronize".into(), destroy, trim])
            }
            Kind::Mapped => {
                let handle = self.try_create(bytes)?;
                let at = self.map(&[handle], bytes);
                self.call(&format!("cuMemRelease {handle}"));
                Ok(vec![format!("cuMemUnmap {at} {bytes}"), format!("cuMemAddressFree {at} {bytes}")])
            }
        };
        calls.map(Taken)
    }

    #[track_caller]
    pub fn give_back(&mut self, taken: Taken) {
        for call in taken.0 {
            self.call(&call);
        }
    }

    /// An executable graph that allocates `bytes` and perhaps frees them, and their address.
    #[track_caller]
    pub fn capture(&mut self, bytes: usize, frees: bool) -> Answer<(usize, usize)> {
        const RELAXED: u32 = 2;
        let stream = self.get(&format!("cuStreamCreate {OUT} 1"));
        self.call(&format!("cuStreamBeginCapture_v2 {stream} {RELAXED}"));
        let at = self.try_get(&format!("cuMemAllocAsync {OUT} {bytes} {stream}"));
        if let (Ok(at), true) = (at, frees) {
            self.call(&format!("cuMemFreeAsync {at} {stream}"));
        }
        let graph = self.call(&format!("cuStreamEndCapture {stream} {OUT}"))[0];
        let made = at
            .and_then(|at| Ok((self.try_get(&format!("cuGraphInstantiateWithFlags {OUT} {graph} 0"))?, at)));
        self.call(&format!("cuGraphDestroy {graph}"));
        self.call(&format!("cuStreamDestroy_v2 {stream}"));
        made
    }

    /// The handle of new physical memory.
    #[track_caller]
    pub fn try_create(&mut self, bytes: usize) -> Answer<usize> {
        self.try_get(&format!("cuMemCreate {OUT} {bytes} {} 0", on_device(self.device)))
    }

    /// Maps `handles`, of `bytes` each, one after another at new addresses.
    #[track_caller]
    pub fn map(&mut self, handles: &[usize], bytes: usize) -> usize {
        let at = self.get(&format!("cuMemAddressReserve {OUT} {} 0 0 0", handles.len() * bytes));
        for (index, handle) in handles.iter().enumerate() {
            self.call(&format!("cuMemMap {} {bytes} 0 {handle} 0", at + index * bytes));
        }
        at
    }
}

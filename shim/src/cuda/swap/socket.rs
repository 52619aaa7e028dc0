//! How a process gets the descriptors of another's pieces: one request and one reply on an abstract Unix socket.
//!
//! Each batch has a connection of its own. So the exporter keeps nothing for an importer, and few descriptors are open at once.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use sched_core::model::time::{MILLISECOND, SECOND};
use sched_core::{clock, contain, os};

/// The most descriptors in one reply.
pub const BATCH: usize = 32;
/// How many seconds an importer waits for a reply. The exporter may be in the middle of a move.
pub const PATIENCE: u64 = 10;

/// What a request and a reply consist of, besides descriptors.
pub type Words = [u64; 8];
pub type Message = (Words, Vec<OwnedFd>);

static LISTENER: AtomicI32 = AtomicI32::new(-1);

fn address(name: u64) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("xsched-ipc-{name:016x}").as_bytes())
}

fn open() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
}

fn limit_waits(socket: &OwnedFd) -> Result<()> {
    let limit = |kind| set_socket_timeout(socket, kind, Some(Duration::from_secs(1)));
    limit(Timeout::Send).and_then(|()| limit(Timeout::Recv))
}

fn may_import(importer: u32, exporter: u32) -> bool {
    importer == exporter || importer == 0
}

fn send(socket: &OwnedFd, (words, descriptors): &Message) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let bytes = words.map(u64::to_ne_bytes);
    net::sendmsg(socket, &[IoSlice::new(bytes.as_flattened())], &mut control, SendFlags::NOSIGNAL).map(drop)
}

fn receive(socket: &OwnedFd) -> Result<Message> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
    let (mut control, mut bytes) = (RecvAncillaryBuffer::new(&mut space), [[0; 8]; 8]);
    let parts = &mut [IoSliceMut::new(bytes.as_flattened_mut())];
    let got = net::recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptors = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(all)) => all.collect(),
        _ => Vec::new(),
    };
    match got.bytes {
        _ if got.flags.contains(net::ReturnFlags::CTRUNC) => Err(Errno::MFILE),
        64 => Ok((bytes.map(u64::from_ne_bytes), descriptors)),
        _ => Err(Errno::CONNRESET),
    }
}

/// Starts the thread that gives each request of this user's, or root's, the reply that `answer` has for it.
pub fn serve(name: u64, answer: impl Fn(Words) -> Message + Send + 'static) -> std::io::Result<()> {
    /// A child that kept the name would leave importers waiting when the exporter has ended.
    extern "C" fn in_child() {
        if let listener @ 0.. = LISTENER.swap(-1, SeqCst) {
            // SAFETY: the thread that owns it is not in the child.
            unsafe { rustix::io::close(listener) };
        }
    }
    let listener = open()?;
    net::bind(&listener, &address(name)?)?;
    net::listen(&listener, libc::SOMAXCONN)?;
    let reply = move |importer: OwnedFd| {
        if may_import(socket_peercred(&importer)?.uid.as_raw(), os::user()) {
            limit_waits(&importer)?;
            let (request, _) = receive(&importer)?;
            contain(|| answer(request)).map_or(Ok(()), |reply| send(&importer, &reply))?;
        }
        Ok::<_, Errno>(())
    };
    let number = listener.as_raw_fd();
    os::spawn(c"xsched-ipc", move || {
        loop {
            match net::accept_with(&listener, SocketFlags::CLOEXEC) {
                Ok(importer) => _ = reply(importer),
                // The program has closed it, and the number may be another file's by now.
                Err(Errno::BADF | Errno::NOTSOCK | Errno::INVAL) => break,
                Err(_) => clock::sleep(10 * MILLISECOND),
            }
        }
        LISTENER.store(-1, SeqCst);
        std::mem::forget(listener);
    })?;
    LISTENER.store(number, SeqCst);
    // SAFETY: the handler makes only a call that is allowed between fork and exec.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    Ok(())
}

/// Fails with `CONNREFUSED` if nobody serves the name, `ACCESS` if another user does, and `TIMEDOUT` if no reply comes.
pub fn ask(name: u64, request: Words) -> Result<Message> {
    let (address, deadline) = (address(name)?, clock::now() + PATIENCE * SECOND);
    let exchange = || {
        let socket = open()?;
        limit_waits(&socket)?;
        patiently(deadline, || net::connect(&socket, &address))?;
        if !may_import(os::user(), socket_peercred(&socket)?.uid.as_raw()) {
            return Err(Errno::ACCESS);
        }
        send(&socket, &(request, Vec::new()))?;
        patiently(deadline, || net::recv(&socket, &mut [0], RecvFlags::PEEK))?;
        receive(&socket)
    };
    loop {
        match exchange() {
            // The exporter has tired of waiting for the request, or is ending.
            Err(Errno::CONNRESET | Errno::PIPE) if clock::now() < deadline => os::pause(10 * MILLISECOND),
            result => return result,
        }
    }
}

fn patiently<T>(deadline: u64, wait: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match os::interruptibly(&wait) {
            Err(Errno::INTR | Errno::AGAIN) if clock::now() < deadline => {}
            Err(Errno::INTR | Errno::AGAIN) => return Err(Errno::TIMEDOUT),
            result => return result,
        }
    }
}

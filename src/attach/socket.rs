//! The JVM's attach socket.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use super::Preflight;
use crate::error::{Doing, Error, Result};
use crate::process::{Dir, Entry, TargetFs};
use crate::sys::wait::Deadline;

pub fn name(target: &TargetFs) -> String {
    format!(".java_pid{}", target.status.inner_pid)
}

/// Connects, if the JVM is listening in `dir`. Nothing is sent to anyone else who listens there.
pub fn connect(preflight: &Preflight, dir: &Dir, deadline: Deadline) -> Result<Option<UnixStream>> {
    let target = preflight.target_fs()?;
    let pid = target.pid();
    let Some(entry) = find(target, dir)? else {
        return Ok(None);
    };
    let path = dir.path.join(name(target));
    let stream = loop {
        let cause = match target.act(|| dial(&entry))? {
            Ok(stream) => break stream,
            Err(cause) => cause,
        };
        match cause.kind() {
            io::ErrorKind::ConnectionRefused => return Ok(None),
            // The JVM queues only six connections.
            io::ErrorKind::WouldBlock if deadline.passed() => {
                return Err(Error::ListenerTimeout {
                    pid,
                    waited: deadline.waited(),
                });
            }
            io::ErrorKind::WouldBlock => preflight.options.cancel.sleep(deadline.next_pause())?,
            _ => {
                return Err(cause)
                    .doing(format_args!("connect to {} of JVM {pid}", path.display()));
            }
        }
    };
    let peer =
        socket::getsockopt(&stream, sockopt::PeerCredentials).doing("ask who is listening")?;
    let peer = peer.pid() as u32;
    // gVisor answers with the caller's own pid, so there the socket's name and owner must do.
    let is_untold = peer == std::process::id() && !target.status.shows_handlers();
    if peer != pid && !is_untold {
        // The kernel gives 0 for a process that our pid namespace cannot see.
        return Err(Error::ForeignSocket {
            pid,
            path,
            owner: (peer != 0).then_some(peer),
        });
    }
    preflight.options.step(format_args!(
        "connected to the socket in {}",
        dir.path.display()
    ));
    Ok(Some(stream))
}

/// Removes a socket on which nobody listens. While the name exists, a JVM that has listened before
/// takes it for its own, and answers SIGQUIT with a thread dump
/// (`AttachListener::check_socket_file`).
pub fn remove_dead(target: &TargetFs, dir: &Dir) -> Result<()> {
    let Some(entry) = find(target, dir)? else {
        return Ok(());
    };
    let remove = || match dial(&entry) {
        Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => dir.remove(name(target)),
        _ => Ok(()),
    };
    target.act(remove)?.doing("remove a stale attach socket")
}

/// Removes the JVM's socket although it is still open. Call it only when the listener's thread has
/// ended.
pub fn remove_abandoned(preflight: &Preflight, dir: &Dir) -> Result<()> {
    // Connecting proves that the socket is this JVM's.
    let Ok(Some(_)) = connect(preflight, dir, Deadline::after(Duration::ZERO)) else {
        return Ok(());
    };
    let target = preflight.target_fs()?;
    target
        .act(|| dir.remove(name(target)))?
        .doing("remove an abandoned attach socket")
}

fn find(target: &TargetFs, dir: &Dir) -> Result<Option<Entry>> {
    // Whether the JVM can use the directory at all is a condition of its own.
    let Ok(entry) = target.peek(|| dir.entry(name(target)))? else {
        return Ok(None);
    };
    if entry.metadata.file_type().is_socket() && entry.metadata.uid() == target.status.ids.uid {
        return Ok(Some(entry));
    }
    Err(Error::Obstructed {
        pid: target.pid(),
        path: dir.path.join(name(target)),
        what: entry.describe(),
    })
}

fn dial(entry: &Entry) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = UnixStream::from(socket::socket(
        AddressFamily::Unix,
        SockType::Stream,
        flags,
        None,
    )?);
    socket::connect(
        stream.as_raw_fd(),
        &UnixAddr::new(entry.pinned_path().as_str())?,
    )?;
    stream.set_nonblocking(false)?;
    Ok(stream)
}

//! The JVM's attach socket.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use crate::error::{Doing, Error, Result};
use crate::process::{Dir, Entry, TargetFs};
use crate::sys::wait::{self, Deadline};

/// Connects, if the JVM is listening in `dir`. Nothing is sent to anyone else who listens there.
pub fn connect(target: &TargetFs, dir: &Dir, deadline: Deadline) -> Result<Option<UnixStream>> {
    let pid = target.pid();
    let Some(entry) = find(target, dir)? else {
        return Ok(None);
    };
    let path = || dir.path.join(name(target));
    let stream = loop {
        match target.act(|| dial(&entry))? {
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            // The JVM queues only six connections.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                if deadline.passed() {
                    return Err(Error::ListenerTimeout {
                        pid,
                        waited: deadline.waited(),
                    });
                }
                wait::pause(deadline.next_pause())?;
            }
            stream => {
                break stream
                    .doing(format_args!("connect to {} of JVM {pid}", path().display()))?;
            }
        }
    };
    match socket::getsockopt(&stream, sockopt::PeerCredentials)
        .doing("ask who is listening")?
        .pid() as u32
    {
        peer if peer == pid => Ok(Some(stream)),
        peer => Err(Error::ForeignSocket {
            pid,
            path: path(),
            owner: (peer != 0).then_some(peer),
        }),
    }
}

/// Removes a socket on which nobody listens. While the name exists, a JVM that has listened before
/// takes it for its own, and answers SIGQUIT with a thread dump.
pub fn remove_dead(target: &TargetFs, dir: &Dir) -> Result<()> {
    if let Some(entry) = find(target, dir)? {
        let is_dead =
            || dial(&entry).is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused);
        target
            .act(|| {
                if is_dead() {
                    dir.remove(name(target))
                } else {
                    Ok(())
                }
            })?
            .doing("remove a stale attach socket")?;
    }
    Ok(())
}

/// Removes the JVM's socket although it is still open. Call it only when the listener's thread has ended.
pub fn remove_abandoned(target: &TargetFs, dir: &Dir) -> Result<()> {
    if connect(target, dir, Deadline::after(std::time::Duration::ZERO))
        .is_ok_and(|stream| stream.is_some())
    {
        target
            .act(|| dir.remove(name(target)))?
            .doing("remove an abandoned attach socket")?;
    }
    Ok(())
}

pub fn name(target: &TargetFs) -> String {
    format!(".java_pid{}", target.status.inner_pid)
}

fn find(target: &TargetFs, dir: &Dir) -> Result<Option<Entry>> {
    match target.peek(|| dir.entry(name(target)))? {
        Ok(entry)
            if entry.metadata.file_type().is_socket()
                && entry.metadata.uid() == target.status.ids.uid =>
        {
            Ok(Some(entry))
        }
        Ok(entry) => Err(Error::Obstructed {
            pid: target.pid(),
            path: dir.path.join(name(target)),
            what: entry.describe(),
        }),
        // Whether the JVM can use the directory at all is a check of its own.
        Err(_) => Ok(None),
    }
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

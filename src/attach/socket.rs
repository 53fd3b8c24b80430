//! The JVM's attach socket.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use crate::error::{Doing, Error, Result};
use crate::process::{Dir, Entry, View};
use crate::sys::wait::{self, Deadline};

/// Connects, if the JVM is listening in `dir`. Nothing is sent to anyone else who listens there.
pub fn connect(view: &View, dir: &Dir, deadline: Deadline) -> Result<Option<UnixStream>> {
    let pid = view.pid();
    let Some(entry) = find(view, dir)? else { return Ok(None) };
    let path = || dir.path.join(name(view));
    let stream = loop {
        match view.act(|| dial(&entry))? {
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            // The JVM queues only six connections.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                if deadline.passed() {
                    return Err(Error::ListenerTimeout { pid, waited: deadline.waited() });
                }
                wait::pause(deadline.next_pause())?;
            }
            stream => break stream.doing(format_args!("connect to {} of JVM {pid}", path().display()))?,
        }
    };
    match socket::getsockopt(&stream, sockopt::PeerCredentials).doing("ask who is listening")?.pid() as u32 {
        peer if peer == pid => Ok(Some(stream)),
        peer => Err(Error::ForeignSocket { pid, path: path(), owner: (peer != 0).then_some(peer) }),
    }
}

/// Removes a socket on which nobody listens. While the name exists, a JVM that has listened before
/// takes it for its own, and answers SIGQUIT with a thread dump.
pub fn remove_dead(view: &View, dir: &Dir) -> Result<()> {
    if let Some(entry) = find(view, dir)? {
        let is_dead = || dial(&entry).is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused);
        view.act(|| if is_dead() { dir.remove(name(view)) } else { Ok(()) })?.doing("remove a stale attach socket")?;
    }
    Ok(())
}

/// Removes the JVM's socket although it is still open. Call it only when the listener's thread has ended.
pub fn remove_abandoned(view: &View, dir: &Dir) -> Result<()> {
    if connect(view, dir, Deadline::after(std::time::Duration::ZERO)).is_ok_and(|stream| stream.is_some()) {
        view.act(|| dir.remove(name(view)))?.doing("remove an abandoned attach socket")?;
    }
    Ok(())
}

pub fn name(view: &View) -> String {
    format!(".java_pid{}", view.status.inner_pid)
}

fn find(view: &View, dir: &Dir) -> Result<Option<Entry>> {
    match view.peek(|| dir.entry(name(view)))? {
        Ok(entry) if entry.metadata.file_type().is_socket() && entry.metadata.uid() == view.status.ids.uid => {
            Ok(Some(entry))
        }
        Ok(entry) => {
            Err(Error::Obstructed { pid: view.pid(), path: dir.path.join(name(view)), what: entry.describe() })
        }
        // Whether the JVM can use the directory at all is a check of its own.
        Err(_) => Ok(None),
    }
}

fn dial(entry: &Entry) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = UnixStream::from(socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
    socket::connect(stream.as_raw_fd(), &UnixAddr::new(entry.pinned_path().as_str())?)?;
    stream.set_nonblocking(false)?;
    Ok(stream)
}

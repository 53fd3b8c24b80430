//! Questions to a socket.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;

/// Whether the peer has read everything that was sent to it.
pub fn peer_has_read(socket: BorrowedFd) -> nix::Result<bool> {
    let mut unread: libc::c_int = 0;
    // SAFETY: this request writes one int.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut unread) })?;
    Ok(unread == 0)
}

//! The socket between us and a reader. The reader sends its pid at the start, and 0 or an error at
//! the end. We send a number to make it finish, or hang up to make it give up.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::sys::socket::{self, MsgFlags};

/// An error goes as a negative number. Does not allocate.
pub fn send(line: &UnixStream, message: nix::Result<u32>) {
    let number = match message {
        Ok(number) => number as i32,
        Err(errno) => -(errno as i32),
    };
    let _ = socket::send(
        line.as_raw_fd(),
        &number.to_ne_bytes(),
        MsgFlags::MSG_NOSIGNAL,
    );
}

/// Fails with `UnexpectedEof` if the other side has ended. Does not allocate.
pub fn receive(mut line: &UnixStream) -> io::Result<u32> {
    let mut bytes = [0; 4];
    line.read_exact(&mut bytes)
        .map_err(|_| io::ErrorKind::UnexpectedEof)?;
    let number = i32::from_ne_bytes(bytes);
    u32::try_from(number).map_err(|_| io::Error::from_raw_os_error(number.saturating_neg()))
}

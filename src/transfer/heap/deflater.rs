//! A thread that deflates blocks.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{Builder, JoinHandle};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rustix::process::setpriority_process;
use rustix::thread::gettid;

/// A block that ends on a byte boundary, and is not marked as the last.
pub struct Deflated {
    pub bytes: Vec<u8>,
    /// That of the plain block.
    pub checksum: Crc,
}

/// The thread ends with this value.
pub struct Deflater {
    /// One for each block, in order.
    pub results: Receiver<io::Result<Deflated>>,
    running: Option<(Sender<Vec<u8>>, JoinHandle<()>)>,
}

impl Deflater {
    pub fn start(level: Compression, niceness: Option<i32>) -> io::Result<Self> {
        let (blocks, inbox) = channel::<Vec<u8>>();
        let (outbox, results) = channel();
        let thread = Builder::new().spawn(move || {
            if let Some(niceness) = niceness
                && setpriority_process(Some(gettid()), niceness).is_err()
            {
                return;
            }
            for block in inbox {
                let _ = outbox.send(deflate(&block, level));
            }
        })?;
        let running = Some((blocks, thread));
        Ok(Self { results, running })
    }

    /// If the thread has ended, that shows in the results.
    pub fn submit(&self, block: Vec<u8>) {
        if let Some((blocks, _)) = &self.running {
            let _ = blocks.send(block);
        }
    }
}

impl Drop for Deflater {
    fn drop(&mut self) {
        if let Some((blocks, thread)) = self.running.take() {
            drop(blocks);
            let _ = thread.join();
        }
    }
}

pub fn deflate(block: &[u8], level: Compression) -> io::Result<Deflated> {
    let mut checksum = Crc::new();
    checksum.update(block);
    let mut encoder = DeflateEncoder::new(Vec::with_capacity(block.len() / 2), level);
    encoder.write_all(block)?;
    let bytes = encoder.flush_finish()?;
    Ok(Deflated { bytes, checksum })
}

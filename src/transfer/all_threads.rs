//! The text of `Thread.dump_to_file`, which that command writes only to a path.

use std::io::Write;

use super::scratch::Scratch;
use crate::attach::{Call, Request, jcmd, verdict};
use crate::error::Result;

const NAME: &str = "threads";

/// Writes the plain format, because a control character in a thread's name aborts the JSON one.
pub fn dump_all_threads(call: &Call, mut out: impl Write) -> Result<()> {
    let (scratch, fifos) = Scratch::with_fifos(&call.client.preflight()?, &[NAME.into()])?;
    let line = jcmd::line(
        "Thread.dump_to_file",
        &["-overwrite", "-format=plain", &scratch.path(NAME)],
    )?;
    let request = Request::new("jcmd", &[&line]);
    let mut pending = call.submit(&request)?;
    // The application runs while this command writes, so we can read the FIFO ourselves.
    let copied = pending.copy_meanwhile(&fifos[0], &mut out);
    if let Err(error) = copied {
        // The directory goes first, so that the JVM never opens a FIFO that has no reader.
        drop(scratch);
        return Err(error);
    }
    scratch.remove_unused();
    verdict::body(&request, pending.reply()?)?;
    Ok(())
}

//! What a JVM's diagnostic commands can do. Vendors backport features, so the JVM is asked, and its
//! version decides only where a command exists and is broken.

use super::Call;
use crate::error::{Error, Result};
use crate::snapshot::JavaVersion;

/// The starts of the replies for a command that the JVM lacks, or has switched off.
const NOT_OFFERED: [&str; 3] = [
    "Unknown diagnostic command",
    "Help unavailable",
    "Native memory tracking is not enabled",
];

/// The questions about one JVM's commands. Each is one or two requests.
pub struct Capabilities<'a>(Call<'a>);

/// How `GC.heap_dump` can write.
#[derive(Clone, Copy)]
pub struct HeapDumpSupport {
    /// Without `-overwrite` the JVM insists on creating the file, so that cannot be a FIFO.
    pub to_pipe: bool,
    /// Whether each of the JVM's dump threads writes a file of its own (JDK-8306441).
    pub in_parts: bool,
}

impl<'a> Capabilities<'a> {
    pub fn of(call: &Call<'a>) -> Self {
        Self(call.brief())
    }

    pub fn heap_dump(&self) -> Result<HeapDumpSupport> {
        let help = self.help("GC.heap_dump")?;
        Ok(HeapDumpSupport {
            to_pipe: help.contains("-overwrite"),
            in_parts: help.contains("-parallel"),
        })
    }

    /// Whether a thread dump takes `-e`, as it does from JDK 11 on.
    pub fn has_extended_dumps(&self) -> Result<bool> {
        Ok(self.help("Thread.print")?.contains("-e :"))
    }

    /// Fails unless the JVM has `Thread.dump_to_file`, and that command cannot crash it.
    pub fn ensure_lists_virtual_threads(&self) -> Result<()> {
        self.help("Thread.dump_to_file")?;
        let reply = self.0.text("jcmd", &["VM.version"])?;
        let first_line = reply.lines().next().unwrap_or_default();
        let version = first_line.rsplit(' ').next().unwrap_or_default();
        // A version that cannot be read is not trusted either.
        if JavaVersion::parse(version)
            .is_none_or(|version| crashes_listing_virtual_threads(&version))
        {
            return Err(Error::UnsafeVirtualDump {
                pid: self.0.client.pid(),
                version: version.to_owned(),
                memory: None,
            });
        }
        Ok(())
    }

    /// Whether the JVM has `Thread.dump_to_file`. Fails if that command can crash it.
    pub fn lists_virtual_threads(&self) -> Result<bool> {
        match self.ensure_lists_virtual_threads() {
            Ok(()) => Ok(true),
            Err(error) if is_not_offered(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn help(&self, command: &str) -> Result<String> {
        self.0.text("jcmd", &[&format!("help {command}")])
    }
}

/// Whether a request failed only because this JVM does not have the command, or has it switched
/// off.
pub fn is_not_offered(error: &Error) -> bool {
    let Error::Refused { reason, .. } = error else {
        return false;
    };
    NOT_OFFERED.iter().any(|start| reason.starts_with(start))
}

/// JDK 25 walks the stack of a virtual thread that is being mounted (JDK-8364343). The fix came
/// late in the early access of 26.
fn crashes_listing_virtual_threads(version: &JavaVersion) -> bool {
    version.feature() == 25 || version.feature() == 26 && version.is_early_access()
}

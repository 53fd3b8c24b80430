//! Whose handler SIGQUIT would reach. Native code in the JVM's process can replace HotSpot's with
//! one that exits.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::Signal;

use super::Preflight;
use crate::detect::{Libraries, VM_THREAD};
use crate::error::{Error, Result};
use crate::memory::{self, LoadedLibrary};
use crate::process::TargetFs;
use crate::sys::handler;

/// Another client may be tracing the same thread.
const ATTEMPTS: usize = 20;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(2);
/// The starts of the names of the libraries that a JVM needs from outside its own directory.
const SYSTEM_LIBRARIES: &[&str] = &[
    "ld-",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libjli.",
    "libm.",
    "libnss_",
    "libpthread.",
    "libresolv.",
    "librt.",
    "libstdc++.",
    "libz.",
    "linux-vdso.",
];

/// Fails unless HotSpot's handler is seen to be in place, or the process has a launcher that leaves
/// it alone.
pub fn ensure_not_replaced(preflight: &Preflight) -> Result<()> {
    let (target, pid) = (preflight.target_fs()?, preflight.process.pid());
    let loaded = memory::loaded_libraries(preflight.process, &preflight.status);
    if let Some(libjvm) = loaded.iter().find(|library| library.name() == "libjvm.so") {
        let has_launcher = loaded.iter().any(|library| library.name() == "libjli.so");
        if has_launcher && loaded.iter().all(|library| comes_with(libjvm, library)) {
            return Ok(());
        }
        match find_handler(target) {
            Some(address) if libjvm.has_code_at(address) => return Ok(()),
            Some(_) => return Err(Error::ForeignHandler { pid }),
            None => {}
        }
    }
    let has_launcher = match &preflight.runtime().libraries {
        Some(libraries) => libraries.launcher,
        None if preflight.status.name == "java" => true,
        None => Libraries::of(preflight.process, &preflight.status)
            .is_ok_and(|libraries| libraries.launcher),
    };
    if has_launcher {
        Ok(())
    } else {
        Err(Error::UnknownHandler {
            pid,
            host: preflight.status.name.clone(),
        })
    }
}

fn comes_with(libjvm: &LoadedLibrary, library: &LoadedLibrary) -> bool {
    let jdk_libraries = libjvm.path.ancestors().nth(2).unwrap_or(Path::new("/none"));
    // The program itself has no name in the loader's list.
    let name = library.name();
    name.is_empty()
        || library.path.starts_with(jdk_libraries)
        || SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start))
}

fn find_handler(target: &TargetFs) -> Option<u64> {
    let tid = thread_to_ask(target)?;
    let find = || handler::find(target.pid(), tid, Signal::SIGQUIT);
    for _ in 0..ATTEMPTS {
        let found = match find() {
            // Root without CAP_SYS_PTRACE may trace only as the JVM's user.
            Err(Errno::EPERM) => target.identity().run(find).ok()?,
            found => found,
        };
        match found {
            Err(Errno::EPERM | Errno::EAGAIN) => std::thread::sleep(BETWEEN_ATTEMPTS),
            found => return found.ok(),
        }
    }
    None
}

/// The VM thread, which is the one that HotSpot lets take SIGQUIT. Old JDK 8 builds do not name it,
/// and there it is the youngest thread that takes the signal and waits on a futex, a wait that
/// anyone must be ready to repeat.
fn thread_to_ask(target: &TargetFs) -> Option<u32> {
    let process = target.process;
    let takes_both = |&tid: &u32| {
        let Ok(status) = process.task_status(tid) else {
            return false;
        };
        status.may_catch(Signal::SIGQUIT)
            && !status.blocks(Signal::SIGQUIT)
            && !status.blocks(handler::HARMLESS)
    };
    if let Some(vm_thread) = process.task_named(VM_THREAD) {
        return takes_both(&vm_thread).then_some(vm_thread);
    }
    let waits_on_futex = |&tid: &u32| target.task_entry(tid, "wchan").contains("futex");
    process
        .task_ids()
        .filter(takes_both)
        .filter(waits_on_futex)
        .last()
}

//! Checking an agent here, because the JVM's answer to a bad one is a bare number.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use nix::fcntl::OFlag;
use object::{Object, ObjectSymbol, ReadCache};

use super::Kind;
use crate::process::TargetFs;

const SIZE_LIMIT: u64 = 1 << 30;
/// Only the manifest's first section matters.
const MANIFEST_LIMIT: u64 = 1 << 20;

pub fn agent(file: &File, target: &TargetFs) -> io::Result<Kind> {
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(io::Error::other("it is larger than 1 GiB"));
    }
    match machine(file) {
        Some(machine) => native(file, machine, target).map(|()| Kind::Native),
        None => jar(file).map(|()| Kind::Jar),
    }
    .map_err(io::Error::other)
}

fn jar(file: &File) -> Result<(), String> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))
        .map_err(|_| "it is neither a jar nor a shared library")?;
    let mut manifest = Vec::new();
    let entry = archive
        .by_name("META-INF/MANIFEST.MF")
        .map_err(|_| "it has no manifest, and so no Agent-Class")?;
    entry
        .take(MANIFEST_LIMIT)
        .read_to_end(&mut manifest)
        .map_err(|cause| format!("its manifest is damaged: {cause}"))?;
    let manifest = String::from_utf8_lossy(&manifest)
        .to_ascii_lowercase()
        .replace("\r\n", "\n");
    let has = |key| {
        manifest
            .split(['\n', '\r'])
            .take_while(|line| !line.is_empty())
            .any(|line| line.starts_with(key))
    };
    match (has("agent-class:"), has("premain-class:")) {
        (true, _) => Ok(()),
        (false, true) => Err(
            "its manifest has a Premain-Class but no Agent-Class, so it works only with -javaagent"
                .into(),
        ),
        (false, false) => Err("its manifest has no Agent-Class".into()),
    }
}

fn native(file: &File, its_machine: Machine, target: &TargetFs) -> Result<(), String> {
    let program = target
        .process
        .open_guarded(&target.status, &target.status.entry("exe"), OFlag::O_RDONLY)
        .ok();
    if let Some(wanted) = program
        .as_ref()
        .and_then(machine)
        .filter(|&wanted| wanted != its_machine)
    {
        return Err(format!(
            "it is built for another architecture: {}, and the JVM for {}",
            describe(its_machine),
            describe(wanted)
        ));
    }
    let cache = ReadCache::new(file);
    let library = object::File::parse(&cache)
        .map_err(|cause| format!("it is a damaged ELF file: {cause}"))?;
    // The loader needs no section headers, so a library may lack them. The JVM then has the last word.
    let is_opaque =
        library.kind() == object::ObjectKind::Dynamic && library.dynamic_symbol_table().is_none();
    match is_opaque
        || library
            .dynamic_symbols()
            .any(|symbol| !symbol.is_undefined() && symbol.name() == Ok("Agent_OnAttach"))
    {
        true => Ok(()),
        false => Err("it does not export Agent_OnAttach".into()),
    }
}

/// An ELF file's word size and machine number.
type Machine = (u8, u16);

fn machine(file: &File) -> Option<Machine> {
    let mut header = [0; 20];
    file.read_exact_at(&mut header, 0).ok()?;
    header
        .starts_with(b"\x7fELF")
        .then(|| (header[4], u16::from_ne_bytes([header[18], header[19]])))
}

fn describe((_, number): Machine) -> String {
    match number {
        libc::EM_386 => "x86".into(),
        libc::EM_X86_64 => "x86-64".into(),
        libc::EM_ARM => "arm".into(),
        libc::EM_AARCH64 => "aarch64".into(),
        number => format!("ELF machine {number}"),
    }
}

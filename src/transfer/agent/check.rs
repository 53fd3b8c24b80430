//! Checking an agent here, because the JVM's answer to a bad one is a bare number.

use std::fs::File;
use std::io::{self, BufReader, Read};

use nix::fcntl::OFlag;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, FileKind, Object, ObjectKind, ObjectSymbol, ReadCache};

use super::Kind;
use crate::process::TargetFs;

const SIZE_LIMIT: u64 = 1 << 30;
/// Only the manifest's first section matters.
const MANIFEST_LIMIT: u64 = 1 << 20;

/// What an ELF file is built for.
#[derive(Clone, Copy, PartialEq)]
struct Machine {
    is_64_bit: bool,
    number: u16,
}

pub fn agent(file: &File, target: &TargetFs) -> io::Result<Kind> {
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(io::Error::other("it is larger than 1 GiB"));
    }
    let Some(machine) = Machine::of(file) else {
        check_jar(file).map_err(io::Error::other)?;
        return Ok(Kind::Jar);
    };
    check_machine(machine, target).map_err(io::Error::other)?;
    check_entry_point(file).map_err(io::Error::other)?;
    Ok(Kind::Native)
}

fn check_jar(file: &File) -> Result<(), String> {
    let manifest = read_manifest(file)?
        .to_ascii_lowercase()
        .replace("\r\n", "\n");
    let has = |key| {
        let mut first_section = manifest
            .split(['\n', '\r'])
            .take_while(|line| !line.is_empty());
        first_section.any(|line| line.starts_with(key))
    };
    if has("agent-class:") {
        return Ok(());
    }
    if has("premain-class:") {
        return Err(
            "its manifest has a Premain-Class but no Agent-Class, so it works only with -javaagent"
                .into(),
        );
    }
    Err("its manifest has no Agent-Class".into())
}

fn read_manifest(file: &File) -> Result<String, String> {
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(file)) else {
        return Err("it is neither a jar nor a shared library".into());
    };
    let Ok(entry) = archive.by_name("META-INF/MANIFEST.MF") else {
        return Err("it has no manifest, and so no Agent-Class".into());
    };
    let mut manifest = Vec::new();
    match entry.take(MANIFEST_LIMIT).read_to_end(&mut manifest) {
        Ok(_) => Ok(String::from_utf8_lossy(&manifest).into_owned()),
        Err(cause) => Err(format!("its manifest is damaged: {cause}")),
    }
}

fn check_machine(machine: Machine, target: &TargetFs) -> Result<(), String> {
    let name = target.status.entry("exe");
    let program = target
        .process
        .open_guarded(&target.status, &name, OFlag::O_RDONLY);
    match program.ok().as_ref().and_then(Machine::of) {
        Some(wanted) if wanted != machine => Err(format!(
            "it is built for another architecture: {}, and the JVM for {}",
            machine.name(),
            wanted.name()
        )),
        _ => Ok(()),
    }
}

fn check_entry_point(file: &File) -> Result<(), String> {
    let cache = ReadCache::new(file);
    let library = object::File::parse(&cache)
        .map_err(|cause| format!("it is a damaged ELF file: {cause}"))?;
    // The loader needs no section headers, so a library may lack them. The JVM then has the last
    // word.
    if library.kind() == ObjectKind::Dynamic && library.dynamic_symbol_table().is_none() {
        return Ok(());
    }
    let mut exports = library
        .dynamic_symbols()
        .filter(|symbol| !symbol.is_undefined());
    if exports.any(|symbol| symbol.name() == Ok("Agent_OnAttach")) {
        return Ok(());
    }
    Err("it does not export Agent_OnAttach".into())
}

impl Machine {
    fn of(file: &File) -> Option<Self> {
        let cache = ReadCache::new(file);
        match FileKind::parse(&cache).ok()? {
            FileKind::Elf32 => Self::in_header(FileHeader32::<Endianness>::parse(&cache).ok()?),
            FileKind::Elf64 => Self::in_header(FileHeader64::<Endianness>::parse(&cache).ok()?),
            _ => None,
        }
    }

    fn in_header(header: &impl FileHeader) -> Option<Self> {
        Some(Self {
            is_64_bit: header.is_class_64(),
            number: header.e_machine(header.endian().ok()?).0,
        })
    }

    fn name(self) -> String {
        match self.number {
            libc::EM_386 => "x86".into(),
            libc::EM_X86_64 => "x86-64".into(),
            libc::EM_ARM => "arm".into(),
            libc::EM_AARCH64 => "aarch64".into(),
            number => format!("ELF machine {number}"),
        }
    }
}

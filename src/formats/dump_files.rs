//! Reading the thread dumps in a file, however it was saved.

use std::io::{self, Read, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::formats::thread_dump::Parser;
use crate::snapshot::Snapshot;

/// How the names begin of a bundle's files that hold ordinary dumps.
pub(crate) const THREADS_FILE: &str = "threads-";
/// The name of a bundle's file that holds the dump with virtual threads.
pub(crate) const VIRTUAL_THREADS_FILE: &str = "virtual-threads.txt";

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;
const TAR_BLOCK_BYTES: u64 = 512;
const BUFFER_BYTES: usize = 128 << 10;

/// Hands each thread dump in `input` to `each`, in order.
///
/// The input is a dump, a log with dumps in it, either of those gzipped, or a bundle from
/// `Jvm::collect`. Memory use follows the largest dump, not the input.
///
/// A dump that is over a limit, such as that of 1,000,000 threads, fails with
/// [`io::ErrorKind::FileTooLarge`]. Without the feature `bundle`, a bundle fails with
/// [`io::ErrorKind::Unsupported`].
pub fn read_dumps(input: impl Read, each: impl FnMut(Snapshot)) -> io::Result<()> {
    let (start, input) = peek(input)?;
    if !start.starts_with(GZIP_MAGIC) {
        return read_text(input, each);
    }
    let (start, unpacked) = peek(MultiGzDecoder::new(input))?;
    let magic = start.get(TAR_MAGIC_OFFSET..).unwrap_or_default();
    if magic.starts_with(TAR_MAGIC) {
        read_bundle(unpacked, each)
    } else {
        read_text(unpacked, each)
    }
}

#[cfg(not(feature = "bundle"))]
fn read_bundle(_archive: impl Read, _each: impl FnMut(Snapshot)) -> io::Result<()> {
    let reason = "it is a bundle, and rattach was built without the feature \"bundle\"";
    Err(io::Error::new(io::ErrorKind::Unsupported, reason))
}

#[cfg(feature = "bundle")]
fn read_bundle(archive: impl Read, mut each: impl FnMut(Snapshot)) -> io::Result<()> {
    const PATH_LIMIT: u64 = 4096;

    // The latest dump is held back, because the virtual threads that follow it belong to it.
    let mut latest: Option<Snapshot> = None;
    let mut long_path = Vec::new();
    // Unless the entries are raw, the tar crate reads a long path into memory with no limit.
    for entry in tar::Archive::new(archive).entries()?.raw(true) {
        let entry = entry?;
        let entry_type = entry.header().entry_type();
        if entry_type.is_gnu_longname() {
            long_path.clear();
            entry.take(PATH_LIMIT).read_to_end(&mut long_path)?;
            continue;
        }
        let name = if long_path.is_empty() {
            file_name(&entry.path_bytes())
        } else {
            file_name(&long_path)
        };
        long_path.clear();
        if !entry_type.is_file() {
            continue;
        }

        if name.starts_with(THREADS_FILE) {
            read_text(entry, |dump| {
                if let Some(earlier) = latest.replace(dump) {
                    each(earlier);
                }
            })?;
        } else if name == VIRTUAL_THREADS_FILE
            && let Some(latest) = &mut latest
        {
            // Only one dump is added, so that the sum stays within twice the limits.
            read_text(entry, |all| {
                if !latest.coverage.virtual_threads {
                    latest.add_virtual_threads(all);
                }
            })?;
        } else if name.ends_with(".hprof") {
            // The heap dump comes last, and would take long to unpack.
            break;
        }
    }
    if let Some(latest) = latest {
        each(latest);
    }
    Ok(())
}

#[cfg(feature = "bundle")]
fn file_name(path: &[u8]) -> String {
    let path = String::from_utf8_lossy(path);
    let name = path.trim_end_matches('\0').rsplit('/').next();
    name.unwrap_or_default().to_owned()
}

/// Reads UTF-8, or UTF-16 if there is a byte order mark.
fn read_text(input: impl Read, each: impl FnMut(Snapshot)) -> io::Result<()> {
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut parser = Parser::new(each);
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match text.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => parser.write_all(&buffer[..length])?,
            // A gzip file that was cut off holds a dump that was cut off.
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                parser.cut_off();
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    parser.finish()
}

/// The first block of the input, and all of the input.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    let mut first_block = input.by_ref().take(TAR_BLOCK_BYTES);
    first_block.read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

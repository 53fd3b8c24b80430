//! Reading the thread dumps in a file, however it was saved.

use std::io::{self, Read, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::formats::thread_dump::Parser;
use crate::snapshot::Snapshot;

/// How the files of a bundle that hold dumps are named.
pub(crate) const THREADS_FILE: &str = "threads-";
pub(crate) const VIRTUAL_THREADS_FILE: &str = "virtual-threads.txt";
const PATH_LIMIT: u64 = 4096;

/// Hands each thread dump in `input` to `each`, in order.
///
/// The input is a dump, a log with dumps in it, either of those gzipped, or a bundle from
/// [`Jvm::collect`](crate::Jvm::collect). Memory use follows the largest dump, not the input.
///
/// A dump that is over a limit, such as that of 1,000,000 threads, fails with [`io::ErrorKind::FileTooLarge`].
pub fn read_dumps(input: impl Read, each: impl FnMut(Snapshot)) -> io::Result<()> {
    let (start, input) = peek(input)?;
    if !start.starts_with(&[0x1f, 0x8b]) {
        return read_text(input, each);
    }
    let (start, unpacked) = peek(MultiGzDecoder::new(input))?;
    if start.get(257..262) != Some(b"ustar") {
        return read_text(unpacked, each);
    }
    read_bundle(unpacked, each)
}

fn read_bundle(archive: impl Read, mut each: impl FnMut(Snapshot)) -> io::Result<()> {
    let mut last: Option<Snapshot> = None;
    let mut long_path = Vec::new();
    // The library would itself read a long path into memory, however long it is.
    for entry in tar::Archive::new(archive).entries()?.raw(true) {
        let entry = entry?;
        if entry.header().entry_type().is_gnu_longname() {
            long_path.clear();
            entry.take(PATH_LIMIT).read_to_end(&mut long_path)?;
            continue;
        }
        let path = if long_path.is_empty() {
            entry.path_bytes().into_owned()
        } else {
            std::mem::take(&mut long_path)
        };
        let path = String::from_utf8_lossy(&path);
        let name = path
            .trim_end_matches('\0')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        if !entry.header().entry_type().is_file() {
            continue;
        }
        if name.starts_with(THREADS_FILE) {
            read_text(entry, |dump| {
                last.replace(dump).into_iter().for_each(&mut each)
            })?;
        } else if let Some(last) = last.as_mut().filter(|_| name == VIRTUAL_THREADS_FILE) {
            // Only one dump is added, so that the sum stays within twice the limits.
            read_text(entry, |all| {
                if !last.coverage.virtual_threads {
                    last.add_virtual_threads(all);
                }
            })?;
        } else if name.ends_with(".hprof") {
            // It comes last, and is large.
            break;
        }
    }
    last.into_iter().for_each(each);
    Ok(())
}

fn read_text(input: impl Read, each: impl FnMut(Snapshot)) -> io::Result<()> {
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let (mut parser, mut buffer) = (Parser::new(each), vec![0; 128 << 10]);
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
    input.by_ref().take(512).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

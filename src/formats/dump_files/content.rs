//! What one file holds, after any gzip has been taken off.

use std::io::{self, Cursor, Read, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::formats::thread_dump::Parser;
use crate::formats::unread_form::UnreadForm;
use crate::snapshot::Snapshot;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;
/// How much of a file is looked at to say what it is.
const START_BYTES: u64 = 16 << 10;
const BUFFER_BYTES: usize = 128 << 10;

pub enum Found {
    Dumps,
    /// The file is known to be of a form that is not read.
    Refused(UnreadForm),
    /// The text has no dump. Its start may show what it is.
    Nothing(Option<UnreadForm>),
}

pub struct Content<'a> {
    start: Cursor<Vec<u8>>,
    /// The error that ended the start, which comes in its turn.
    failure: Option<io::Error>,
    rest: Box<dyn Read + 'a>,
    pub was_gzipped: bool,
}

impl<'a> Content<'a> {
    pub fn open(input: impl Read + 'a) -> io::Result<Self> {
        let packed = Self::peek(input)?;
        if !packed.start().starts_with(GZIP_MAGIC) {
            return Ok(packed);
        }
        Ok(Self {
            was_gzipped: true,
            ..Self::peek(MultiGzDecoder::new(packed))?
        })
    }

    fn peek(mut input: impl Read + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        let failure = match input.by_ref().take(START_BYTES).read_to_end(&mut start) {
            Ok(_) => None,
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Some(cause),
            Err(cause) => return Err(cause),
        };
        Ok(Self {
            start: Cursor::new(start),
            failure,
            rest: Box::new(input),
            was_gzipped: false,
        })
    }

    /// Passes all but the start through `filter`.
    pub fn filtered<R: Read + 'a>(self, filter: impl FnOnce(Box<dyn Read + 'a>) -> R) -> Self {
        Self {
            rest: Box::new(filter(self.rest)),
            ..self
        }
    }

    pub fn start(&self) -> &[u8] {
        self.start.get_ref()
    }

    pub fn is_zip(&self) -> bool {
        self.start().starts_with(ZIP_MAGIC)
    }

    pub fn is_archive(&self) -> bool {
        let magic = self.start().get(TAR_MAGIC_OFFSET..).unwrap_or_default();
        self.is_zip() || magic.starts_with(TAR_MAGIC)
    }

    pub fn is_heap_dump(&self) -> bool {
        UnreadForm::of_binary(self.start()) == Some(UnreadForm::HEAP_DUMP)
    }

    /// Reads UTF-8, or UTF-16 if there is a byte order mark.
    pub fn read_dumps(mut self, each: &mut dyn FnMut(Snapshot)) -> io::Result<Found> {
        if let Some(form) = UnreadForm::of_binary(self.start()) {
            return Ok(Found::Refused(form));
        }
        let mut has_dump = false;
        let read = parse(&mut self, &mut |dump| {
            has_dump = true;
            each(dump);
        });
        match read {
            Ok(()) if has_dump => Ok(Found::Dumps),
            Ok(()) => Ok(Found::Nothing(UnreadForm::of_text(self.start()))),
            Err(cause) => cause.downcast().map(Found::Refused),
        }
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.start.read(buffer)? {
            0 => match self.failure.take() {
                Some(failure) => Err(failure),
                None => self.rest.read(buffer),
            },
            length => Ok(length),
        }
    }
}

fn parse(input: &mut Content, each: &mut dyn FnMut(Snapshot)) -> io::Result<()> {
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
            // A packed file that was cut off holds a dump that was cut off.
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                parser.cut_off();
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    parser.finish()
}

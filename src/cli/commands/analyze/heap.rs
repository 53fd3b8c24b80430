//! The heap dumps among the files of `analyze`.

use std::fs::File;
use std::io;

use anyhow::{Result, bail};

use crate::cli::Context;
use crate::cli::commands::holders::volunteer_for_oom_killer;
use crate::formats::dump_files::HeapDump;
use crate::inspect::holders::in_plain_file;
use crate::transfer::heap::spool::spool;
use crate::{Analysis, Error, Options};

/// Keeps the newest heap dump, since an analysis is of the last state.
#[derive(Default)]
pub struct HeapDumps {
    count: usize,
    newest: Option<Found>,
}

struct Found {
    /// The time in its header.
    millis: u64,
    plain: crate::Result<File>,
    name: String,
    is_member: bool,
}

impl HeapDumps {
    pub fn add(&mut self, dump: HeapDump, options: &Options) -> io::Result<()> {
        self.count += 1;
        if self
            .newest
            .as_ref()
            .is_some_and(|newest| newest.millis > dump.millis)
        {
            return Ok(());
        }
        // The earlier one may take room that this one needs.
        self.newest = None;
        let plain = match dump.file {
            Some(file) => Ok(file.try_clone()?),
            None => spool(dump.content, options),
        };
        self.newest = Some(Found {
            millis: dump.millis,
            plain,
            name: dump.name.to_owned(),
            is_member: dump.is_member,
        });
        Ok(())
    }

    pub fn add_holders_to(self, analysis: &mut Analysis, context: &Context) -> Result<()> {
        let Some(Found {
            plain,
            name,
            is_member,
            ..
        }) = self.newest
        else {
            return Ok(());
        };
        if self.count > 1 {
            context.console.note(format_args!(
                "of {} heap dumps, the newest is analysed: {name}",
                self.count
            ));
        }
        volunteer_for_oom_killer();
        match plain.and_then(|dump| in_plain_file(&dump, &context.options())) {
            Ok(heap) => analysis.add_holders(heap),
            // The thread dumps beside it are still worth reading.
            Err(error)
                if is_member && analysis.dumps > 0 && !matches!(error, Error::Interrupted) =>
            {
                analysis
                    .unchecked
                    .push(format!("who holds the memory: {error}"));
            }
            Err(error) => bail!(error),
        }
        Ok(())
    }
}

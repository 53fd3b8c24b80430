//! What `analyze` prints, and the verdict of `--check`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::cli::failure::Exit;
use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::report::text::Emphasis;
use crate::{Analysis, FoldedStacks, Report};

const DEADLOCK_EXIT_CODE: u8 = 10;

pub struct Analyzed {
    pub analysis: Analysis,
    /// The stacks that `--folded` prints in place of the analysis.
    pub folded: Option<FoldedStacks>,
    pub check: bool,
}

impl Serialize for Analyzed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.folded {
            Some(folded) => json!({"folded": folded}).serialize(serializer),
            None => self.analysis.serialize(serializer),
        }
    }
}

impl Printable for Analyzed {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        if let Some(folded) = &self.folded {
            return write!(out, "{folded}");
        }
        for line in Report::new(&self.analysis).lines() {
            out.styled(style(line.emphasis), &line.text)?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn closing_note(&self) -> Option<&str> {
        // The analysis says this itself, but folded stacks have no place for it.
        let is_unsaid = self.folded.is_some() && self.analysis.incomplete;
        is_unsaid.then_some("the dump is incomplete: it was cut off")
    }

    fn conclude(self, printed: io::Result<()>) -> Result<()> {
        let has_deadlock = !self.analysis.deadlocks.is_empty();
        let has_read_locks = self.analysis.last.coverage.monitors;
        let unread_locks = self.analysis.last.unread_locks.clone();
        let is_cut = self.analysis.incomplete;
        let lacks_virtual_threads = self.analysis.last.has_only_some_virtual_threads();
        // The process is about to end, and freeing a large dump would take a fifth of its time.
        std::mem::forget(self.analysis);

        // A reader that has seen enough, as in `| head`, must not hide the verdict.
        if let Err(cause) = printed
            && cause.kind() != io::ErrorKind::BrokenPipe
        {
            bail!(cause);
        }
        if self.check && has_deadlock {
            bail!(Exit(DEADLOCK_EXIT_CODE));
        }
        if self.check
            && let Some(reason) = unread_locks
        {
            bail!("no deadlock was found, but the locks could not be read: {reason}");
        }
        if self.check && !has_read_locks {
            bail!("no deadlock was looked for: the dump does not show the locks");
        }
        if self.check && is_cut {
            bail!("no deadlock was found, but the dump is cut off");
        }
        if self.check && lacks_virtual_threads {
            bail!("no deadlock was found, but not all virtual threads could be read");
        }
        Ok(())
    }
}

pub fn style(emphasis: Emphasis) -> Style {
    match emphasis {
        Emphasis::Alarm => AnsiColor::Red.on_default().bold(),
        Emphasis::Warning => AnsiColor::Yellow.on_default().bold(),
        Emphasis::Heading => Style::new().bold(),
        Emphasis::Plain => Style::new(),
    }
}

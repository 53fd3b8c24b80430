//! Undoing what has happened to a dump on its way through a log, a ticket or a web page.
//!
//! Each function gives the text as it was printed, which may be several lines, or `None` if the
//! line shows no sign of that treatment.

mod escapes;
mod markup;
mod reflow;

pub use escapes::{from_escapes, from_record};
pub use markup::from_markup;
pub use reflow::from_paragraph;

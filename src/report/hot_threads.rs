//! The table of the threads that use CPU.

use super::escape_controls;
use crate::snapshot::HotThread;

const FRAMES_SHOWN: usize = 4;

/// A row for each thread, and under it the innermost frames.
pub fn table(threads: &[HotThread]) -> String {
    let mut table = format!("{:>5} {:>8}  {:13}  NAME\n", "CPU%", "TID", "STATE");
    for thread in threads {
        let state = thread.state.map_or("-".into(), |state| state.to_string());
        let name = escape_controls(&thread.name, &[]);
        table += &format!(
            "{:5.1} {:8}  {state:13}  {name}\n",
            thread.cpu_percent, thread.tid
        );
        // The application's innermost frame is shown however deep it lies.
        let own = thread.frames.iter().position(|frame| !frame.is_jdk());
        for (depth, frame) in thread.frames.iter().enumerate() {
            if depth < FRAMES_SHOWN || Some(depth) == own {
                let gap = if depth > FRAMES_SHOWN { "... " } else { "" };
                let frame = escape_controls(&frame.to_string(), &[]);
                table += &format!("{:16}{gap}at {frame}\n", "");
            }
        }
    }
    table
}

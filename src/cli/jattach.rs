//! The command line, banners and exit codes of jattach 2.2, for programs that run it by name.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use super::console::write_stderr;
use super::context::socket_dir;
use super::failure::{Failure, is_closed_pipe};
use super::output::Output;
use crate::attach::{Client, Request, verdict};
use crate::{Cancel, Error, ErrorKind, Options};

const USAGE: &str = concat!(
    "jattach (rattach ",
    env!("CARGO_PKG_VERSION"),
    ")\n\nUsage: jattach <pid> <cmd> [args ...]\n\nCommands:\n",
    "    load  threaddump   dumpheap  setflag    properties\n",
    "    jcmd  inspectheap  datadump  printflag  agentProperties\n",
);

/// jattach has one exit code for all of its own failures.
const FAILED: u8 = 1;

pub fn main(words: &[OsString]) -> u8 {
    let words: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
    let Some(words) = words else {
        write_stderr("The arguments are not valid UTF-8\n");
        return FAILED;
    };
    let [pid, operation, arguments @ ..] = &words[..] else {
        let _ = io::stdout().write_all(USAGE.as_bytes());
        return FAILED;
    };
    let Ok(pid @ 1..) = pid.parse::<u32>() else {
        write_stderr(&format!("{pid} is not a valid process ID\n"));
        return FAILED;
    };
    let outcome = run(pid, operation, arguments);
    Cancel::end_process_if_signalled();
    match outcome {
        Ok(code) => code,
        Err(error) => {
            report(pid, &error);
            FAILED
        }
    }
}

fn run(pid: u32, operation: &str, arguments: &[&str]) -> crate::Result<u8> {
    let options = Options {
        socket_dir: socket_dir(),
        cancel: Cancel::on_fatal_signals(),
        ..Options::default()
    };
    let client = Client::open(&pid.into(), options)?;
    let call = match operation {
        "dumpheap" | "inspectheap" | "load" | "jcmd" => client.open_ended_call(),
        _ => client.call(),
    };
    let [first, second, third] = protocol_arguments(operation, arguments);
    let mut reply = call.send(&Request::new(operation, &[&first, &second, &third]))?;

    let mut out = Output::stdout().map_err(Error::Output)?;
    let mut code = reply.status;
    writeln!(out, "Connected to remote JVM\nJVM response code = {code}").map_err(Error::Output)?;
    if operation == "load" {
        let body = reply.into_bytes()?;
        out.write_all(&body).map_err(Error::Output)?;
        if code == 0 {
            code = verdict::agent_code(&crate::formats::text(&body)).unwrap_or(-1);
        }
    } else {
        reply.copy_to(&mut out)?;
    }
    writeln!(out).map_err(Error::Output)?;
    out.flush().map_err(Error::Output)?;
    Ok(code as u8)
}

/// Fits any number of words into the three arguments of a request. Surplus words are joined into
/// the last, and `jcmd` takes its whole line as the first.
fn protocol_arguments(operation: &str, words: &[&str]) -> [String; 3] {
    if operation == "jcmd" {
        return [words.join(" "), String::new(), String::new()];
    }
    let word = |index: usize| words.get(index).copied().unwrap_or_default().to_owned();
    [
        word(0),
        word(1),
        words.get(2..).unwrap_or_default().join(" "),
    ]
}

fn report(pid: u32, error: &Error) {
    let never_started =
        error.kind() == ErrorKind::Unattachable || matches!(error, Error::HandshakeTimeout { .. });
    if matches!(error, Error::NoProcess { .. }) {
        write_stderr(&format!("Process {pid} not found\n"));
    } else if never_started && !io::stderr().is_terminal() {
        // A profiler compares its stderr with this very line, so only a terminal is told the cause.
        write_stderr("Could not start attach mechanism: No such file or directory\n");
    } else if !is_closed_pipe(error) {
        write_stderr(&Failure::from(error).text());
    }
}

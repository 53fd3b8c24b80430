//! The command line, banners and exit codes of jattach 2.2, for programs that run it by name.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use crate::{Error, ErrorKind, Jvm, Options};

use super::failure;
use super::output::Output;

const USAGE: &str = concat!(
    "jattach (rattach ",
    env!("CARGO_PKG_VERSION"),
    ")\n\nUsage: jattach <pid> <cmd> [args ...]\n\nCommands:\n",
    "    load  threaddump   dumpheap  setflag    properties\n",
    "    jcmd  inspectheap  datadump  printflag  agentProperties\n",
);

pub fn main(words: &[OsString]) -> u8 {
    let complain = |text: &str| io::stderr().write_all(text.as_bytes()).map_or(1, |()| 1);
    let Some(words) = words
        .iter()
        .map(|word| word.to_str())
        .collect::<Option<Vec<_>>>()
    else {
        return complain("The arguments are not valid UTF-8\n");
    };
    let [pid, verb, arguments @ ..] = &words[..] else {
        return io::stdout().write_all(USAGE.as_bytes()).map_or(1, |()| 1);
    };
    let Some(pid) = pid.parse().ok().filter(|&pid| pid > 0) else {
        return complain(&format!("{pid} is not a valid process ID\n"));
    };
    run(pid, verb, arguments).unwrap_or_else(|error| {
        let never_started = error.kind() == ErrorKind::Unattachable
            || matches!(error, Error::HandshakeTimeout { .. });
        complain(&match error {
            Error::NoProcess { .. } => format!("Process {pid} not found\n"),
            // A profiler compares its stderr with this very line, so only a terminal is told the cause.
            _ if never_started && !io::stderr().is_terminal() => {
                "Could not start attach mechanism: No such file or directory\n".into()
            }
            _ if failure::is_closed_pipe(&error) => String::new(),
            _ => failure::lines(&error.to_string(), error.hint().as_deref()),
        })
    })
}

fn run(pid: u32, verb: &str, arguments: &[&str]) -> crate::Result<u8> {
    let (own, joined) = arguments.split_at(if verb == "jcmd" {
        0
    } else {
        arguments.len().min(2)
    });
    let joined = joined.join(" ");
    let mut given = own.iter().copied().chain([&*joined]);
    let jvm = Jvm::open_with(
        &pid.into(),
        Options {
            socket_dir: super::socket_dir(),
            ..Options::default()
        },
    )?;
    let reply = jvm.raw_request(
        verb,
        std::array::from_fn(|_| given.next().unwrap_or_default()),
    )?;

    let mut out = Output::stdout().map_err(Error::Output)?;
    let mut code = reply.status();
    writeln!(out, "Connected to remote JVM\nJVM response code = {code}").map_err(Error::Output)?;
    if verb == "load" {
        let mut body = Vec::new();
        reply.copy_to(&mut body)?;
        out.write_all(&body).map_err(Error::Output)?;
        if code == 0 {
            code = crate::decode_text(&body)
                .trim()
                .trim_start_matches("return code: ")
                .parse()
                .unwrap_or(-1);
        }
    } else {
        reply.copy_to(&mut out)?;
    }
    writeln!(out)
        .and_then(|()| out.flush())
        .map_err(Error::Output)?;
    Ok(code as u8)
}

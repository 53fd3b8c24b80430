//! Which values of properties, options, flags, arguments and variables a bundle keeps.

use std::net::{IpAddr, SocketAddr};

use super::{Evidence, MASK, shapes};
use crate::formats::flags::FlagValue;

const HARMLESS_PROPERTIES: &[&str] = &[
    "file.encoding",
    "file.separator",
    "java.awt.headless",
    "java.class.version",
    "java.home",
    "java.net.preferIPv4Stack",
    "java.runtime.name",
    "java.runtime.version",
    "java.specification.name",
    "java.specification.vendor",
    "java.specification.version",
    "java.vendor",
    "java.vendor.url",
    "java.vendor.url.bug",
    "java.vendor.version",
    "java.version",
    "java.version.date",
    "java.vm.compressedOopsMode",
    "java.vm.info",
    "java.vm.name",
    "java.vm.specification.name",
    "java.vm.specification.vendor",
    "java.vm.specification.version",
    "java.vm.vendor",
    "java.vm.version",
    "jdk.debug",
    "jdk.nio.maxCachedBufferSize",
    "jdk.virtualThreadScheduler.maxPoolSize",
    "jdk.virtualThreadScheduler.parallelism",
    "line.separator",
    "native.encoding",
    "os.arch",
    "os.name",
    "os.version",
    "path.separator",
    "stderr.encoding",
    "stdin.encoding",
    "stdout.encoding",
    "sun.arch.data.model",
    "sun.cpu.endian",
    "sun.io.unicode.encoding",
    "sun.java.launcher",
    "sun.jnu.encoding",
    "sun.management.compiler",
    "user.country",
    "user.language",
    "user.timezone",
];

/// Flags whose text is one of a few words. Numbers and switches are always harmless.
const HARMLESS_FLAGS: &[&str] = &[
    "NativeMemoryTracking",
    "ShenandoahGCHeuristics",
    "ShenandoahGCMode",
    "CompilationMode",
];

/// Options whose value names only modules, packages or a mode.
const HARMLESS_OPTIONS: &[&str] = &[
    "--add-exports",
    "--add-modules",
    "--add-opens",
    "--add-reads",
    "--enable-native-access",
    "--illegal-access",
    "-Xshare",
    "-verbose",
];
/// The launcher's options that have no value in the same word, apart from those that start with `-X` or `--`.
const PLAIN_OPTIONS: &[&str] = &[
    "-classpath",
    "-client",
    "-cp",
    "-da",
    "-dsa",
    "-ea",
    "-esa",
    "-jar",
    "-m",
    "-p",
    "-server",
    "-verbose",
];
const HARMLESS_DEBUGGER_OPTIONS: &[&str] = &[
    "transport",
    "server",
    "suspend",
    "address",
    "quiet",
    "timeout",
];

/// A value that has been taken out.
pub struct Masked {
    pub value: String,
    /// Whether its name calls it a password, a key or the like.
    pub is_credential: bool,
}

/// Masks the values that are not known to be harmless, and gives them.
pub fn mask(evidence: &mut Evidence) -> Vec<Masked> {
    let mut masker = Masker::default();
    for (key, value) in evidence.properties.iter_mut().flatten() {
        *value = masker.property(key, value);
    }
    for flag in evidence.flags.iter_mut().flatten() {
        if let FlagValue::Text(value) = &mut flag.value
            && !HARMLESS_FLAGS.contains(&&*flag.name)
        {
            *value = masker.value(&flag.name, value);
        }
    }
    let mut previous = String::new();
    for option in &mut evidence.launch.options {
        let shown = masker.option(&previous, option);
        previous = std::mem::replace(option, shown);
    }
    let mut previous = String::new();
    for argument in &mut evidence.launch.arguments {
        let name = if previous.starts_with('-') && !previous.contains('=') {
            &previous
        } else {
            ""
        };
        let shown = masker.value(name, argument);
        previous = std::mem::replace(argument, shown);
    }
    for variable in &mut evidence.environment {
        *variable = match variable.split_once('=') {
            Some((name, value)) => format!("{name}={}", masker.value(name, value)),
            None => masker.value("", variable),
        };
    }
    masker.masked
}

/// A switch, or an address that is the same on every machine.
pub fn is_harmless_anywhere(value: &str) -> bool {
    let host = match value.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => value,
    };
    let address = value
        .parse::<IpAddr>()
        .or_else(|_| value.parse::<SocketAddr>().map(|socket| socket.ip()));
    matches!(value, "" | "true" | "false")
        || host == "localhost"
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

#[derive(Default)]
struct Masker {
    masked: Vec<Masked>,
}

impl Masker {
    /// What is shown of a value.
    fn value(&mut self, name: &str, value: &str) -> String {
        let is_credential = shapes::names_a_credential(name);
        if value.is_empty() || is_harmless_anywhere(value) && !is_credential {
            return value.to_owned();
        }
        self.masked.push(Masked {
            value: value.to_owned(),
            is_credential,
        });
        MASK.to_owned()
    }

    fn property(&mut self, key: &str, value: &str) -> String {
        if HARMLESS_PROPERTIES.contains(&key) {
            value.to_owned()
        } else {
            self.value(key, value)
        }
    }

    fn option(&mut self, previous: &str, option: &str) -> String {
        if HARMLESS_OPTIONS.contains(&previous) && previous.starts_with("--") {
            return option.to_owned();
        }
        if let Some((key, value)) = option
            .strip_prefix("-D")
            .and_then(|property| property.split_once('='))
        {
            return format!("-D{key}={}", self.property(key, value));
        }
        if let Some(flag) = option.strip_prefix("-XX:") {
            return match flag.split_once('=') {
                Some((name, value)) if !HARMLESS_FLAGS.contains(&name) && !is_size(value) => {
                    format!("-XX:{name}={}", self.value(name, value))
                }
                _ => option.to_owned(),
            };
        }
        let is_known = ["-X", "-D", "--"]
            .iter()
            .any(|start| option.starts_with(start));
        let Some(at) = option.find([':', '=']).filter(|_| option.starts_with('-')) else {
            return if is_known || PLAIN_OPTIONS.contains(&option) {
                option.to_owned()
            } else {
                self.value("", option)
            };
        };
        let (name, value) = (&option[..at], &option[at + 1..]);
        let shown = match name {
            "-javaagent" | "-agentpath" | "-agentlib" => self.agent(value),
            "-Xrunjdwp" => self.debugger_options(value),
            "-Xlog" => self.log(value),
            _ if HARMLESS_OPTIONS.contains(&name) => value.to_owned(),
            _ => self.value(name, value),
        };
        format!("{}{shown}", &option[..=at])
    }

    /// Keeps the file's name out of `directory/file=options`.
    fn agent(&mut self, agent: &str) -> String {
        let (path, options) = agent.split_once('=').unwrap_or((agent, ""));
        let mut shown = match path.rsplit_once('/') {
            Some((dir, file)) => format!("{}/{file}", self.value("", dir)),
            None => path.to_owned(),
        };
        if !options.is_empty() {
            shown.push('=');
            shown += &if path == "jdwp" {
                self.debugger_options(options)
            } else {
                self.value("", options)
            };
        }
        shown
    }

    fn debugger_options(&mut self, options: &str) -> String {
        let is_harmless = |option: &str| {
            option
                .split_once('=')
                .is_some_and(|(key, _)| HARMLESS_DEBUGGER_OPTIONS.contains(&key))
        };
        if options.split(',').all(is_harmless) {
            options.to_owned()
        } else {
            self.value("", options)
        }
    }

    /// Keeps the selectors out of `selectors:output:decorators:options`, and the rest unless the output is a file.
    fn log(&mut self, log: &str) -> String {
        match log.split_once(':') {
            Some((selectors, rest))
                if !matches!(rest.split(':').next(), Some("" | "stdout" | "stderr")) =>
            {
                format!("{selectors}:{}", self.value("", rest))
            }
            _ => log.to_owned(),
        }
    }
}

fn is_size(value: &str) -> bool {
    value
        .trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G'])
        .parse::<f64>()
        .is_ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_keep_only_what_is_harmless() {
        for (option, shown) in [
            ("-Xmx2g", "-Xmx2g"),
            ("-XX:+UseG1GC", "-XX:+UseG1GC"),
            ("-XX:MaxRAMPercentage=75.0", "-XX:MaxRAMPercentage=75.0"),
            ("-XX:OnError=curl -u a:b", "-XX:OnError=***"),
            ("-Duser.timezone=UTC", "-Duser.timezone=UTC"),
            ("-Dpin=1234", "-Dpin=***"),
            ("-Dbind=[::1]:80", "-Dbind=[::1]:80"),
            ("-Dpassword=localhost", "-Dpassword=***"),
            ("-Djdbc.url=user:pw@127.0.0.1", "-Djdbc.url=***"),
            ("-javaagent:/opt/a.jar=key=1", "-javaagent:***/a.jar=***"),
            (
                "-agentlib:jdwp=server=y,address=*:5005",
                "-agentlib:jdwp=server=y,address=*:5005",
            ),
            (
                "-agentlib:jdwp=server=y,launch=run pw",
                "-agentlib:jdwp=***",
            ),
            ("-Xlog:gc*=debug:stdout:time", "-Xlog:gc*=debug:stdout:time"),
            (
                "-Xlog:gc*,safepoint:file=/a/b:time",
                "-Xlog:gc*,safepoint:***",
            ),
            (
                "--add-opens=java.base/java.io=ALL-UNNAMED",
                "--add-opens=java.base/java.io=ALL-UNNAMED",
            ),
            ("/lib/a.jar", "***"),
            ("-word", "***"),
        ] {
            assert_eq!(super::Masker::default().option("", option), shown);
        }
    }
}

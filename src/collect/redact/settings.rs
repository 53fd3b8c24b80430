//! Which values of properties, options, flags, arguments and variables a bundle keeps.

use std::net::{IpAddr, SocketAddr};

use super::harmless::{
    HARMLESS_DEBUGGER_OPTIONS, HARMLESS_FLAGS, HARMLESS_OPTIONS, HARMLESS_PROPERTIES, PLAIN_OPTIONS,
};
use super::{Evidence, MASK, shapes};
use crate::formats::flags::FlagValue;
use crate::formats::starts_with_any;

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
        // In `--password x` the argument before a value is its name.
        let has_name = previous.starts_with('-') && !previous.contains('=');
        let name = if has_name { &previous } else { "" };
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
    if matches!(value, "" | "true" | "false") || host == "localhost" {
        return true;
    }
    let address = match value.parse::<SocketAddr>() {
        Ok(socket) => Ok(socket.ip()),
        Err(_) => value.parse::<IpAddr>(),
    };
    address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Each method gives what is shown of a setting, and records the values that it takes out.
#[derive(Default)]
struct Masker {
    masked: Vec<Masked>,
}

impl Masker {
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
        if let Some(property) = option.strip_prefix("-D")
            && let Some((key, value)) = property.split_once('=')
        {
            return format!("-D{key}={}", self.property(key, value));
        }
        if let Some(flag) = option.strip_prefix("-XX:") {
            return format!("-XX:{}", self.flag(flag));
        }
        if option.starts_with('-')
            && let Some(separator) = option.find([':', '='])
        {
            return self.option_with_value(option, separator);
        }
        if starts_with_any(option, &["-X", "-D", "--"]) || PLAIN_OPTIONS.contains(&option) {
            return option.to_owned();
        }
        self.value("", option)
    }

    fn flag(&mut self, flag: &str) -> String {
        let Some((name, value)) = flag.split_once('=') else {
            return flag.to_owned();
        };
        if HARMLESS_FLAGS.contains(&name) || is_number(value) {
            return flag.to_owned();
        }
        format!("{name}={}", self.value(name, value))
    }

    fn option_with_value(&mut self, option: &str, separator: usize) -> String {
        let name = &option[..separator];
        let value = &option[separator + 1..];
        let shown = match name {
            "-javaagent" | "-agentpath" | "-agentlib" => self.agent(value),
            "-Xrunjdwp" => self.debugger_options(value),
            "-Xlog" => self.log(value),
            _ if HARMLESS_OPTIONS.contains(&name) => value.to_owned(),
            _ => self.value(name, value),
        };
        format!("{}{shown}", &option[..=separator])
    }

    /// Of `directory/file=options`, keeps the file's name and harmless options of the debugger.
    fn agent(&mut self, agent: &str) -> String {
        let (path, options) = agent.split_once('=').unwrap_or((agent, ""));
        let shown_path = match path.rsplit_once('/') {
            Some((dir, file)) => format!("{}/{file}", self.value("", dir)),
            None => path.to_owned(),
        };
        if options.is_empty() {
            shown_path
        } else if path == "jdwp" {
            format!("{shown_path}={}", self.debugger_options(options))
        } else {
            format!("{shown_path}={}", self.value("", options))
        }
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

    /// Of `selectors:output:decorators:options`, keeps the selectors, and the rest unless the
    /// output is a file.
    fn log(&mut self, log: &str) -> String {
        let Some((selectors, rest)) = log.split_once(':') else {
            return log.to_owned();
        };
        let output = rest.split(':').next();
        if matches!(output, Some("" | "stdout" | "stderr")) {
            return log.to_owned();
        }
        format!("{selectors}:{}", self.value("", rest))
    }
}

/// Whether a flag's value is a number, which may have a fraction or a unit.
fn is_number(value: &str) -> bool {
    let digits = value.trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G']);
    digits.parse::<f64>().is_ok()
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

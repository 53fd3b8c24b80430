//! Reading and setting flags.

use std::cell::OnceCell;

use serde::Serialize;

use super::Call;
use crate::error::{Error, Result};
use crate::formats::flags::{self, Flag, FlagValue};
use crate::formats::size::parse_size;

/// A flag before and after it was set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FlagChange {
    /// The flag's name.
    pub name: String,
    /// Its value before.
    pub old: FlagValue,
    /// Its value as read back from the JVM.
    pub new: FlagValue,
}

impl Call<'_> {
    pub fn flag(&self, name: &str) -> Result<FlagValue> {
        self.flag_or_listed(name, &OnceCell::new())
    }

    pub fn flag_values(&self, names: &[String]) -> Result<Vec<FlagValue>> {
        let listing = OnceCell::new();
        names
            .iter()
            .map(|name| self.flag_or_listed(name, &listing))
            .collect()
    }

    fn flag_or_listed(&self, name: &str, listing: &OnceCell<Vec<Flag>>) -> Result<FlagValue> {
        let reply = match self.text("printflag", &[name]) {
            Ok(reply) => reply,
            // From JDK 26 on, the listing has locked flags that `printflag` denies.
            Err(Error::Refused { .. }) => {
                let listed = listing.get_or_init(|| self.flags().unwrap_or_default());
                return Ok(find(listed, name)?.value.clone());
            }
            Err(error) => return Err(error),
        };
        let cut = Error::CutShort {
            pid: self.client.pid(),
            reason: "it is not a whole flag",
        };
        FlagValue::from_option(name, &reply).ok_or(cut)
    }

    pub fn flags(&self) -> Result<Vec<Flag>> {
        Ok(flags::parse_listing(
            &self.text("jcmd", &["VM.flags -all"])?,
        ))
    }

    pub fn set_flag(&self, name: &str, value: &str) -> Result<FlagChange> {
        let refused = |reason| Error::Refused {
            operation: "setflag".into(),
            reason,
        };
        let flag = find(&self.flags()?, name)?.clone();
        if !flag.writable {
            return Err(Error::FixedFlag { name: flag.name });
        }
        // The JVM reads as much of a number as it likes, so it gets only values that we have
        // checked.
        let wanted = parse_value(&flag, value)?;
        let sent = match wanted {
            // JDK 8 takes only 1 and 0.
            FlagValue::Bool(on) => u8::from(on).to_string(),
            _ => wanted.to_string(),
        };
        self.text("setflag", &[name, &sent])?;
        let new = self.flag(name)?;
        if new.to_string() != wanted.to_string() {
            return Err(refused(format!("{name} reads back as {new}, not {wanted}")));
        }
        Ok(FlagChange {
            name: flag.name,
            old: flag.value,
            new: wanted,
        })
    }
}

/// Picks a flag by name. The error suggests the nearest name.
pub fn find<'a>(flags: &'a [Flag], name: &str) -> Result<&'a Flag> {
    match flags.iter().find(|flag| flag.name == name) {
        Some(flag) => Ok(flag),
        None => Err(Error::UnknownFlag {
            name: name.to_owned(),
            similar: nearest_name(flags, name),
        }),
    }
}

fn nearest_name(flags: &[Flag], name: &str) -> Option<String> {
    let typed = name
        .trim_start_matches("-XX:")
        .trim_start_matches(['+', '-'])
        .to_lowercase();
    let mut candidates = Vec::new();
    for flag in flags {
        let known = flag.name.to_lowercase();
        let distance = strsim::osa_distance(&typed, &known);
        let is_misspelt = distance <= 1 + typed.len() / 5;
        let is_part = typed.len() > 4 && known.contains(&typed);
        if is_misspelt || is_part {
            candidates.push((distance, &flag.name));
        }
    }
    let (_, nearest) = candidates.into_iter().min()?;
    Some(nearest.clone())
}

fn parse_value(flag: &Flag, text: &str) -> Result<FlagValue> {
    let wrong = |expected: &str| {
        Err(Error::BadArgument(format!(
            "'{text}' is no value for {}, which takes {expected}",
            flag.name
        )))
    };
    match flag.value {
        FlagValue::Text(_) => Ok(FlagValue::Text(text.to_owned())),
        FlagValue::Bool(_) => match &*text.to_ascii_lowercase() {
            "true" | "1" => Ok(FlagValue::Bool(true)),
            "false" | "0" => Ok(FlagValue::Bool(false)),
            _ => wrong("true or false"),
        },
        FlagValue::Double(_) => match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(FlagValue::Double(number)),
            _ => wrong("a number"),
        },
        FlagValue::Integer(_) => match parse_size(text) {
            Some(number) if fits(number, &flag.type_name) => Ok(FlagValue::Integer(number)),
            _ => wrong(&format!(
                "a whole number that fits its type ({}), such as 40 or 32m",
                flag.type_name
            )),
        },
    }
}

fn fits(number: i128, type_name: &str) -> bool {
    match type_name {
        "int" => i32::try_from(number).is_ok(),
        "uint" => u32::try_from(number).is_ok(),
        "intx" => i64::try_from(number).is_ok(),
        _ => u64::try_from(number).is_ok(),
    }
}

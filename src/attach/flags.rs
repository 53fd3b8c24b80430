//! Reading and setting flags.

use serde::Serialize;

use crate::attach::Call;
use crate::error::{Error, Result};
use crate::formats::flags::{self, Flag, FlagValue};
use crate::formats::size::parse_size;
use crate::jvm::Jvm;

/// A flag before and after it was set.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlagChange {
    /// The flag's name.
    pub name: String,
    /// Its value before.
    pub old: FlagValue,
    /// Its value as read back from the JVM.
    pub new: FlagValue,
}

impl Jvm {
    /// The value of one flag. Its type is inferred from the text; [`Jvm::flags`] has the declared one.
    pub fn flag(&self, name: &str) -> Result<FlagValue> {
        self.client.call().brief().flag(name)
    }

    /// Every flag that is not locked, by name.
    pub fn flags(&self) -> Result<Vec<Flag>> {
        self.client
            .call_within(crate::attach::REPLY_TIMEOUT)
            .flags()
    }

    /// Sets a flag and reads it back. Takes `true` and `false`, and sizes such as `32m`, on every JDK.
    pub fn set_flag(&self, name: &str, value: &str) -> Result<FlagChange> {
        let call = self.client.call_within(crate::attach::REPLY_TIMEOUT);
        let current = |flags: &[Flag]| Flag::find(flags, name).cloned();
        let refused = |reason| Error::Refused {
            operation: "setflag".into(),
            reason,
        };
        let flag = current(&call.flags()?)?;
        if !flag.writable {
            return Err(refused(format!(
                "flag '{name}' cannot be changed while the JVM runs; `printflag --writable` lists those that can"
            )));
        }
        // The JVM reads as much of a number as it likes, so it gets only values that we have checked.
        let wanted = parse_value(&flag, value)?;
        let sent = if let FlagValue::Bool(on) = wanted {
            u8::from(on).to_string()
        } else {
            wanted.to_string()
        };
        call.text("setflag", &[name, &sent])?;
        let new = call.flag(name)?;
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

impl Flag {
    /// Picks a flag by name. The error suggests the nearest name.
    pub fn find<'a>(flags: &'a [Flag], name: &str) -> Result<&'a Flag> {
        flags
            .iter()
            .find(|flag| flag.name == name)
            .ok_or_else(|| unknown(name, flags))
    }
}

impl Call<'_> {
    pub(crate) fn flag(&self, name: &str) -> Result<FlagValue> {
        match self.text("printflag", &[name]) {
            Ok(reply) => FlagValue::from_option(name, &reply).ok_or(Error::CutShort {
                pid: self.client.process.pid(),
                reason: "it is not a whole flag",
            }),
            // From JDK 26 on, the listing has locked flags that `printflag` denies.
            Err(Error::Refused { .. }) => Ok(Flag::find(&self.flags().unwrap_or_default(), name)?
                .value
                .clone()),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn flags(&self) -> Result<Vec<Flag>> {
        Ok(flags::parse_listing(
            &self.text("jcmd", &["VM.flags -all"])?,
        ))
    }
}

fn unknown(name: &str, flags: &[Flag]) -> Error {
    let typed = name
        .trim_start_matches("-XX:")
        .trim_start_matches(['+', '-'])
        .to_lowercase();
    let distances = flags.iter().map(|flag| {
        let known = flag.name.to_lowercase();
        let distance = strsim::osa_distance(&typed, &known);
        (distance <= 1 + typed.len() / 5 || typed.len() > 4 && known.contains(&typed))
            .then_some((distance, &flag.name))
    });
    Error::UnknownFlag {
        name: name.to_owned(),
        similar: distances.flatten().min().map(|(_, name)| name.clone()),
    }
}

fn parse_value(flag: &Flag, text: &str) -> Result<FlagValue> {
    let (value, expected) = match flag.value {
        FlagValue::Text(_) => return Ok(FlagValue::Text(text.to_owned())),
        FlagValue::Bool(_) => match &*text.to_ascii_lowercase() {
            "true" | "1" => return Ok(FlagValue::Bool(true)),
            "false" | "0" => return Ok(FlagValue::Bool(false)),
            _ => (None, "true or false".to_owned()),
        },
        FlagValue::Double(_) => (
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(FlagValue::Double),
            "a number".to_owned(),
        ),
        FlagValue::Integer(_) => {
            let (min, max): (i128, i128) = match &*flag.type_name {
                "int" => (i32::MIN.into(), i32::MAX.into()),
                "uint" => (0, u32::MAX.into()),
                "intx" => (i64::MIN.into(), i64::MAX.into()),
                _ => (0, u64::MAX.into()),
            };
            let number = parse_size(text).filter(|number| (min..=max).contains(number));
            (
                number.map(FlagValue::Integer),
                format!(
                    "a whole number that fits its type ({}), such as 40 or 32m",
                    flag.type_name
                ),
            )
        }
    };
    value.ok_or_else(|| {
        Error::BadArgument(format!(
            "'{text}' is no value for {}, which takes {expected}",
            flag.name
        ))
    })
}

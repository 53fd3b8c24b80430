//! `properties` and `agentProperties`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::cli::Context;
use crate::cli::output::{Output, one_line};
use crate::cli::printer::Printable;
use crate::{Error, Jvm};

#[derive(clap::Args)]
pub struct Args {
    /// Print only this property's bare value
    key: Option<String>,
}

#[derive(Serialize)]
pub struct Properties {
    properties: BTreeMap<String, String>,
    #[serde(skip)]
    bare: bool,
}

impl Args {
    pub fn run(
        &self,
        context: &Context,
        fetch: fn(&Jvm) -> crate::Result<BTreeMap<String, String>>,
    ) -> Result<Properties> {
        let mut properties = fetch(&context.jvm()?)?;
        if let Some(key) = &self.key {
            properties.retain(|name, _| name == key);
            if properties.is_empty() {
                bail!(Error::UnknownProperty { key: key.clone() });
            }
        }
        Ok(Properties {
            properties,
            bare: self.key.is_some(),
        })
    }
}

impl Printable for Properties {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for (key, value) in &self.properties {
            if self.bare {
                writeln!(out, "{value}")?;
            } else {
                writeln!(out, "{}={}", one_line(key), one_line(value))?;
            }
        }
        Ok(())
    }
}

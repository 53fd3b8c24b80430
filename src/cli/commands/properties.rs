use std::collections::BTreeMap;
use std::io::Write;

use crate::{Error, Jvm};
use anyhow::Result;
use serde_json::json;

use crate::cli::Context;
use crate::cli::output::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// Print only this property's bare value
    key: Option<String>,
}

impl Args {
    pub fn run(
        self,
        context: &mut Context,
        fetch: fn(&Jvm) -> crate::Result<BTreeMap<String, String>>,
    ) -> Result<()> {
        let all = fetch(&context.jvm()?)?;
        let Some(key) = self.key else {
            return context.print(json!({"properties": all}), |out| {
                all.iter().try_for_each(|(key, value)| {
                    writeln!(out, "{}={}", one_line(key), one_line(value))
                })
            });
        };
        let value = all
            .get(&key)
            .ok_or_else(|| Error::UnknownProperty { key: key.clone() })?;
        context.print(json!({"properties": {key: value}}), |out| {
            writeln!(out, "{value}")
        })
    }
}

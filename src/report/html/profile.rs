//! The page of a profile.

use std::io;

use askama::Template;
use serde::Serialize;

use super::Script;
use super::stacks::Stacks;
use crate::report::escape_controls;

/// A flame graph and a table of methods.
pub struct ProfilePage<'a>(Page<'a>);

#[derive(Template)]
#[template(path = "profile.html")]
struct Page<'a> {
    title: String,
    summary: Vec<String>,
    data: Samples<'a>,
    script: Script,
}

#[derive(Default, Serialize)]
struct Samples<'a> {
    #[serde(flatten)]
    stacks: Stacks<'a>,
    /// Each stack's time, in any unit. The page shows only shares.
    weights: Vec<u64>,
}

impl<'a> ProfilePage<'a> {
    /// The lines of `summary` go under the heading.
    pub fn new(subject: &str, summary: &[String]) -> Self {
        let shown = |line: &str| escape_controls(line, &[]);
        Self(Page {
            title: format!("Profile of {}", shown(subject)),
            summary: summary.iter().map(|line| shown(line)).collect(),
            data: Samples::default(),
            script: Script::of(&[include_str!("../page/profile.js")]),
        })
    }

    /// Adds a stack under `root`, such as a pool or `GC`. Its methods come innermost first, each
    /// with whether it is the application's.
    pub fn add(
        &mut self,
        root: &'a str,
        methods: impl IntoIterator<Item = (&'a str, bool)>,
        weight: u64,
    ) {
        let Samples { stacks, weights } = &mut self.0.data;
        let mut frames = Vec::new();
        for (method, is_own) in methods.into_iter().chain([(root, false)]) {
            frames.push(stacks.frame(method, "", || is_own));
        }
        stacks.add(frames);
        weights.push(weight);
    }

    pub fn write(&self, mut out: impl io::Write) -> io::Result<()> {
        self.0.write_into(&mut out)?;
        out.flush()
    }
}

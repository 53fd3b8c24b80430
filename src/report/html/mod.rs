//! Pages that need no other file. The templates escape all text, and the scripts in `page/` build
//! elements without ever parsing markup.

mod analysis;
mod cards;
mod dumps;
mod profile;
mod stacks;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

pub use profile::ProfilePage;

const STYLE: &str = include_str!("../page/page.css");

/// The modules that every page has.
const COMMON_MODULES: &[&str] = &[
    include_str!("../page/dom.js"),
    include_str!("../page/route.js"),
    include_str!("../page/stacks.js"),
    include_str!("../page/query.js"),
    include_str!("../page/flame.js"),
];

/// A page's modules as one. They share a scope there, so their top-level names must differ.
struct Script {
    text: String,
}

impl Script {
    /// A module must come after those whose values it uses while it loads.
    fn of(modules: &[&str]) -> Self {
        let mut text = String::new();
        for module in COMMON_MODULES.iter().chain(modules) {
            for line in module.lines().filter(|line| !line.starts_with("import ")) {
                text.push_str(line);
                text.push('\n');
            }
        }
        Self { text }
    }

    /// The page's Content-Security-Policy lets only the script with this hash run.
    fn hash(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(&self.text))
    }
}

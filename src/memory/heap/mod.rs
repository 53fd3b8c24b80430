//! The Java heap, and the metadata that describes its objects.

mod classes;
mod collections;
mod methods;
mod objects;
mod zgc;

pub use collections::{Collections, Period};
pub use methods::{Method, Methods};
pub use objects::{Object, Objects};

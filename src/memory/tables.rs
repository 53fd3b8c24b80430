//! HotSpot's own description of its structs: each field's place, each type's size, and its constants.

use foldhash::HashMap;

use super::Read;
use super::pages::{Address, Memory};
use super::symbols::Library;
use crate::error::{Error, Result};

const MOST_ENTRIES: u64 = 10_000;
const LONGEST_NAME: usize = 512;

/// Where a field is: its offset, or its address if it is static.
#[derive(Clone, Copy, Debug, Default)]
pub struct Field {
    pub at: u64,
    /// Its size in bytes, if it is a number or a pointer.
    pub size: usize,
}

/// Each lookup takes `|`-separated names, since fields move and are renamed between releases.
pub struct Tables {
    pid: u32,
    fields: HashMap<String, (u64, String)>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, u64>,
}

impl Tables {
    pub fn read(memory: &Memory, library: &Library, pid: u32) -> Read<Self> {
        let name = |pointer| {
            Some(memory.c_string(pointer)?)
                .filter(|name| name.len() < LONGEST_NAME)
                .ok_or("its tables are damaged")
        };
        let mut tables = Self {
            pid,
            fields: HashMap::default(),
            sizes: HashMap::default(),
            constants: HashMap::default(),
        };
        for [owner, field, kind, is_static, offset, address] in rows(
            memory,
            library,
            "Struct",
            [
                "TypeName",
                "FieldName",
                "TypeString",
                "IsStatic",
                "Offset",
                "Address",
            ],
        )? {
            let at = if is_static as u32 == 0 {
                offset
            } else {
                address
            };
            tables.fields.insert(
                format!("{}::{}", name(owner)?, name(field)?),
                (at, name(kind)?),
            );
        }
        for [kind, size] in rows(memory, library, "Type", ["TypeName", "Size"])? {
            tables.sizes.insert(name(kind)?, size);
        }
        for [constant, value] in rows(memory, library, "IntConstant", ["Name", "Value"])? {
            tables
                .constants
                .insert(name(constant)?, value as i32 as u64);
        }
        for [constant, value] in rows(memory, library, "LongConstant", ["Name", "Value"])? {
            tables.constants.insert(name(constant)?, value);
        }
        Ok(tables)
    }

    pub fn optional(&self, names: &str) -> Option<Field> {
        let (at, kind) = first(&self.fields, names)?;
        let size = match kind
            .trim_start_matches("const ")
            .trim_start_matches("volatile ")
        {
            "signed char" | "unsigned char" | "uint8_t" => 1,
            "int16_t" | "uint16_t" => 2,
            kind => self.sizes.get(kind).map_or(8, |&size| size.min(8) as usize),
        };
        Some(Field { at: *at, size })
    }

    pub fn field(&self, names: &str) -> Result<Field> {
        self.optional(names).ok_or_else(|| self.missing(names))
    }

    /// Whether a field is declared with this type.
    pub fn is_a(&self, names: &str, wanted: &str) -> bool {
        first(&self.fields, names).is_some_and(|(_, kind)| kind == wanted)
    }

    pub fn size(&self, names: &str) -> Result<u64> {
        first(&self.sizes, names)
            .copied()
            .filter(|&size| size < 1 << 20)
            .ok_or_else(|| self.missing(names))
    }

    pub fn constant(&self, names: &str) -> Result<u64> {
        first(&self.constants, names)
            .copied()
            .ok_or_else(|| self.missing(names))
    }

    fn missing(&self, names: &str) -> Error {
        Error::UnknownLayout {
            pid: self.pid,
            what: format!(
                "its layout is unknown to rattach, having no {}",
                names.replace('|', " or ")
            ),
        }
    }
}

fn first<'a, T>(map: &'a HashMap<String, T>, names: &str) -> Option<&'a T> {
    names.split('|').find_map(|name| map.get(name))
}

/// The columns of each row of a table, which ends with a row that has no name.
fn rows<const N: usize>(
    memory: &Memory,
    library: &Library,
    table: &str,
    columns: [&str; N],
) -> Read<Vec<[u64; N]>> {
    let (start, stride) = (
        library.variable(memory, &format!("{table}s"))?,
        library.variable(memory, &format!("{table}EntryArrayStride"))?,
    );
    let offsets = columns
        .iter()
        .map(|column| library.variable(memory, &format!("{table}Entry{column}Offset")))
        .collect::<Read<Vec<_>>>()?;
    let mut rows = Vec::new();
    for index in 0..MOST_ENTRIES {
        let mut row = [0; N];
        for (value, &offset) in row.iter_mut().zip(&offsets) {
            *value = memory.word(start.plus(index.wrapping_mul(stride)).plus(offset))?;
        }
        if row[0] == 0 {
            return Ok(rows);
        }
        rows.push(row);
    }
    Err("its tables have no end")
}

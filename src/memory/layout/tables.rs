//! HotSpot's own description of its structs (vmStructs.cpp): the offset of each field, the size of
//! each type, and its constants.

use foldhash::HashMap;

use super::symbols::Symbols;
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::pages::Memory;

const MOST_ROWS: u64 = 10_000;
const LONGEST_NAME: usize = 512;
const LARGEST_TYPE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Field {
    /// The offset in its struct. For a static field this is its address.
    pub offset: u64,
    /// The size in bytes, if it is a number or a pointer. It is never more than 8.
    pub size: usize,
}

impl Field {
    /// This field of a struct that is itself the field `outer` of another.
    pub fn within(self, outer: Field) -> Self {
        Self {
            offset: outer.offset.plus(self.offset),
            size: self.size,
        }
    }
}

struct Declaration {
    offset: u64,
    is_static: bool,
    type_name: String,
}

/// Fields move and are renamed between releases, so each lookup takes `|`-separated names.
#[derive(Default)]
pub struct Tables {
    fields: HashMap<String, Declaration>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, u64>,
}

impl Tables {
    pub(super) fn read(memory: &Memory, symbols: &Symbols) -> Result<Self, Failure> {
        let name_at = |pointer| {
            let name = memory.c_string(pointer)?;
            if name.len() >= LONGEST_NAME {
                return Err(Failure::DamagedTables);
            }
            Ok(name)
        };
        let mut tables = Self::default();
        let columns = [
            "TypeName",
            "FieldName",
            "TypeString",
            "IsStatic",
            "Offset",
            "Address",
        ];
        for row in read_rows(memory, symbols, "Struct", columns)? {
            let [owner, field, type_name, is_static, offset, address] = row;
            let is_static = is_static as u32 != 0;
            let declaration = Declaration {
                offset: if is_static { address } else { offset },
                is_static,
                type_name: name_at(type_name)?,
            };
            let name = format!("{}::{}", name_at(owner)?, name_at(field)?);
            tables.fields.insert(name, declaration);
        }
        for [name, size] in read_rows(memory, symbols, "Type", ["TypeName", "Size"])? {
            tables.sizes.insert(name_at(name)?, size);
        }
        for [name, value] in read_rows(memory, symbols, "IntConstant", ["Name", "Value"])? {
            tables.constants.insert(name_at(name)?, value as i32 as u64);
        }
        for [name, value] in read_rows(memory, symbols, "LongConstant", ["Name", "Value"])? {
            tables.constants.insert(name_at(name)?, value);
        }
        Ok(tables)
    }

    pub fn optional(&self, names: &str) -> Option<Field> {
        let declaration = find(&self.fields, names)?;
        let type_name = declaration.type_name.trim_start_matches("const ");
        let size = match type_name.trim_start_matches("volatile ") {
            "signed char" | "unsigned char" | "uint8_t" => 1,
            "int16_t" | "uint16_t" => 2,
            other => self.sizes.get(other).map_or(8, |&size| size.min(8)),
        };
        Some(Field {
            offset: declaration.offset,
            size: size as usize,
        })
    }

    pub fn field(&self, names: &str) -> Result<Field, Failure> {
        self.optional(names).ok_or_else(|| missing(names))
    }

    pub fn offset(&self, names: &str) -> Result<u64, Failure> {
        Ok(self.field(names)?.offset)
    }

    pub fn has(&self, names: &str) -> bool {
        find(&self.fields, names).is_some()
    }

    pub fn is_static(&self, names: &str) -> bool {
        find(&self.fields, names).is_some_and(|field| field.is_static)
    }

    /// Whether a field is declared with this type.
    pub fn is_a(&self, names: &str, type_name: &str) -> bool {
        find(&self.fields, names).is_some_and(|field| field.type_name == type_name)
    }

    pub fn size(&self, names: &str) -> Result<u64, Failure> {
        match find(&self.sizes, names) {
            Some(&size) if size < LARGEST_TYPE => Ok(size),
            _ => Err(missing(names)),
        }
    }

    pub fn constant(&self, names: &str) -> Result<u64, Failure> {
        let value = find(&self.constants, names);
        value.copied().ok_or_else(|| missing(names))
    }
}

fn find<'a, T>(map: &'a HashMap<String, T>, names: &str) -> Option<&'a T> {
    names.split('|').find_map(|name| map.get(name))
}

fn missing(names: &str) -> Failure {
    Failure::NotInTables(names.to_owned())
}

/// Reads these columns of each row of a table. The table ends with a row whose first column is
/// null.
fn read_rows<const N: usize>(
    memory: &Memory,
    symbols: &Symbols,
    table: &str,
    columns: [&str; N],
) -> Result<Vec<[u64; N]>, Failure> {
    let start = symbols.variable(memory, &format!("{table}s"))?;
    let stride = symbols.variable(memory, &format!("{table}EntryArrayStride"))?;
    let mut offsets = [0; N];
    for (offset, column) in offsets.iter_mut().zip(columns) {
        *offset = symbols.variable(memory, &format!("{table}Entry{column}Offset"))?;
    }
    let mut rows = Vec::new();
    for index in 0..MOST_ROWS {
        let address = start.plus(index.wrapping_mul(stride));
        let mut row = [0; N];
        for (value, offset) in row.iter_mut().zip(offsets) {
            *value = memory.word(address.plus(offset))?;
        }
        if row[0] == 0 {
            return Ok(rows);
        }
        rows.push(row);
    }
    Err(Failure::EndlessTables)
}

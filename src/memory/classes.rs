//! Metadata: classes, their fields, and methods with their line numbers.

use std::cell::RefCell;

use foldhash::HashMap;

use super::pages::Address;
use super::stream::Stream;
use super::tables::{Field, Tables};
use super::{Read, Vm};
use crate::error::Result;

const NOT_A_METHOD: &str = "a frame has no valid method";
const ACC_NATIVE: u64 = 0x100;
const DEEPEST_HIERARCHY: usize = 256;

pub struct Classes<'a> {
    vm: &'a Vm<'a>,
    symbol_length: Field,
    symbol_body: Field,
    name: Field,
    parent: Field,
    pub layout_helper: Field,
    pool: Field,
    pool_holder: Field,
    pool_length: Field,
    pool_size: u64,
    source_index: Field,
    source_is_in_pool: bool,
    fields: Fields,
    body: Field,
    access: Field,
    body_size: u64,
    body_pool: Field,
    body_flags: Field,
    has_lines: u64,
    code_size: Field,
    name_index: Field,
    offsets: RefCell<HashMap<(u64, &'static str), Option<u64>>>,
}

/// How a class lists its fields.
enum Fields {
    /// Six shorts each, until JDK 20.
    Array { array: Field, count: Field },
    Stream {
        stream: Field,
        /// The flags of a field that each add a number to its entry.
        optional_items: u32,
    },
}

pub struct Method {
    pub class: u64,
    pub name: String,
    pub is_native: bool,
    /// The address and length of its bytecode.
    pub code: (u64, u64),
    has_lines: bool,
}

impl<'a> Classes<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        let tables = &vm.tables;
        Ok(Self {
            vm,
            symbol_length: tables.field("Symbol::_length")?,
            symbol_body: tables.field("Symbol::_body")?,
            name: tables.field("Klass::_name")?,
            parent: tables.field("Klass::_super")?,
            layout_helper: tables.field("Klass::_layout_helper")?,
            pool: tables.field("InstanceKlass::_constants")?,
            pool_holder: tables.field("ConstantPool::_pool_holder")?,
            pool_length: tables.field("ConstantPool::_length")?,
            pool_size: tables.size("ConstantPool")?,
            source_index: tables.field(
                "ConstantPool::_source_file_name_index|InstanceKlass::_source_file_name_index",
            )?,
            source_is_in_pool: tables
                .optional("ConstantPool::_source_file_name_index")
                .is_some(),
            fields: match tables.optional("InstanceKlass::_fieldinfo_stream") {
                Some(stream) => Fields::Stream {
                    stream,
                    optional_items: optional_items(tables)?,
                },
                None => Fields::Array {
                    array: tables.field("InstanceKlass::_fields")?,
                    count: tables.field("InstanceKlass::_java_fields_count")?,
                },
            },
            body: tables.field("Method::_constMethod")?,
            access: tables.field("Method::_access_flags")?,
            body_size: tables.size("ConstMethod")?,
            body_pool: tables.field("ConstMethod::_constants")?,
            body_flags: tables.field("ConstMethod::_flags|ConstMethod::_flags._flags")?,
            has_lines: tables.constant(
                "ConstMethod::_has_linenumber_table|ConstMethodFlags::_misc_has_linenumber_table",
            )?,
            code_size: tables.field("ConstMethod::_code_size")?,
            name_index: tables.field("ConstMethod::_name_index")?,
            offsets: RefCell::default(),
        })
    }

    pub fn forget(&self) {
        self.offsets.borrow_mut().clear();
    }

    fn symbol(&self, symbol: u64) -> Read<String> {
        let memory = &self.vm.memory;
        let bytes = memory.bytes(
            symbol.plus(self.symbol_body.at),
            memory.get(symbol, self.symbol_length)? & 0xffff,
        )?;
        // Modified UTF-8 has no zero byte, and stray memory has plenty.
        if bytes.is_empty() || bytes.contains(&0) {
            return Err("a name is damaged");
        }
        Ok(crate::formats::text(&bytes).into_owned())
    }

    fn pool_symbol(&self, pool: u64, index: u64) -> Read<String> {
        if index >= self.vm.memory.get(pool, self.pool_length)? {
            return Err(NOT_A_METHOD);
        }
        self.symbol(
            self.vm
                .memory
                .word(pool.plus(self.pool_size).slot(index as i64))?,
        )
    }

    /// The name as Java prints it. A hidden class has a slash before its address.
    pub fn name(&self, class: u64) -> Read<String> {
        Ok(self
            .symbol(self.vm.memory.get(class, self.name)?)?
            .replace('/', ".")
            .replace("+0x", "/0x"))
    }

    pub fn source_file(&self, class: u64) -> Read<Option<String>> {
        let pool = self.vm.memory.get(class, self.pool)?;
        let index = self.vm.memory.get(
            if self.source_is_in_pool { pool } else { class },
            self.source_index,
        )?;
        (index != 0)
            .then(|| self.pool_symbol(pool, index))
            .transpose()
    }

    /// The offset of an instance field. The oldest ancestor's counts, since a subclass may reuse the name.
    pub fn field_offset(&self, class: u64, name: &'static str) -> Read<Option<u64>> {
        if let Some(&known) = self.offsets.borrow().get(&(class, name)) {
            return Ok(known);
        }
        let (mut ancestor, mut offset) = (class, None);
        for _ in 0..DEEPEST_HIERARCHY {
            // An array class has no fields.
            if ancestor == 0 || (self.vm.memory.get(ancestor, self.layout_helper)? as i32) < 0 {
                self.offsets.borrow_mut().insert((class, name), offset);
                return Ok(offset);
            }
            offset = self.declared_offset(ancestor, name)?.or(offset);
            ancestor = self.vm.memory.get(ancestor, self.parent)?;
        }
        Err("a class is damaged")
    }

    fn declared_offset(&self, class: u64, wanted: &str) -> Read<Option<u64>> {
        let memory = &self.vm.memory;
        let pool = memory.get(class, self.pool)?;
        // Both kinds of table are arrays that begin with an int for their length.
        match self.fields {
            Fields::Array { array, count } => {
                let shorts = memory.get(class, array)?.plus(4);
                for entry in
                    (0..memory.get(class, count)? & 0xffff).map(|index| shorts.plus(12 * index))
                {
                    if self.pool_symbol(pool, memory.number(entry.plus(2), 2)?)? == wanted {
                        return Ok(Some(memory.number(entry.plus(8), 4)? >> 2));
                    }
                }
            }
            Fields::Stream {
                stream,
                optional_items,
            } => {
                let mut stream = Stream::new(self.vm, memory.get(class, stream)?.plus(4));
                let (count, _injected) = (stream.unsigned()? & 0xffff, stream.unsigned()?);
                for _ in 0..count {
                    let [name, _signature, offset, _access, flags] =
                        [(); 5].map(|()| stream.unsigned());
                    if self.pool_symbol(pool, name?.into())? == wanted {
                        return Ok(Some(offset?.into()));
                    }
                    for _ in 0..(flags? & optional_items).count_ones() {
                        stream.unsigned()?;
                    }
                }
            }
        }
        Ok(None)
    }

    pub fn method(&self, method: u64) -> Read<Method> {
        let memory = &self.vm.memory;
        let read = || {
            let body = memory.get(method, self.body)?;
            let pool = memory.get(body, self.body_pool)?;
            let class = memory.get(pool, self.pool_holder)?;
            // A class and its pool point at each other, which stray memory does not. A redefined method has an older pool.
            if !method.is_multiple_of(8)
                || memory.get(memory.get(class, self.pool)?, self.pool_holder)? != class
            {
                return Err(NOT_A_METHOD);
            }
            Ok(Method {
                class,
                name: self.pool_symbol(pool, memory.get(body, self.name_index)?)?,
                is_native: memory.get(method, self.access)? & ACC_NATIVE != 0,
                code: (body.plus(self.body_size), memory.get(body, self.code_size)?),
                has_lines: memory.get(body, self.body_flags)? & self.has_lines != 0,
            })
        };
        read().map_err(|_| NOT_A_METHOD)
    }

    /// The source line of a bytecode index. The table follows the bytecode, as steps from the entry before.
    pub fn line(&self, method: &Method, wanted: u64) -> Read<Option<i32>> {
        let mut stream = Stream::new(self.vm, method.code.0.plus(method.code.1));
        let (mut index, mut line, mut best) = (0i32, 0i32, None);
        for _ in 0..if method.has_lines { 1 << 17 } else { 0 } {
            let (index_step, line_step) = match stream.byte()? as i32 {
                0 => break,
                0xff => (stream.signed()?, stream.signed()?),
                both => (both >> 3, both & 7),
            };
            (index, line) = (index.wrapping_add(index_step), line.wrapping_add(line_step));
            if index as u64 == wanted {
                return Ok(Some(line));
            }
            if (index as u64) < wanted && best.is_none_or(|(nearest, _)| index >= nearest) {
                best = Some((index, line));
            }
        }
        Ok(best.map(|(_, line)| line))
    }
}

/// The mask of the field flags that come with a number (fieldInfo.hpp). JDK 28 adds two and moves the others.
fn optional_items(tables: &Tables) -> Result<u32> {
    let bit = |name| {
        let position = tables.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))?;
        Result::Ok(1u32.wrapping_shl(position as u32))
    };
    let of_value_classes = bit("flat").unwrap_or(0) | bit("null_marker").unwrap_or(0);
    Ok(bit("initialized")? | bit("generic")? | bit("contended")? | of_value_classes)
}

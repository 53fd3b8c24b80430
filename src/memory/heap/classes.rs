//! Classes: their names, constant pools and fields.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::{Field, Stream, Tables};
use crate::memory::vm::Vm;

const DEEPEST_HIERARCHY: usize = 256;
/// An `Array<u1>` or `Array<u2>` of the metaspace begins with an int for its length.
const ARRAY_HEADER: u64 = 4;

pub struct Classes<'a> {
    vm: &'a Vm<'a>,
    symbol_length: Field,
    symbol_body: u64,
    name: Field,
    superclass: Field,
    layout_helper: Field,
    pool: Field,
    pool_holder: Field,
    pool_length: Field,
    pool_header_size: u64,
    source_file_index: Field,
    is_source_file_in_pool: bool,
    field_table: FieldTable,
    /// The offset of each field that has been looked up, by its Klass and name.
    offsets: RefCell<HashMap<(u64, &'static str), Option<u64>>>,
}

/// How a class lists its fields (fieldInfo.hpp).
enum FieldTable {
    /// Until JDK 20 each field has six shorts.
    Array { array: Field, count: Field },
    Stream {
        stream: Field,
        /// The flags of a field that each add a number to its entry.
        optional_items: u32,
    },
}

impl<'a> Classes<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        Ok(Self {
            vm,
            symbol_length: tables.field("Symbol::_length")?,
            symbol_body: tables.offset("Symbol::_body")?,
            name: tables.field("Klass::_name")?,
            superclass: tables.field("Klass::_super")?,
            layout_helper: tables.field("Klass::_layout_helper")?,
            pool: tables.field("InstanceKlass::_constants")?,
            pool_holder: tables.field("ConstantPool::_pool_holder")?,
            pool_length: tables.field("ConstantPool::_length")?,
            pool_header_size: tables.size("ConstantPool")?,
            source_file_index: tables.field(
                "ConstantPool::_source_file_name_index|InstanceKlass::_source_file_name_index",
            )?,
            is_source_file_in_pool: tables.has("ConstantPool::_source_file_name_index"),
            field_table: FieldTable::of(tables)?,
            offsets: RefCell::default(),
        })
    }

    pub fn forget(&self) {
        self.offsets.borrow_mut().clear();
    }

    fn symbol(&self, symbol: u64) -> Result<String, Fault> {
        let memory = self.vm.memory;
        let length = memory.get(symbol, self.symbol_length)? & 0xffff;
        let bytes = memory.bytes(symbol.plus(self.symbol_body), length)?;
        // Modified UTF-8 has no zero byte, and stray memory has plenty.
        if bytes.is_empty() || bytes.contains(&0) {
            return Err(Fault::DamagedSymbol);
        }
        Ok(crate::formats::text(&bytes).into_owned())
    }

    /// The name of a field that the VM has added to a class is one of the VM's own symbols.
    fn vm_symbol(&self, index: u32) -> Option<String> {
        let symbols = self.vm.tables.optional("Symbol::_vm_symbols[0]")?.offset;
        let symbol = self.vm.memory.word(symbols.slot(index.into())).ok()?;
        self.symbol(symbol).ok()
    }

    pub fn pool_symbol(&self, pool: u64, index: u64) -> Result<String, Fault> {
        if index >= self.vm.memory.get(pool, self.pool_length)? {
            return Err(Fault::InvalidMethod);
        }
        let entry = pool.plus(self.pool_header_size).slot(index as i64);
        self.symbol(self.vm.memory.word(entry)?)
    }

    /// The Klass that a constant pool belongs to.
    pub fn pool_holder(&self, pool: u64) -> Result<u64, Fault> {
        let memory = self.vm.memory;
        let klass = memory.get(pool, self.pool_holder)?;
        // A Klass and its pool point at each other, which stray memory does not. The pool that is
        // checked is the present one, since a redefined method still has an older pool.
        let present_pool = memory.get(klass, self.pool)?;
        if memory.get(present_pool, self.pool_holder)? != klass {
            return Err(Fault::DamagedKlass);
        }
        Ok(klass)
    }

    /// The name as Java prints it. A hidden class has a slash before its address.
    pub fn name(&self, klass: u64) -> Result<String, Fault> {
        let internal = self.symbol(self.vm.memory.get(klass, self.name)?)?;
        Ok(internal.replace('/', ".").replace("+0x", "/0x"))
    }

    /// The size of an instance, or if it is negative the shape of an array (klass.hpp).
    pub fn layout_helper(&self, klass: u64) -> Result<i32, Fault> {
        Ok(self.vm.memory.get(klass, self.layout_helper)? as i32)
    }

    pub fn source_file(&self, klass: u64) -> Result<Option<String>, Fault> {
        let pool = self.vm.memory.get(klass, self.pool)?;
        let owner = if self.is_source_file_in_pool {
            pool
        } else {
            klass
        };
        match self.vm.memory.get(owner, self.source_file_index)? {
            0 => Ok(None),
            index => self.pool_symbol(pool, index).map(Some),
        }
    }

    /// The offset of an instance field. A subclass may reuse the name, so the oldest ancestor that
    /// declares it counts.
    pub fn field_offset(&self, klass: u64, name: &'static str) -> Result<Option<u64>, Fault> {
        if let Some(&known) = self.offsets.borrow().get(&(klass, name)) {
            return Ok(known);
        }
        let mut ancestor = klass;
        let mut offset = None;
        for _ in 0..DEEPEST_HIERARCHY {
            // An array class has no fields.
            if ancestor == 0 || self.layout_helper(ancestor)? < 0 {
                self.offsets.borrow_mut().insert((klass, name), offset);
                return Ok(offset);
            }
            offset = self.declared_offset(ancestor, name)?.or(offset);
            ancestor = self.vm.memory.get(ancestor, self.superclass)?;
        }
        Err(Fault::DamagedKlass)
    }

    /// The offset of a field that this very class declares.
    pub fn declared_offset(&self, klass: u64, wanted: &str) -> Result<Option<u64>, Fault> {
        let memory = self.vm.memory;
        let pool = memory.get(klass, self.pool)?;
        match self.field_table {
            FieldTable::Array { array, count } => {
                let entries = memory.get(klass, array)?.plus(ARRAY_HEADER);
                for index in 0..memory.get(klass, count)? & 0xffff {
                    let entry = entries.plus(12 * index);
                    let name_index = memory.number(entry.plus(2), 2)?;
                    if self.pool_symbol(pool, name_index)? == wanted {
                        let tagged_offset = memory.number(entry.plus(8), 4)?;
                        return Ok(Some(tagged_offset >> 2));
                    }
                }
            }
            FieldTable::Stream {
                stream,
                optional_items,
            } => {
                let start = memory.get(klass, stream)?.plus(ARRAY_HEADER);
                let mut stream = Stream::new(self.vm, start);
                let count = stream.unsigned()? & 0xffff;
                let injected_count = stream.unsigned()? & 0xff;
                for index in 0..count + injected_count {
                    let name_index = stream.unsigned()?;
                    let _signature_index = stream.unsigned()?;
                    let offset = stream.unsigned()?;
                    let name = if index < count {
                        Some(self.pool_symbol(pool, name_index.into())?)
                    } else {
                        self.vm_symbol(name_index)
                    };
                    if name.as_deref() == Some(wanted) {
                        return Ok(Some(offset.into()));
                    }
                    let _access_flags = stream.unsigned()?;
                    let field_flags = stream.unsigned()?;
                    for _ in 0..(field_flags & optional_items).count_ones() {
                        stream.unsigned()?;
                    }
                }
            }
        }
        Ok(None)
    }
}

impl FieldTable {
    fn of(tables: &Tables) -> Result<Self, Failure> {
        let Some(stream) = tables.optional("InstanceKlass::_fieldinfo_stream") else {
            return Ok(Self::Array {
                array: tables.field("InstanceKlass::_fields")?,
                count: tables.field("InstanceKlass::_java_fields_count")?,
            });
        };
        let bit = |name| -> Result<u32, Failure> {
            let position = tables.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))?;
            Ok(1u32.wrapping_shl(position as u32))
        };
        // JDK 28 adds two flags for value classes, and moves the others.
        let of_value_classes = bit("flat").unwrap_or(0) | bit("null_marker").unwrap_or(0);
        let optional_items =
            bit("initialized")? | bit("generic")? | bit("contended")? | of_value_classes;
        Ok(Self::Stream {
            stream,
            optional_items,
        })
    }
}

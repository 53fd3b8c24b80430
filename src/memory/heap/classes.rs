//! Classes: their names, constant pools and fields.

use std::cell::RefCell;

use foldhash::HashMap;

use super::fields::{FieldInfo, FieldTable};
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

const DEEPEST_HIERARCHY: usize = 256;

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
        let symbols = self
            .vm
            .tables
            .optional("Symbol::_vm_symbols[0]|vmSymbols::_symbols[0]")?
            .offset;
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
        let internal = self.internal_name(klass)?;
        Ok(internal.replace('/', ".").replace("+0x", "/0x"))
    }

    /// The name as the JVM has it, such as `java/lang/String` or `[I`.
    pub fn internal_name(&self, klass: u64) -> Result<String, Fault> {
        self.symbol(self.vm.memory.get(klass, self.name)?)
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
        for field in self.declared_fields(klass)? {
            match self.field_symbol(klass, &field, field.name_index) {
                Ok(name) if name == wanted => return Ok(Some(field.offset.into())),
                Err(fault) if !field.is_injected => return Err(fault),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn declared_fields(&self, klass: u64) -> Result<Vec<FieldInfo>, Fault> {
        self.field_table.read(self.vm, klass)
    }

    /// The name or the signature of a field, by one of its two indices.
    pub fn field_symbol(&self, klass: u64, field: &FieldInfo, index: u32) -> Result<String, Fault> {
        if field.is_injected {
            return self.vm_symbol(index).ok_or(Fault::DamagedSymbol);
        }
        self.pool_symbol(self.vm.memory.get(klass, self.pool)?, index.into())
    }
}

//! Methods and their line numbers.

use super::classes::Classes;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::{Field, Stream};
use crate::memory::vm::Vm;

const ACC_NATIVE: u64 = 0x100;
/// The tables of JDK 27 no longer have this flag, but it has kept its place (constMethodFlags.hpp).
const IS_HIDDEN: u64 = 1 << 12;
const MOST_LINE_ENTRIES: usize = 1 << 17;
/// In a line number table, this byte says that the two steps did not fit into one byte.
const WIDE_ENTRY: i32 = 0xff;

pub struct Method {
    pub klass: u64,
    pub name: String,
    pub is_native: bool,
    /// Whether Java leaves it out of its stack traces.
    pub is_hidden: bool,
    /// The address of its bytecode.
    pub code_start: u64,
    pub code_size: u64,
    has_line_numbers: bool,
}

pub struct Methods<'a> {
    vm: &'a Vm<'a>,
    classes: &'a Classes<'a>,
    const_method: Field,
    access_flags: Field,
    // The remaining fields describe the `ConstMethod`.
    header_size: u64,
    pool: Field,
    flags: Field,
    has_line_numbers_bit: u64,
    is_hidden_bit: u64,
    code_size: Field,
    name_index: Field,
}

impl<'a> Methods<'a> {
    pub fn new(vm: &'a Vm<'a>, classes: &'a Classes<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        Ok(Self {
            vm,
            classes,
            const_method: tables.field("Method::_constMethod")?,
            access_flags: tables.field("Method::_access_flags")?,
            header_size: tables.size("ConstMethod")?,
            pool: tables.field("ConstMethod::_constants")?,
            flags: tables.field("ConstMethod::_flags|ConstMethod::_flags._flags")?,
            has_line_numbers_bit: tables.constant(
                "ConstMethod::_has_linenumber_table|ConstMethodFlags::_misc_has_linenumber_table",
            )?,
            is_hidden_bit: tables
                .constant("ConstMethodFlags::_misc_is_hidden")
                .unwrap_or(IS_HIDDEN),
            code_size: tables.field("ConstMethod::_code_size")?,
            name_index: tables.field("ConstMethod::_name_index")?,
        })
    }

    /// Reads the `Method` at an address that may be no method at all.
    pub fn read(&self, address: u64) -> Result<Method, Fault> {
        if !address.is_multiple_of(8) {
            return Err(Fault::InvalidMethod);
        }
        self.read_aligned(address).or(Err(Fault::InvalidMethod))
    }

    fn read_aligned(&self, address: u64) -> Result<Method, Fault> {
        let memory = self.vm.memory;
        let const_method = memory.get(address, self.const_method)?;
        let pool = memory.get(const_method, self.pool)?;
        let name_index = memory.get(const_method, self.name_index)?;
        let flags = memory.get(const_method, self.flags)?;
        Ok(Method {
            klass: self.classes.pool_holder(pool)?,
            name: self.classes.pool_symbol(pool, name_index)?,
            is_native: memory.get(address, self.access_flags)? & ACC_NATIVE != 0,
            is_hidden: flags & self.is_hidden_bit != 0,
            code_start: const_method.plus(self.header_size),
            code_size: memory.get(const_method, self.code_size)?,
            has_line_numbers: flags & self.has_line_numbers_bit != 0,
        })
    }

    /// The source line of a bci. The table follows the bytecode, and each entry is a step from the
    /// one before (`CompressedLineNumberReadStream` in method.cpp).
    pub fn line(&self, method: &Method, wanted_bci: u64) -> Result<Option<i32>, Fault> {
        if !method.has_line_numbers {
            return Ok(None);
        }
        let mut stream = Stream::new(self.vm, method.code_start.plus(method.code_size));
        let mut bci = 0i32;
        let mut line = 0i32;
        let mut nearest_bci = 0;
        let mut nearest_line = None;
        for _ in 0..MOST_LINE_ENTRIES {
            let (bci_step, line_step) = match stream.byte()? as i32 {
                0 => break,
                WIDE_ENTRY => (stream.signed()?, stream.signed()?),
                both => (both >> 3, both & 7),
            };
            bci = bci.wrapping_add(bci_step);
            line = line.wrapping_add(line_step);
            if bci as u64 == wanted_bci {
                return Ok(Some(line));
            }
            if (bci as u64) < wanted_bci && bci >= nearest_bci {
                nearest_bci = bci;
                nearest_line = Some(line);
            }
        }
        Ok(nearest_line)
    }
}

//! What a method has beside its name and lines: its signature, bytecode and exception handlers.

use std::ops::Range;

use super::classes::Classes;
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

const ACC_STATIC: u64 = 0x8;
const ACC_NATIVE: u64 = 0x100;
const HANDLER_SIZE: u64 = 8;

pub struct MethodBody {
    pub signature: String,
    pub is_static: bool,
    pub is_native: bool,
    /// The words that the arguments take, with the receiver.
    pub parameter_words: u64,
    /// The words that an interpreted frame has for its locals, with the arguments.
    pub local_words: u64,
    pub code_start: u64,
    /// The bytecode, as the JVM has rewritten it.
    pub code: Vec<u8>,
    pub handlers: Vec<Handler>,
}

pub struct Handler {
    pub covers: Range<usize>,
    pub bci: usize,
}

impl MethodBody {
    pub fn read(vm: &Vm, classes: &Classes, method: u64) -> Result<Self, Failure> {
        let const_method = vm.get(method, "Method::_constMethod")?;
        let short = |name| vm.get(const_method, name).map(|value| value & 0xffff);
        let pool = vm.get(const_method, "ConstMethod::_constants")?;
        let access_flags = vm.get(method, "Method::_access_flags")?;
        let parameter_words = short("ConstMethod::_size_of_parameters")?;
        let code_start = const_method.plus(vm.tables.size("ConstMethod")?);
        Ok(Self {
            signature: classes.pool_symbol(pool, short("ConstMethod::_signature_index")?)?,
            is_static: access_flags & ACC_STATIC != 0,
            is_native: access_flags & ACC_NATIVE != 0,
            parameter_words,
            local_words: short("ConstMethod::_max_locals")?.max(parameter_words),
            code_start,
            code: vm
                .memory
                .bytes(code_start, short("ConstMethod::_code_size")?)?,
            handlers: read_handlers(vm, const_method)?,
        })
    }
}

/// The optional tables lie at the end of a `ConstMethod`, and each ends with its length
/// (constMethod.hpp).
fn read_handlers(vm: &Vm, const_method: u64) -> Result<Vec<Handler>, Failure> {
    let flags = vm.get(
        const_method,
        "ConstMethod::_flags|ConstMethod::_flags._flags",
    )?;
    let has = |part: &str| -> Result<bool, Failure> {
        let names = format!("ConstMethod::_has_{part}|ConstMethodFlags::_misc_has_{part}");
        Ok(flags & vm.tables.constant(&names)? != 0)
    };
    if !has("exception_table")? {
        return Ok(Vec::new());
    }
    let words = vm.get(const_method, "ConstMethod::_constMethod_size")?;
    let mut end = const_method.slot(words as i64);
    for kind in ["method", "parameter", "type", "default"] {
        if has(&format!("{kind}_annotations"))? {
            end = end.slot(-1);
        }
    }
    if has("generic_signature")? {
        end = end.wrapping_sub(2);
    }
    let table_before = |end: u64, entry_size: u64| -> Result<Range<u64>, Failure> {
        let length = end.wrapping_sub(2);
        Ok(length.wrapping_sub(vm.memory.number(length, 2)? * entry_size)..length)
    };
    for (part, entry_size) in [("method_parameters", 4), ("checked_exceptions", 2)] {
        if has(part)? {
            end = table_before(end, entry_size)?.start;
        }
    }
    let mut handlers = Vec::new();
    for entry in table_before(end, HANDLER_SIZE)?.step_by(HANDLER_SIZE as usize) {
        let shorts = vm.memory.word(entry)?;
        let short = |index: u32| usize::from((shorts >> (16 * index)) as u16);
        handlers.push(Handler {
            covers: short(0)..short(1),
            bci: short(2),
        });
    }
    Ok(handlers)
}

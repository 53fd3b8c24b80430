//! Which locals of an interpreted frame hold references.
//!
//! The JVM keeps no map for this, and works it out from the bytecode (generateOopMap.cpp). A local
//! holds a reference if one was stored last on every path. Any other may hold a stale address.

use crate::memory::heap::MethodBody;

const MOST_STATE_WORDS: usize = 1 << 20;
const MOST_STEPS: usize = 1 << 24;

const WIDE: u8 = 196;
const IINC: u8 = 132;
/// The five kinds of store follow each other: int, long, float, double and reference.
const ISTORE: u8 = 54;
const ASTORE: u8 = 58;
const ISTORE_0: u8 = 59;
const ASTORE_3: u8 = 78;

#[derive(Default)]
struct Instruction {
    /// The bci of the next instruction, if control can reach it from here.
    next: Option<usize>,
    jumps: Vec<usize>,
    /// The opcode from `ISTORE` to `ASTORE`, and the local.
    store: Option<(u8, usize)>,
}

/// The locals that hold references before the instruction at `bci`. Gives nothing for code with a
/// subroutine or a breakpoint, and for code that is not valid.
pub fn reference_locals(method: &MethodBody, bci: usize) -> Option<Vec<usize>> {
    let parameters = reference_parameters(method)?;
    if method.is_native {
        return Some(parameters);
    }
    let local_count = method.local_words as usize;
    let mut flow = Flow::new(method.code.len(), local_count)?;
    let mut state = vec![0; flow.width];
    for local in parameters {
        set(&mut state, local, true)?;
    }
    flow.merge(0, &state)?;
    let mut steps = 0;
    while let Some(at) = flow.changed.pop() {
        steps += (method.handlers.len() + 1) * flow.width;
        state.copy_from_slice(flow.state_at(at)?);
        for handler in &method.handlers {
            if handler.covers.contains(&at) {
                flow.merge(handler.bci, &state)?;
            }
        }
        let instruction = decode(&method.code, at)?;
        if let Some((opcode, local)) = instruction.store {
            set(&mut state, local, opcode == ASTORE)?;
            // A long or a double takes two locals.
            if matches!(opcode - ISTORE, 1 | 3) {
                set(&mut state, local + 1, false)?;
            }
        }
        steps += instruction.jumps.len() * flow.width;
        if steps > MOST_STEPS {
            return None;
        }
        for successor in instruction.jumps.into_iter().chain(instruction.next) {
            flow.merge(successor, &state)?;
        }
    }
    let state = flow.state_at(bci)?;
    let is_reference = |local: &usize| state[local / 64] >> (local % 64) & 1 != 0;
    Some((0..local_count).filter(is_reference).collect())
}

fn set(state: &mut [u64], local: usize, is_reference: bool) -> Option<()> {
    let word = state.get_mut(local / 64)?;
    *word = *word & !(1 << (local % 64)) | u64::from(is_reference) << (local % 64);
    Some(())
}

fn reference_parameters(method: &MethodBody) -> Option<Vec<usize>> {
    let mut references = Vec::new();
    let mut local = 0;
    if !method.is_static {
        references.push(0);
        local = 1;
    }
    let mut rest = method.signature.strip_prefix('(')?;
    while !rest.starts_with(')') {
        if rest.starts_with(['L', '[']) {
            references.push(local);
        }
        local += if rest.starts_with(['J', 'D']) { 2 } else { 1 };
        rest = rest.trim_start_matches('[');
        rest = match rest.strip_prefix('L') {
            Some(class) => class.split_once(';')?.1,
            None => rest.get(1..)?,
        };
    }
    (local as u64 == method.parameter_words).then_some(references)
}

/// For each bci, a bit for each local that holds a reference on all the paths seen so far.
struct Flow {
    width: usize,
    states: Vec<u64>,
    is_reached: Vec<bool>,
    changed: Vec<usize>,
}

impl Flow {
    fn new(code_size: usize, local_count: usize) -> Option<Self> {
        let width = local_count / 64 + 1;
        (width * code_size <= MOST_STATE_WORDS).then(|| Self {
            width,
            states: vec![u64::MAX; width * code_size],
            is_reached: vec![false; code_size],
            changed: Vec::new(),
        })
    }

    fn state_at(&self, bci: usize) -> Option<&[u64]> {
        let is_reached = *self.is_reached.get(bci)?;
        is_reached.then(|| &self.states[bci * self.width..][..self.width])
    }

    fn merge(&mut self, bci: usize, state: &[u64]) -> Option<()> {
        let mut has_changed = !std::mem::replace(self.is_reached.get_mut(bci)?, true);
        for (known, new) in self.states[bci * self.width..].iter_mut().zip(state) {
            has_changed |= *known & !new != 0;
            *known &= new;
        }
        if has_changed {
            self.changed.push(bci);
        }
        Some(())
    }
}

/// The opcodes from 203 on are those that the JVM rewrites to (bytecodes.hpp). One that stands for
/// two instructions leaves the second in place.
fn decode(code: &[u8], at: usize) -> Option<Instruction> {
    let short = |from: usize| Some(i16::from_be_bytes(*code.get(from..)?.first_chunk()?));
    let int = |from: usize| Some(i32::from_be_bytes(*code.get(from..)?.first_chunk()?));
    let target = |distance: i32| at.checked_add_signed(distance as isize);
    let table = (at + 1).next_multiple_of(4);

    let mut instruction = Instruction::default();
    let opcode = *code.get(at)?;
    let length = match opcode {
        ISTORE..=ASTORE => {
            instruction.store = Some((opcode, (*code.get(at + 1)?).into()));
            Some(2)
        }
        ISTORE_0..=ASTORE_3 => {
            let number = opcode - ISTORE_0;
            instruction.store = Some((ISTORE + number / 4, (number % 4).into()));
            Some(1)
        }
        WIDE => match *code.get(at + 1)? {
            IINC => Some(6),
            store @ ISTORE..=ASTORE => {
                instruction.store = Some((store, (short(at + 2)? as u16).into()));
                Some(4)
            }
            _ => Some(4),
        },
        // These are the conditional branches, and `goto`.
        153..=167 | 198 | 199 => {
            instruction.jumps.push(target(short(at + 1)?.into())?);
            (opcode != 167).then_some(3)
        }
        // This is `goto_w`.
        200 => {
            instruction.jumps.push(target(int(at + 1)?)?);
            None
        }
        // This is `tableswitch`, and then come the forms of `lookupswitch`.
        170 | 171 | 228 | 229 => {
            let (count, stride) = match opcode {
                170 => (
                    i64::from(int(table + 8)?) - i64::from(int(table + 4)?) + 1,
                    4,
                ),
                _ => (int(table + 4)?.into(), 8),
            };
            instruction.jumps.push(target(int(table)?)?);
            for case in 0..usize::try_from(count).ok()? {
                let distance = int(table + 12 + case * stride)?;
                instruction.jumps.push(target(distance)?);
            }
            None
        }
        // These are the returns, and `athrow`.
        172..=177 | 191 | 232 => None,
        // These are `jsr`, `ret`, `jsr_w` and `breakpoint`, and what no JVM has.
        168 | 169 | 201 | 202 | 238.. => return None,
        16 | 18 | 21..=25 | 188 | 224..=226 | 230 | 237 => Some(2),
        17 | 19 | 20 | IINC | 178..=184 | 187 | 189 | 192 | 193 => Some(3),
        203..=219 | 227 | 231 | 233..=235 => Some(3),
        197 => Some(4),
        185 | 186 => Some(5),
        _ => Some(1),
    };
    instruction.next = length.map(|length| at + length);
    Some(instruction)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;

    fn method(code: Vec<u8>) -> MethodBody {
        MethodBody {
            signature: "(J[Ljava/lang/String;)V".into(),
            is_static: true,
            is_native: false,
            parameter_words: 3,
            local_words: 5,
            code_start: 0,
            code,
            handlers: Vec::new(),
        }
    }

    #[test]
    fn a_local_that_only_one_path_sets_is_no_reference() {
        // iconst_0, ifeq 6, aconst_null, astore_3, return
        let method = method(vec![3, 153, 0, 6, 1, 78, 0, 177]);
        assert_eq!(reference_locals(&method, 6), Some(vec![2, 3]));
        assert_eq!(reference_locals(&method, 7), Some(vec![2]));
        assert_eq!(reference_locals(&method, 2), None);
    }

    #[test]
    fn any_code_gives_only_locals_that_exist() {
        let code = prop::collection::vec(any::<u8>(), 0..60);
        for_any((code, 0..8usize), |(code, bci)| {
            let locals = reference_locals(&method(code), bci).unwrap_or_default();
            assert!(locals.iter().all(|&local| local < 5));
        });
    }
}

//! Walking a copy of a thread's stack.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;

use super::code::{Blob, Code, Place};
use super::objects::Objects;
use super::pages::Address;
use super::tables::Field;
use super::x86_64::{self, Cpu, InterpreterSlots};
use super::{Read, Vm, Why};
use crate::error::Result;

const OFF_STACK: &str = "a frame lies outside the stack";
pub const TOO_DEEP: &str = "it is deeper than the JVM's MaxJavaStackTraceDepth";
pub const IN_HEAP: &str = "the virtual thread's older frames are on the heap";
const MOST_MONITORS: u64 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

/// A copy of the used part of a stack.
#[derive(Default)]
pub struct Stack {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Stack {
    pub fn word(&self, address: u64) -> Read<u64> {
        let rest = self.bytes.get(address.wrapping_sub(self.start) as usize..);
        rest.and_then(<[u8]>::first_chunk)
            .map(|&bytes| u64::from_le_bytes(bytes))
            .ok_or(OFF_STACK)
    }
}

/// The Java frames of one thread, innermost first.
#[derive(Default)]
pub struct Trace {
    pub frames: Vec<Rc<str>>,
    /// The frame's index and the reference, for each monitor that has been entered.
    pub monitors: Vec<(usize, u64)>,
    /// How many of the frames are a mounted virtual thread's.
    pub mounted: Option<usize>,
    pub incomplete: Option<Why>,
    /// The highest address that the walk has used.
    pub end: u64,
}

/// What a return address in compiled code stands for.
struct Site {
    blob: Blob,
    frames: Vec<(Rc<str>, Vec<Place>)>,
    enters_virtual_thread: bool,
}

pub struct Walker<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    code: Code<'a>,
    slots: InterpreterSlots,
    anchor: [Field; 3],
    wrapper_slot: i64,
    wrapper_anchor: u64,
    deepest: usize,
    // Threads share most of their frames, so each is decoded once.
    interpreted: HashMap<(u64, u64), Rc<str>>,
    sites: HashMap<u64, Rc<Site>>,
    /// Whether one of the remembered frames is without its module, because the heap could not be read.
    pub lacks_a_module: Cell<bool>,
}

impl<'a> Walker<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>, deepest: usize) -> Result<Self> {
        let anchor = |register| {
            vm.tables
                .field(&format!("JavaFrameAnchor::_last_Java_{register}"))
        };
        Ok(Self {
            vm,
            objects,
            code: Code::new(vm)?,
            slots: InterpreterSlots::of(vm),
            anchor: [anchor("pc")?, anchor("sp")?, anchor("fp")?],
            wrapper_slot: vm
                .tables
                .constant("frame::entry_frame_call_wrapper_offset")?
                as i64,
            wrapper_anchor: vm.tables.field("JavaCallWrapper::_anchor")?.at,
            deepest,
            interpreted: HashMap::default(),
            sites: HashMap::default(),
            lacks_a_module: Cell::new(false),
        })
    }

    /// Code and classes come and go, so a failed walk is repeated without anything remembered.
    pub fn forget(&mut self) {
        self.interpreted.clear();
        self.sites.clear();
        self.lacks_a_module.set(false);
        self.objects.classes.forget();
        self.vm.memory.forget_all();
    }

    /// An anchor is where a thread notes its last Java frame when it leaves Java code.
    pub fn anchor(&self, word: impl Fn(u64) -> Read<u64>) -> Read<Frame> {
        let [pc, sp, fp] = self.anchor.map(|field| word(field.at));
        Ok(Frame {
            pc: pc?,
            sp: sp?,
            fp: fp?,
        })
    }

    /// Walks from the anchor, or from the registers if the thread has none. A failed walk keeps its frames.
    pub fn walk(&mut self, stack: &Stack, anchor: Frame, cpu: Option<Cpu>) -> Trace {
        let mut trace = Trace {
            frames: Vec::with_capacity((stack.bytes.len() / 64).min(64)),
            ..Trace::default()
        };
        let first = match cpu.filter(|_| anchor.sp == 0) {
            Some(cpu) => self.running_frame(stack, cpu, &mut trace),
            None => anchored(stack, anchor),
        };
        if let Err(why) = first.and_then(|first| self.walk_from(stack, first, &mut trace)) {
            trace.incomplete = Some(why);
        }
        trace
    }

    fn walk_from(&mut self, stack: &Stack, mut next: Option<Frame>, trace: &mut Trace) -> Read<()> {
        while let Some(frame) = next {
            if trace.frames.len() >= self.deepest && frame.pc != self.code.call_stub_return {
                trace.frames.truncate(self.deepest);
                return Err(TOO_DEEP);
            }
            trace.end = frame.sp;
            next = if frame.pc == self.code.call_stub_return {
                let anchor = stack
                    .word(frame.fp.slot(self.wrapper_slot))?
                    .plus(self.wrapper_anchor);
                trace.end = anchor.slot(self.anchor.len() as i64);
                self.across_native(stack, anchor)?
            } else if self.code.is_interpreter(frame.pc) {
                Some(self.interpreted_frame(
                    stack,
                    frame,
                    stack.word(frame.fp.slot(self.slots.bytecode))?,
                    trace,
                )?)
            } else {
                self.compiled_frame(stack, frame, trace)?
            };
            if next.is_some_and(|caller| caller.sp <= frame.sp) {
                return Err(OFF_STACK);
            }
        }
        Ok(())
    }

    /// Where native code has called Java, it has kept the anchor of the Java frames beneath it.
    fn across_native(&self, stack: &Stack, anchor: u64) -> Read<Option<Frame>> {
        anchored(
            stack,
            self.anchor(|offset| stack.word(anchor.plus(offset)))?,
        )
    }

    /// Adds the frame of a thread that was stopped at any instruction, and gives its caller.
    fn running_frame(&mut self, stack: &Stack, cpu: Cpu, trace: &mut Trace) -> Read<Option<Frame>> {
        let mut frame = cpu.frame;
        if self.code.is_interpreter(frame.pc) {
            // The register points into the method of the frame only while that frame is whole.
            let is_whole = frame.fp > frame.sp && cpu.bytecode > u16::MAX.into();
            return match self.interpreted_frame(
                stack,
                frame,
                if is_whole { cpu.bytecode } else { u64::MAX },
                trace,
            ) {
                Ok(caller) => Ok(Some(caller)),
                Err(_) => {
                    trace.incomplete = Some(
                        "the thread was entering or leaving a method, so its innermost frames may be missing",
                    );
                    Ok(Some(frame))
                }
            };
        }
        let is_innermost = self
            .code
            .blob(frame.pc)
            .is_ok_and(|blob| blob.method.is_some());
        if !is_innermost {
            frame = x86_64::java_caller(&self.code, stack, frame)?;
            if self.code.is_interpreter(frame.pc) || self.site(frame.pc).is_ok() {
                return Ok(Some(frame));
            }
        }
        let blob = self.code.blob(frame.pc)?;
        let scopes = self.code.scopes_near(&blob, frame.pc)?;
        for scope in &scopes {
            trace
                .frames
                .push(self.frame_text(scope.method, Some(scope.index))?);
        }
        if scopes.is_empty() {
            trace
                .frames
                .push(self.frame_text(blob.method.unwrap_or(0), None)?);
        }
        Ok(Some(match is_innermost {
            true => x86_64::caller_of_running(&self.code, self.vm, stack, &blob, frame)?,
            false => x86_64::caller_above(stack, frame.sp.plus(blob.frame_size))?,
        }))
    }

    fn interpreted_frame(
        &mut self,
        stack: &Stack,
        frame: Frame,
        bytecode: u64,
        trace: &mut Trace,
    ) -> Read<Frame> {
        let slot = |index| stack.word(frame.fp.slot(index));
        let method = slot(self.slots.method)?;
        let text = match self.interpreted.get(&(method, bytecode)) {
            Some(known) => known.clone(),
            None => {
                let found = self.objects.classes.method(method)?;
                // During a collection JDK 8 keeps an index here in place of an address.
                let index = if bytecode <= u16::MAX.into() {
                    bytecode
                } else {
                    bytecode.wrapping_sub(found.code.0)
                };
                if index >= found.code.1 && (!found.is_native || bytecode == u64::MAX) {
                    return Err("a frame's place in its method is not valid");
                }
                let text = self.frame_text(method, Some(index))?;
                self.interpreted
                    .entry((method, bytecode))
                    .or_insert(text)
                    .clone()
            }
        };
        // From JDK 22 on the slot counts words from the frame pointer.
        let (latest, first) = (
            slot(self.slots.monitors)?,
            frame.fp.slot(self.slots.monitors),
        );
        let latest = if (latest as i64) < 0 {
            frame.fp.slot(latest as i64)
        } else {
            latest
        };
        let count = first
            .checked_sub(latest)
            .map(|bytes| bytes / 16)
            .filter(|&count| count <= MOST_MONITORS)
            .ok_or(OFF_STACK)?;
        for monitor in 0..count {
            let object = stack.word(latest.plus(16 * monitor + 8))?;
            trace
                .monitors
                .extend((object != 0).then_some((trace.frames.len(), object)));
        }
        trace.frames.push(text);
        Ok(Frame {
            sp: slot(self.slots.caller_sp)?,
            ..x86_64::caller_above(stack, frame.fp.slot(2))?
        })
    }

    fn compiled_frame(
        &mut self,
        stack: &Stack,
        frame: Frame,
        trace: &mut Trace,
    ) -> Read<Option<Frame>> {
        let site = self.site(frame.pc).or_else(|why| {
            let offset = self
                .code
                .original_pc_offset(&self.code.blob(frame.pc)?, frame.pc)?
                .ok_or(why)?;
            self.site(stack.word(frame.sp.plus(offset))?)
        })?;
        if site.enters_virtual_thread {
            return self.carrier_frame(stack, frame, trace).map(Some);
        }
        if site.blob.method.is_none() {
            if let Ok(offset) = self
                .code
                .field(&site.blob, "UpcallStub::_frame_data_offset")
                && self.code.name(site.blob.address)?.contains("upcall_stub")
            {
                return self.across_native(stack, frame.sp.plus(offset));
            }
            if site.blob.frame_size == 0 {
                // A virtual thread's frames return to a stub that fetches more of them.
                let carrier = self
                    .carrier_frame(stack, frame, trace)
                    .map_err(|_| "a stub has no frame")?;
                trace.incomplete = Some(IN_HEAP);
                return Ok(Some(carrier));
            }
        }
        for (text, places) in &site.frames {
            let widen = |value: u64, is_narrow| {
                if is_narrow {
                    self.objects.widen(value as u32)
                } else {
                    value
                }
            };
            let reference = |place: &Place| match *place {
                Place::Stack { offset, is_narrow } => stack
                    .word(frame.sp.plus(offset))
                    .ok()
                    .map(|value| widen(value, is_narrow)),
                Place::Register { number, is_narrow } => {
                    (number == x86_64::FRAME_POINTER).then(|| widen(frame.fp, is_narrow))
                }
                Place::Constant(address) => self.vm.memory.word(address).ok(),
            };
            for object in places.iter().filter_map(reference) {
                trace.monitors.push((trace.frames.len(), object));
            }
            trace.frames.push(text.clone());
        }
        x86_64::caller_above(stack, frame.sp.plus(site.blob.frame_size)).map(Some)
    }

    /// The carrier's frames beneath a virtual thread's. The tables do not describe the record between the two, but
    /// it is short, and ends with a return into `Continuation.run`.
    fn carrier_frame(&mut self, stack: &Stack, frame: Frame, trace: &mut Trace) -> Read<Frame> {
        let callers =
            (2..128).map_while(|words| x86_64::caller_above(stack, frame.sp.slot(words)).ok());
        for caller in callers {
            let text = match self.code.is_interpreter(caller.pc) {
                true => stack
                    .word(caller.fp.slot(self.slots.method))
                    .and_then(|method| self.frame_text(method, None))
                    .ok(),
                false => self
                    .site(caller.pc)
                    .ok()
                    .and_then(|site| Some(site.frames.first()?.0.clone())),
            };
            if text.is_some_and(|text| text.starts_with("jdk.internal.vm.Continuation.run(")) {
                trace.mounted = Some(trace.frames.len());
                return Ok(caller);
            }
        }
        Err("the carrier's frames were not found")
    }

    fn site(&mut self, pc: u64) -> Read<Rc<Site>> {
        if let Some(known) = self.sites.get(&pc) {
            return Ok(known.clone());
        }
        let blob = self.code.blob(pc)?;
        let frames = match blob.method {
            None => Vec::new(),
            Some(method) if self.objects.classes.method(method)?.is_native => {
                vec![(self.frame_text(method, None)?, Vec::new())]
            }
            Some(_) => {
                let scopes = self.code.scopes_at(&blob, pc)?.into_iter();
                scopes
                    .map(|scope| {
                        Ok((
                            self.frame_text(scope.method, Some(scope.index))?,
                            scope.monitors,
                        ))
                    })
                    .collect::<Read<_>>()?
            }
        };
        let enters_virtual_thread = frames.first().is_some_and(|(text, _)| {
            text.starts_with("jdk.internal.vm.Continuation.enterSpecial(")
        });
        Ok(self
            .sites
            .entry(pc)
            .or_insert(Rc::new(Site {
                blob,
                frames,
                enters_virtual_thread,
            }))
            .clone())
    }

    /// A frame as the JVM prints it.
    fn frame_text(&self, method: u64, index: Option<u64>) -> Read<Rc<str>> {
        let classes = &self.objects.classes;
        let method = classes.method(method)?;
        let location = match classes.source_file(method.class)? {
            _ if method.is_native => "Native Method".to_owned(),
            Some(file) => match index
                .map(|index| classes.line(&method, index))
                .transpose()?
                .flatten()
            {
                Some(line) => format!("{file}:{line}"),
                None => file,
            },
            None => "Unknown Source".to_owned(),
        };
        // In the middle of a collection the heap may be unreadable, and a frame is still worth having.
        let module = self
            .objects
            .read_stable(|| self.objects.module_prefix(method.class));
        if module.is_err() {
            self.lacks_a_module.set(true);
        }
        let module = module.unwrap_or_default();
        Ok(format!(
            "{}.{}({module}{location})",
            self.objects.frame_class_name(method.class)?,
            method.name
        )
        .into())
    }
}

/// The frame that an anchor names, or `None` if there are no Java frames. A call to the VM need not note its own address.
fn anchored(stack: &Stack, anchor: Frame) -> Read<Option<Frame>> {
    match anchor {
        Frame { sp: 0, .. } => Ok(None),
        Frame { pc: 0, .. } => Ok(Some(Frame {
            pc: stack.word(anchor.sp.slot(-1))?,
            ..anchor
        })),
        _ => Ok(Some(anchor)),
    }
}

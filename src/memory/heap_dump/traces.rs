//! The stack traces of a dump. Threads share most of their frames, so each is kept once.

use std::rc::Rc;

use foldhash::HashMap;

use super::classes::ClassTable;
use super::names::Names;
use crate::formats::hprof::writer::StackFrame;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Methods, Objects};
use crate::memory::stack::{JavaFrame, RootFinder};
use crate::memory::vm::Vm;

pub struct Traces<'a> {
    objects: &'a Objects<'a>,
    methods: Methods<'a>,
    table: &'a ClassTable,
    /// The id of a frame is its index plus one, and so is the serial of a class.
    pub frames: Vec<StackFrame>,
    frame_ids: HashMap<JavaFrame, u32>,
    stacks: HashMap<Vec<JavaFrame>, Rc<[u32]>>,
}

impl<'a> Traces<'a> {
    pub fn new(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
        table: &'a ClassTable,
    ) -> Result<Self, Failure> {
        Ok(Self {
            objects,
            methods: Methods::new(vm, &objects.classes)?,
            table,
            frames: Vec::new(),
            frame_ids: HashMap::default(),
            stacks: HashMap::default(),
        })
    }

    /// The ids of the frames. They end early at one that cannot be named.
    pub fn add(
        &mut self,
        stack: &[JavaFrame],
        finder: &mut RootFinder,
        names: &mut Names,
    ) -> Rc<[u32]> {
        if let Some(known) = self.stacks.get(stack) {
            return known.clone();
        }
        let mut ids = Vec::with_capacity(stack.len());
        for &frame in stack {
            if !self.frame_ids.contains_key(&frame) {
                let Ok(named) = self.name(frame, finder, names) else {
                    break;
                };
                self.frames.push(named);
                self.frame_ids.insert(frame, self.frames.len() as u32);
            }
            ids.push(self.frame_ids[&frame]);
        }
        self.stacks
            .entry(stack.to_vec())
            .or_insert(ids.into())
            .clone()
    }

    fn name(
        &self,
        frame: JavaFrame,
        finder: &mut RootFinder,
        names: &mut Names,
    ) -> Result<StackFrame, Failure> {
        let method = self.methods.read(frame.method)?;
        let class = self
            .table
            .indices
            .get(&method.klass)
            .ok_or(Fault::InvalidMethod)?;
        let source_file = self.objects.classes.source_file(method.klass)?;
        let line = match frame.bci {
            _ if method.is_native => Some(StackFrame::NATIVE_LINE),
            Some(bci) => self.methods.line(&method, bci)?,
            None => None,
        };
        Ok(StackFrame {
            method: names.id(&method.name),
            signature: names.id(&finder.body(frame.method)?.signature),
            source_file: names.id(source_file.as_deref().unwrap_or("Unknown Source")),
            class_serial: *class as u32 + 1,
            line: line.unwrap_or(StackFrame::UNKNOWN_LINE),
        })
    }
}

//! Naming frames as the JVM does. Threads share most of their frames, so each is decoded once.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::code::{Blob, CodeCache};
use super::debug_info::{DebugInfo, OopPlace};
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Method, Methods, Objects};
use crate::memory::vm::Vm;
use crate::snapshot::{Frame, Location};

const LARGEST_BCI: u64 = u16::MAX as u64;
const MOST_DOUBTED_SITES: usize = 1 << 16;

/// What a return address in compiled code stands for.
pub struct CallSite {
    pub pc: u64,
    pub blob: Blob,
    /// The number of the compilation, which no later nmethod at the same address has.
    compile_id: Option<u64>,
    /// The frames, innermost first, each with the monitors that it has entered.
    pub frames: Vec<(Frame, Vec<OopPlace>)>,
    /// Whether this is the call from a carrier into a virtual thread.
    pub enters_continuation: bool,
}

pub struct FrameDecoder<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    methods: Methods<'a>,
    /// The key is the method and the bcp.
    interpreted: HashMap<(u64, u64), Frame>,
    call_sites: HashMap<u64, Rc<CallSite>>,
    /// The call sites whose code may have been freed since they were decoded.
    doubted_sites: HashMap<u64, Rc<CallSite>>,
    hidden: HashSet<Frame>,
    pub names_modules: bool,
    lacks_a_module: bool,
}

/// Whether a value from the slot for the bytecode pointer is a bci and no address. JDK 8 keeps a
/// bci there during a collection.
pub fn is_bci(bcp: u64) -> bool {
    bcp <= LARGEST_BCI
}

impl<'a> FrameDecoder<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        Ok(Self {
            vm,
            objects,
            methods: Methods::new(vm, &objects.classes)?,
            interpreted: HashMap::default(),
            call_sites: HashMap::default(),
            doubted_sites: HashMap::default(),
            hidden: HashSet::default(),
            names_modules: true,
            lacks_a_module: false,
        })
    }

    pub fn forget(&mut self) {
        self.interpreted.clear();
        self.call_sites.clear();
        self.lacks_a_module = false;
    }

    /// Forgets what cannot be checked, and doubts the rest.
    pub fn doubt(&mut self) {
        self.interpreted.clear();
        self.hidden.clear();
        if self.doubted_sites.len() > MOST_DOUBTED_SITES {
            self.doubted_sites.clear();
        }
        self.doubted_sites.extend(self.call_sites.drain());
    }

    /// Whether a remembered frame is without its module, because the heap could not be read.
    pub fn lacks_a_module(&self) -> bool {
        self.lacks_a_module
    }

    /// Whether a frame that this decoder has made is of a hidden method.
    pub fn is_hidden(&self, frame: &Frame) -> bool {
        self.hidden.contains(frame)
    }

    pub fn interpreted(&mut self, address: u64, bcp: u64) -> Result<Frame, Fault> {
        if let Some(known) = self.interpreted.get(&(address, bcp)) {
            return Ok(known.clone());
        }
        let method = self.methods.read(address)?;
        let bci = if is_bci(bcp) {
            bcp
        } else {
            bcp.wrapping_sub(method.code_start)
        };
        if bci >= method.code_size && !method.is_native {
            return Err(Fault::InvalidBci);
        }
        let frame = self.frame_of(&method, Some(bci))?;
        self.interpreted.insert((address, bcp), frame.clone());
        Ok(frame)
    }

    pub fn call_site(&mut self, code: &CodeCache, pc: u64) -> Result<Rc<CallSite>, Fault> {
        if let Some(known) = self.call_sites.get(&pc) {
            return Ok(known.clone());
        }
        let blob = code.blob(pc)?;
        let compile_id = code.compile_id(&blob);
        if let Some(doubted) = self.doubted_sites.remove(&pc)
            && compile_id.is_some()
            && (doubted.blob.address, doubted.compile_id) == (blob.address, compile_id)
        {
            self.call_sites.insert(pc, doubted.clone());
            return Ok(doubted);
        }
        let mut frames = Vec::new();
        if let Some(address) = blob.method {
            let method = self.methods.read(address)?;
            if method.is_native {
                frames.push((self.frame_of(&method, None)?, Vec::new()));
            } else {
                for scope in DebugInfo::read(code, &blob)?.scopes_at(pc)? {
                    frames.push((self.frame(scope.method, Some(scope.bci))?, scope.monitors));
                }
            }
        }
        let innermost = frames.first().map(|(frame, _)| frame.method());
        let site = Rc::new(CallSite {
            enters_continuation: innermost == Some("jdk.internal.vm.Continuation.enterSpecial"),
            pc,
            blob,
            compile_id,
            frames,
        });
        self.call_sites.insert(pc, site.clone());
        Ok(site)
    }

    /// The frame of the method at this address. Without a bci it has no line.
    pub fn frame(&mut self, method: u64, bci: Option<u64>) -> Result<Frame, Fault> {
        self.frame_of(&self.methods.read(method)?, bci)
    }

    fn frame_of(&mut self, method: &Method, bci: Option<u64>) -> Result<Frame, Fault> {
        let source_file = self.objects.classes.source_file(method.klass)?;
        let location = match (&source_file, bci) {
            _ if method.is_native => Location::Native,
            (None, _) => Location::Unknown,
            (Some(file), None) => Location::Source { file, line: None },
            (Some(file), Some(bci)) => {
                let line = self.methods.line(method, bci)?;
                let line = line.and_then(|line| line.try_into().ok());
                Location::Source { file, line }
            }
        };
        // In the middle of a collection the heap may be unreadable, and a frame is still worth
        // having.
        let module = self.objects.read_stable(|| self.module(method.klass));
        self.lacks_a_module |= module.is_err();
        let module = module.unwrap_or_default();
        let class = self.class_name(method.klass)?;
        let frame = Frame::new(&class, &method.name, module.as_deref(), location);
        if method.is_hidden {
            self.hidden.insert(frame.clone());
        }
        Ok(frame)
    }

    /// `name@version` for a class in a named module. The tables do not describe the VM's own record
    /// of a module, so this reads the `java.lang.Module` on the heap.
    fn module(&self, klass: u64) -> Result<Option<String>, Fault> {
        if self.vm.version <= 8 || !self.names_modules {
            return Ok(None);
        }
        let objects = self.objects;
        let follow = |object, field| match object {
            0 => Ok(0),
            _ => objects.reference(object, field),
        };
        let module = follow(objects.mirror(klass)?, "module")?;
        let name = match follow(module, "name")? {
            0 => return Ok(None),
            name => objects.string(name)?,
        };
        let descriptor = follow(module, "descriptor")?;
        let mut version = follow(follow(descriptor, "version")?, "version")?;
        if version == 0 {
            version = follow(descriptor, "rawVersionString")?;
        }
        if version == 0 {
            return Ok(Some(name));
        }
        Ok(Some(format!("{name}@{}", objects.string(version)?)))
    }

    /// Before JDK 15 the VM adds a number to the name of an anonymous class, such as a lambda's.
    fn class_name(&self, klass: u64) -> Result<String, Fault> {
        let name = self.objects.classes.name(klass)?;
        if self.vm.version >= 15 || !is_anonymous(&name) {
            return Ok(name);
        }
        if self.vm.version >= 11 {
            return Ok(format!("{name}/{klass:#018x}"));
        }
        if let Ok(mirror) = self.objects.mirror(klass)
            && let Some(hash) = self.objects.identity_hash(mirror)
        {
            return Ok(format!("{name}/{hash}"));
        }
        Ok(name)
    }
}

fn is_anonymous(class: &str) -> bool {
    let form = class.strip_prefix("java.lang.invoke.LambdaForm$");
    let is_lambda_form =
        form.is_some_and(|kind| kind.bytes().all(|byte| byte.is_ascii_uppercase()));
    is_lambda_form || class.contains("$$Lambda$")
}

//! A thread's general registers, as ptrace gives them and as a core file holds them.

/// aarch64 has this many, and x86-64 has fewer.
const WORDS: usize = 34;

// These are the places in `user_regs_struct` on x86-64.
const R13: usize = 2;
const RBP: usize = 4;
const RAX: usize = 10;
const RDI: usize = 14;
const ORIG_RAX: usize = 15;
const RIP: usize = 16;
const RSP: usize = 19;

// These are the places in `user_pt_regs` on aarch64, after x0 to x30.
const SP: usize = 31;
const PC: usize = 32;
const PSTATE: usize = 33;
/// The bits of PSTATE that tell by which kind of branch the next instruction is reached.
const BTYPE: u64 = 0b11 << 10;

/// The register set `NT_PRSTATUS` of any architecture. The caller knows which one it is, and uses
/// the accessors that are named for that architecture's registers.
#[derive(Clone, Copy)]
pub struct Registers([u64; WORDS]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl Registers {
    /// The registers in the kernel's order, to be filled.
    pub fn words_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }

    /// The stack pointer of a thread on this machine.
    pub fn native_stack_pointer(&self) -> u64 {
        if cfg!(target_arch = "aarch64") {
            self.sp()
        } else {
            self.rsp()
        }
    }
}

/// x86-64.
impl Registers {
    pub fn rip(&self) -> u64 {
        self.0[RIP]
    }

    pub fn rsp(&self) -> u64 {
        self.0[RSP]
    }

    pub fn rbp(&self) -> u64 {
        self.0[RBP]
    }

    pub fn r13(&self) -> u64 {
        self.0[R13]
    }

    pub fn rdi(&self) -> u64 {
        self.0[RDI]
    }

    pub fn rax(&self) -> u64 {
        self.0[RAX]
    }

    /// The number of the system call that the thread is in.
    pub fn orig_rax(&self) -> u64 {
        self.0[ORIG_RAX]
    }

    pub fn set_rip(&mut self, value: u64) {
        self.0[RIP] = value;
    }

    pub fn set_rsp(&mut self, value: u64) {
        self.0[RSP] = value;
    }

    pub fn set_rax(&mut self, value: u64) {
        self.0[RAX] = value;
    }
}

/// aarch64.
impl Registers {
    /// One of x0 to x30.
    pub fn x(&self, number: usize) -> u64 {
        self.0[number]
    }

    pub fn set_x(&mut self, number: usize, value: u64) {
        self.0[number] = value;
    }

    pub fn sp(&self) -> u64 {
        self.0[SP]
    }

    pub fn pc(&self) -> u64 {
        self.0[PC]
    }

    /// Goes on at `value` as after a return, which needs no landing pad under branch target
    /// identification.
    pub fn set_pc(&mut self, value: u64) {
        self.0[PC] = value;
        self.0[PSTATE] &= !BTYPE;
    }
}

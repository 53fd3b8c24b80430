//! What each operation and diagnostic command says when it works, and when it does not.

/// What tells success from failure in a reply with status 0. Only the start of a line counts, and
/// in replies that quote the application, only places that it cannot reach.
pub enum Sign {
    /// Success says nothing.
    Silence,
    /// Success says something.
    Speech,
    /// Success begins with this.
    Begins(&'static str),
    /// Success has a line that begins with one of these.
    Has(&'static [&'static str]),
    /// Failure has a line that begins with one of these.
    Lacks(&'static [&'static str]),
    /// Failure has a first line that begins with one of these. The lines after it may quote the
    /// application.
    OpensWithout(&'static [&'static str]),
    /// A reply that begins with `reply` has ignored any of these options, for the reason given.
    Heeds {
        options: &'static [&'static str],
        reply: &'static str,
        reason: &'static str,
    },
    /// A whole reply has a last line that begins with one of these.
    Ends(&'static [&'static str]),
    /// The reply is the agent's return code.
    AgentCode,
}

use Sign::*;

/// What each operation or diagnostic command says. Success is matched wherever it has a text of its
/// own.
pub const SIGNS: &[(&[&str], Sign)] = &[
    (
        &["threaddump", "Thread.print"],
        Ends(&["JNI global ref", "Found "]),
    ),
    (
        &["inspectheap", "GC.class_histogram"],
        Lacks(&["Parallel thread number out of range"]),
    ),
    (&["inspectheap", "GC.class_histogram"], Ends(&["Total "])),
    (
        &["dumpheap", "GC.heap_dump"],
        Has(&["Heap dump file created"]),
    ),
    (&["printflag"], Begins("-XX:")),
    (&["setflag", "VM.set_flag"], Silence),
    (
        &["properties", "agentProperties", "VM.system_properties"],
        Begins("#"),
    ),
    (&["load", "JVMTI.agent_load"], AgentCode),
    (&["help"], Lacks(&["Help unavailable"])),
    (
        &["VM.native_memory"],
        Lacks(&[
            "Native memory tracking is not enabled",
            "Native memory tracking has been shutdown",
            "Detail tracking is not enabled",
            "No baseline",
            "No detail baseline",
            "Incorrect scale value",
            "At most one of",
            "No command to execute",
        ]),
    ),
    (
        &["VM.log"],
        Lacks(&[
            "Invalid ",
            "Error opening log file",
            "Initialization of output",
            "Unsupported log output",
            "No tag set matches",
            "Output options for existing outputs are ignored",
        ]),
    ),
    (
        &["VM.events"],
        OpensWithout(&["The name \"", "Invalid max option"]),
    ),
    (
        &["VM.print_touched_methods"],
        OpensWithout(&["VM.print_touched_methods command requires"]),
    ),
    (
        &["VM.start_java_debugging"],
        OpensWithout(&["Debugging has not been started"]),
    ),
    (
        &["GC.run", "GC.rotate_log"],
        OpensWithout(&["Explicit GC is disabled", "Target VM does not support"]),
    ),
    (
        &["Compiler.memory"],
        OpensWithout(&["Compilation memory statistics disabled"]),
    ),
    (
        &["Compiler.CodeHeap_Analytics"],
        Lacks(&[
            "__ CodeHeapStateAnalytics: Function",
            "CodeHeapStateAnalytics: Function",
            "No aggregated",
        ]),
    ),
    (&["VM.class_hierarchy"], Speech),
    (
        &["AOT.end_recording"],
        OpensWithout(&["AOT.end_recording is unsupported", "Error"]),
    ),
    (&["System.native_heap_info"], OpensWithout(&["Error: "])),
    (&["System.trim_native_heap"], Lacks(&["Not available"])),
    (
        &["Compiler.directives_add"],
        Lacks(&[
            "Could not load file",
            "Parsing of compiler directives failed",
            "Syntax error",
        ]),
    ),
    (
        &["VM.cds"],
        Lacks(&[
            "Invalid command for VM.cds",
            "Dynamic dump is unsupported",
            "Dynamic dump: Dynamic dump is unsupported",
            "Dump dynamic should run with",
            "Dynamic dump: Dump dynamic should run with",
        ]),
    ),
    (&["System.dump_map"], Has(&["Memory map dumped to"])),
    (&["Compiler.perfmap"], Lacks(&["Warning: Failed to create"])),
    (&["JFR.start"], Has(&["Started recording", "Recording "])),
    (&["JFR.dump"], Has(&["Dumped recording"])),
    (&["JFR.stop"], Has(&["Stopped recording"])),
    (
        &["JFR.check"],
        Has(&["Recording", "No available recordings"]),
    ),
    (
        &["JFR.check"],
        Heeds {
            options: &["name"],
            reply: "No available recordings",
            reason: "there is no recording",
        },
    ),
    (
        &["JFR.configure"],
        Has(&[
            "Repository path: ",
            "Preserve repository: ",
            "Dump path: ",
            "Stack depth: ",
            "Global buffer ",
            "Thread buffer size: ",
            "Memory size: ",
            "Max chunk size: ",
            "Sample threads: ",
        ]),
    ),
    (
        &["JFR.configure"],
        Heeds {
            options: &[
                "stackdepth",
                "globalbuffercount",
                "globalbuffersize",
                "thread_buffer_size",
                "memorysize",
                "maxchunksize",
                "samplethreads",
            ],
            reply: "Current configuration",
            reason: "that option cannot be changed once JFR has started",
        },
    ),
    (&["JFR.view"], Speech),
    (
        &["JFR.view"],
        OpensWithout(&[
            "Could not ",
            "No recording data",
            "The argument '",
            "Unknown argument",
            "Option ",
            "Duplicates in",
            "Integer parsing error",
            "Boolean parsing error",
            "Parsing error",
            "Truncate must be",
            "Height must be",
            "Width must be",
            "Too many columns",
        ]),
    ),
    (&["Thread.dump_to_file"], Has(&["Created "])),
    (
        &["GC.class_stats"],
        Lacks(&["GC.class_stats command requires"]),
    ),
    (
        &[
            "ManagementAgent.start",
            "ManagementAgent.start_local",
            "ManagementAgent.stop",
        ],
        Silence,
    ),
];

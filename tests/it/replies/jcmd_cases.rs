//! Diagnostic commands, and what each JDK must make of them.

use std::ops::Range;

/// Parts of the names of the commands that cannot be run bare.
pub const NEED_ARGUMENTS: &[&str] = &[
    "JFR.",
    "JVMTI.",
    "ManagementAgent.st",
    "dump",
    "set_flag",
    "VM.cds",
    "directives_add",
    "perfmap",
    "AOT.",
    "print_layout",
];

/// The first version that has a command, the command, and part of its reply. The order matters.
pub const SUCCESSES: &[(u32, &str, &str)] = &[
    (8, "JFR.configure stackdepth=99", "Stack depth: 99"),
    (8, "JFR.configure", "Stack depth: 99"),
    (8, "JFR.check", "No available recordings"),
    (8, "JFR.start name=r", "Started recording"),
    (8, "JFR.start disk=false maxage=1m", "Started recording"),
    (8, "JFR.start delay=1h", "scheduled to start"),
    (17, "JFR.start nope=1", "Warning! "),
    (8, "JFR.check name=r", "(running)"),
    (21, "JFR.view types", "Event Types"),
    (25, "JFR.view -h", "Display event data"),
    (8, "JFR.dump name=r 'filename=@/a b.jfr'", "a b.jfr"),
    (
        8,
        "JFR.stop name=r filename=stopped.jfr",
        "Stopped recording",
    ),
    (
        8,
        "JFR.stop name=2 filename=in-memory.jfr",
        "Stopped recording",
    ),
    (8, "ManagementAgent.start_local", ""),
    (11, "GC.heap_dump -gz=1 heap.gz", "Heap dump file created"),
    (11, "VM.log output=own.log what=gc", ""),
    (11, "VM.metaspace scale=x", "Will use dynamic scaling"),
    (17, "VM.events log=jit max=1", "Compilation events"),
    (21, "System.dump_map", "Memory map dumped"),
    (21, "Thread.dump_to_file plain", "Created"),
    (21, "Thread.dump_to_file -overwrite /dev/null", "Created"),
    (25, "Compiler.perfmap perf-%p", ""),
    (25, "GC.heap_dump heap-%p", "Heap dump file created"),
    (17, "VM.cds static_dump", "Static dump"),
];

/// The versions on which a command fails, the command, and the cause that the user must be told.
pub const FAILURES: &[(Range<u32>, &str, &str)] = &[
    (8..99, "Nope", "Unknown diagnostic command"),
    (8..99, "help Nope", "No such command"),
    (26..99, "AOT.end_recording", "is unsupported"),
    (
        11..99,
        "Compiler.CodeHeap_Analytics nosuch",
        "nosuch is not supported",
    ),
    (
        21..99,
        "Compiler.CodeHeap_Analytics UsedSpace",
        "Run function aggregate first",
    ),
    (
        11..99,
        "Compiler.CodeHeap_Analytics MethodNames",
        "is only available",
    ),
    (11..99, "Compiler.directives_add /no/such", "Could not load"),
    (
        11..99,
        "Compiler.directives_add taken",
        "Parsing of compiler directives failed",
    ),
    (25..99, "Compiler.memory", "statistics disabled"),
    (25..99, "Compiler.perfmap /no/such/map", "Failed to create"),
    (
        25..99,
        "Compiler.perfmap /dev/full",
        "/dev/full was not written",
    ),
    (17..99, "GC.class_histogram -parallel=-1", "out of range"),
    (8..9, "GC.class_stats", "UnlockDiagnosticVMOptions"),
    (8..99, "GC.heap_dump", "mandatory"),
    (8..99, "GC.heap_dump @/taken", "File exists"),
    (8..99, "GC.heap_dump /no/such/dir", "No such file"),
    (11..99, "GC.heap_dump -overwrite /dev/full", "No space left"),
    (11..99, "GC.heap_dump -gz=10 x.gz", "out of range"),
    (25..99, "GC.heap_dump -parallel=-1 xx", "Invalid number"),
    (8..9, "GC.rotate_log", "does not support"),
    (8..9, "GC.run", "no GC has been performed"),
    (21..99, "JFR.view gc", "No recording data"),
    (8..21, "JFR.configure maxchunksize=1", "must be at least"),
    (8..17, "JFR.check name=nope", "there is no recording"),
    (17..99, "JFR.check name=nope", "Could not find nope"),
    (8..99, "JFR.check verbose=x", "Boolean parsing error"),
    (
        8..99,
        "JFR.configure repositorypath=/proc/x",
        "Could not use /proc/x",
    ),
    (
        21..99,
        "JFR.configure dumppath=/proc/x",
        "Could not set /proc/x",
    ),
    (
        8..17,
        "JFR.dump name=nope filename=x.jfr",
        "No available recordings",
    ),
    (
        17..99,
        "JFR.dump name=nope filename=x.jfr",
        "No recordings to dump",
    ),
    (8..17, "JFR.stop name=nope", "No available recordings"),
    (
        17..99,
        "JFR.stop name=nope",
        "Could not stop recording \"nope\"",
    ),
    (8..99, "JFR.start settings=nope", "nope"),
    (8..99, "JFR.start duration=soon", "Integer parsing error"),
    (8..17, "JFR.start nope=1", "Unknown argument 'nope'"),
    (21..99, "JFR.view", "mandatory"),
    (11..99, "JVMTI.agent_load /no/such.so", "was not loaded"),
    (
        11..99,
        "JVMTI.agent_load /no/such.jar",
        "cannot open the jar",
    ),
    (
        8..99,
        "ManagementAgent.start config.file=/no/such",
        "/no/such",
    ),
    (21..99, "System.dump_map -F=/no/such/map", "Failed to open"),
    (25..99, "System.dump_map -F=", "No file written"),
    (21..99, "Thread.dump_to_file @/taken", "exists"),
    (21..99, "Thread.dump_to_file /no/such/dir", "Failed"),
    (
        21..25,
        "Thread.dump_to_file -overwrite /dev/full",
        "/dev/full was not written",
    ),
    (
        25..99,
        "Thread.dump_to_file -overwrite /dev/full",
        "No space left",
    ),
    (17..99, "VM.cds nope", "Invalid command"),
    (17..99, "VM.cds static_dump /no/such/dir/x.jsa", "Exception"),
    (17..99, "VM.cds dynamic_dump", "RecordDynamicDumpInfo"),
    (11..99, "VM.class_hierarchy no.Such", "did not confirm"),
    (
        17..99,
        "VM.events log=nosuch",
        "did not match any known event log",
    ),
    (17..25, "VM.events max=abc", "Invalid max option"),
    (25..99, "VM.events max=abc", "Integer parsing error"),
    (11..99, "VM.log what=nope", "Invalid tag"),
    (
        11..99,
        "VM.log output=/no/such/log what=gc",
        "Error opening",
    ),
    (
        11..99,
        "VM.log output=unused.log what=gc+jni+os+cds",
        "No tag set matches",
    ),
    (
        11..99,
        "VM.log output=stderr output_options=filecount=3 what=gc",
        "are ignored",
    ),
    (8..99, "VM.native_memory", "not enabled"),
    (11..21, "VM.print_touched_methods", "LogTouchedMethods"),
    (11..99, "VM.set_flag Nope 1", "does not exist"),
    (11..99, "VM.set_flag MaxHeapSize 1", "writeable"),
    (11..99, "VM.set_flag MinHeapFreeRatio", "missing"),
    (
        11..22,
        "VM.start_java_debugging",
        "Could not find jdwp agent",
    ),
];

/// Those of a JVM that has a recording and tracks its native memory.
pub const LATER_FAILURES: &[(Range<u32>, &str, &str)] = &[
    (
        21..99,
        "JFR.configure stackdepth=99",
        "once JFR has started",
    ),
    (
        21..99,
        "JFR.configure samplethreads=false",
        "once JFR has started",
    ),
    (21..99, "JFR.view nosuch", "Could not find a view"),
    (21..99, "JFR.view truncate=x gc", "Truncate must be"),
    (
        8..99,
        "JFR.stop name=1 filename=/no/such.jfr",
        "/no/such.jfr",
    ),
    (
        8..99,
        "VM.native_memory summary=false",
        "No command to execute",
    ),
    (8..99, "VM.native_memory summary.diff", "No baseline"),
];

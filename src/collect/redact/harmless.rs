//! The settings whose values are known to hold no secret.

/// Properties that describe the JVM and the platform.
pub const HARMLESS_PROPERTIES: &[&str] = &[
    "file.encoding",
    "file.separator",
    "java.awt.headless",
    "java.class.version",
    "java.home",
    "java.net.preferIPv4Stack",
    "java.runtime.name",
    "java.runtime.version",
    "java.specification.name",
    "java.specification.vendor",
    "java.specification.version",
    "java.vendor",
    "java.vendor.url",
    "java.vendor.url.bug",
    "java.vendor.version",
    "java.version",
    "java.version.date",
    "java.vm.compressedOopsMode",
    "java.vm.info",
    "java.vm.name",
    "java.vm.specification.name",
    "java.vm.specification.vendor",
    "java.vm.specification.version",
    "java.vm.vendor",
    "java.vm.version",
    "jdk.debug",
    "jdk.nio.maxCachedBufferSize",
    "jdk.virtualThreadScheduler.maxPoolSize",
    "jdk.virtualThreadScheduler.parallelism",
    "line.separator",
    "native.encoding",
    "os.arch",
    "os.name",
    "os.version",
    "path.separator",
    "stderr.encoding",
    "stdin.encoding",
    "stdout.encoding",
    "sun.arch.data.model",
    "sun.cpu.endian",
    "sun.io.unicode.encoding",
    "sun.java.launcher",
    "sun.jnu.encoding",
    "sun.management.compiler",
    "user.country",
    "user.language",
    "user.timezone",
];

/// Flags whose text is one of a few words. Numbers and switches are always harmless.
pub const HARMLESS_FLAGS: &[&str] = &[
    "NativeMemoryTracking",
    "ShenandoahGCHeuristics",
    "ShenandoahGCMode",
    "CompilationMode",
];

/// Options whose value names only modules, packages or a mode.
pub const HARMLESS_OPTIONS: &[&str] = &[
    "--add-exports",
    "--add-modules",
    "--add-opens",
    "--add-reads",
    "--enable-native-access",
    "--illegal-access",
    "-Xshare",
    "-verbose",
];
/// The launcher's options that have no value in the same word, apart from those that start with
/// `-X` or `--`.
pub const PLAIN_OPTIONS: &[&str] = &[
    "-classpath",
    "-client",
    "-cp",
    "-da",
    "-dsa",
    "-ea",
    "-esa",
    "-jar",
    "-m",
    "-p",
    "-server",
    "-verbose",
];
/// The options of the debugging agent that hold no command.
pub const HARMLESS_DEBUGGER_OPTIONS: &[&str] = &[
    "transport",
    "server",
    "suspend",
    "address",
    "quiet",
    "timeout",
];

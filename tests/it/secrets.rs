//! What a default bundle, `ps` and `watch` must not show.

use crate::collect::unpack;
use crate::harness::*;

on_every_jdk!(fn no_secret_leaves_unless_asked(jdk) {
    let environment = "env TOKEN=S3CR3T-env JAVA_TOOL_OPTIONS=-Dtool=S3CR3T-tool LANG=S3CR3T-lang 'LD_LIBRARY_PATH=/x\n\nHeap: S3CR3T-lines'";
    let options = "-Djdbc.url=user:S3CR3T-url@db -Djava.vm.password=S3CR3T-like -XX:OnError=S3CR3T-flag -XX:HeapDumpPath=/S3CR3T-path \
        -Xloggc:S3CR3T-log -Xbootclasspath/a:S3CR3T-boot -XX:NativeMemoryTracking=summary '-Dphrase=two -S3CR3T'";
    let app = jdk.java().under(environment).with(options).start("named --password=S3CR3T-argument S3CR3T");
    app.rattach("collect -o answering.tar.gz").ok();
    app.rattach("collect -o open.tar.gz --no-redact").ok();
    app.stop();
    app.rattach("collect -o stopped.tar.gz").ok();
    for bundle in ["answering.tar.gz", "stopped.tar.gz"] {
        let files = unpack(app.sandbox.path(bundle));
        assert_has(&files["threads-1.txt"], "\"client of ***\"");
        assert_has(&files["environment.txt"], "TOKEN=***\n");
        for (name, content) in files {
            assert_eq!(content.lines().find(|line| line.contains("S3CR3T")), None, "{name} of {bundle}");
        }
    }
    let open: String = unpack(app.sandbox.path("open.tar.gz")).into_values().collect();
    ["env", "tool", "url", "flag", "argument"].iter().for_each(|place| assert_has(&open, &format!("S3CR3T-{place}")));
});

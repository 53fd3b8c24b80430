use super::*;

#[test]
fn a_frame_reads_the_same_with_any_module_notation() {
    for text in [
        "a.B.c(B.java:1)",
        "a.B.c(mod@1.0/B.java:1)",
        "mod@1.0/a.B.c(B.java:1)",
        "app//a.B.c(B.java:1)",
    ] {
        assert_eq!(Frame::parse(text).to_string(), "a.B.c(B.java:1)");
    }
    assert_eq!(
        Frame::parse("java.base/a.B$$Lambda$1/0x0008.run(Unknown Source)").method(),
        "a.B$$Lambda$1/0x0008.run"
    );
}

#[test]
fn hotspot_25_may_be_java_8() {
    for (vm, version) in [
        ("VM (25.472-b08 mixed mode)", 8),
        ("VM (25.40-b25 mixed mode)", 8),
        ("VM (25.0-b70 mixed mode)", 8),
        ("VM (25.292-b10-jvmci-21.1-b05 mixed mode)", 8),
        ("VM (20.141-b32 mixed mode)", 6),
        ("VM (11.3-b02 mixed mode)", 6),
        ("VM (21-beta+35 mixed mode)", 21),
        ("VM (28-ea+18-1-Debian mixed mode, sharing)", 28),
        ("VM (25+36-LTS mixed mode)", 25),
        ("VM (24.80-b11 mixed mode)", 7),
        ("VM (1.5.0_22-b03 mixed mode)", 5),
        ("21.0.10-internal", 21),
        ("VM (17.0.6+10-b829.9 mixed mode)", 17),
    ] {
        assert_eq!(
            Snapshot {
                vm: Some(vm.into()),
                ..Snapshot::default()
            }
            .java_version(),
            Some(version),
            "{vm}"
        );
    }
}

#[test]
fn a_frame_is_split_into_its_parts() {
    for (text, module, file, line) in [
        ("a.B.c(B.java:1)", None, Some("B.java"), Some(1)),
        ("a.B.c(m@1/B.java)", Some("m@1"), Some("B.java"), None),
        ("app/m/a.B.c(Unknown Source)", Some("m"), None, None),
        ("app//a.B.c(Native Method)", None, None, None),
        ("a.B.c(line 7)", None, None, Some(7)),
    ] {
        let frame = Frame::parse(text);
        assert_eq!((frame.class(), frame.method_name()), ("a.B", "c"));
        assert_eq!(
            (frame.module(), frame.file(), frame.line()),
            (module, file, line)
        );
        assert_eq!(frame.is_native(), text.contains("Native"));
        assert_eq!(serde_json::to_value(&frame).unwrap(), text);
    }
}

#[test]
fn stacks_from_different_sources_are_equal() {
    let source = Location::Source {
        file: "B.java",
        line: Some(1),
    };
    let made = Stack::from(vec![
        Frame::new("a.B", "c", Some("m@1"), Location::Native),
        Frame::new("a.B$$Lambda/0x08", "run", None, Location::Unknown),
        Frame::new("a.B", "d", None, source),
    ]);
    let texts = [
        "a.B.c(m@1/Native Method)",
        "a.B$$Lambda/0x08.run(Unknown Source)",
        "a.B.d(B.java:1)",
    ];
    let parsed: Stack = texts.into_iter().map(Frame::parse).collect();
    let shorter = Stack::from(parsed[1..].to_vec());
    let distinct: HashSet<_> = [made, parsed, shorter].into_iter().collect();
    assert_eq!(distinct.len(), 2);
}

#[test]
fn a_version_is_read_in_each_form() {
    for (text, feature, update) in [
        ("1.8", 8, None),
        ("1.8.0_192", 8, Some(192)),
        ("9.0.7.1", 9, Some(7)),
        ("11.0.30-internal", 11, Some(30)),
        ("28-ea", 28, None),
        ("26-ea+3", 26, None),
        ("25.0.2+10", 25, Some(2)),
        ("25.472-b08", 8, Some(472)),
    ] {
        let version = JavaVersion::parse(text).unwrap();
        assert_eq!((version.feature(), version.update()), (feature, update));
        assert_eq!(version.is_early_access(), text.contains("-ea"));
        assert_eq!(version.to_string(), text);
    }
    assert_eq!(JavaVersion::parse("unknown"), None);
}

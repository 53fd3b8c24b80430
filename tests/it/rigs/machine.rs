//! A small emulated machine, for what the kernel under the tests may lack: Yama, cgroup v2, or
//! another architecture.

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::image::Image;
use crate::harness::*;

/// What differs from one kind of machine to another.
pub struct Architecture {
    debian_name: &'static str,
    qemu: &'static str,
    console: &'static str,
}

pub const X86_64: Architecture = Architecture {
    debian_name: "amd64",
    qemu: "qemu-system-x86_64 -cpu qemu64",
    console: "ttyS0",
};

/// This processor has no pointer authentication.
pub const AARCH64: Architecture = Architecture {
    debian_name: "arm64",
    qemu: "qemu-system-aarch64 -M virt -cpu neoverse-n1",
    console: "ttyAMA0",
};

/// This one has it, with signatures that are quick to emulate, and branch target identification.
pub const AARCH64_WITH_PAC: Architecture = Architecture {
    qemu: "qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on,sve=off",
    ..AARCH64
};

/// Runs each line from the console, and replies with the exit code, the sizes of stdout and stderr,
/// and both.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs -o mode=1777 none /tmp
ip link set lo up
dmesg -n 1
stty raw -echo
cd /work
printf '\nreply 0 0 0\n'
while read -r line; do
    rm -f /stdout /stderr
    (eval "$line") </dev/null >/stdout 2>/stderr
    echo "reply $? $(wc -c </stdout) $(wc -c </stderr)"
    cat /stdout /stderr
done
"#;

/// A machine that is switched off when the test ends.
pub struct Machine {
    qemu: RefCell<Running>,
    replies: Receiver<Run>,
    /// The machine's files as it booted are in `root`, and its disk is the file `disk`.
    pub sandbox: Sandbox,
}

impl Machine {
    /// Boots with a shell, the fixtures in /work/lib, and what `fill` adds.
    pub fn boot(architecture: &Architecture, fill: impl FnOnce(&Image)) -> Self {
        let unpacked = matrix_dir().join(format!("machine-{}", architecture.debian_name));
        let sandbox = Sandbox::new();
        let image = Image::new(&sandbox, "root");
        image.add_file(unpacked.join("usr/bin/busybox"), "/bin/busybox");
        fs::write(image.path("/init"), INIT).unwrap();
        fs::set_permissions(image.path("/init"), Permissions::from_mode(0o755)).unwrap();
        sandbox.subdir("root/work");
        sandbox.run("cp -rp lib root/work").ok();
        fill(&image);
        let find_driver = format!("find {} -name virtio_blk.ko.xz", unpacked.display());
        image.add_file(sandbox.run(&find_driver).ok().trim(), "/virtio_blk.ko.xz");
        sandbox.run("truncate -s 4G disk").ok();
        sandbox
            .run("sh -c 'cd root && find . | cpio --quiet -o -H newc -R 0:0 >../initrd'")
            .ok();

        // With two emulated processors the kernel at times panics while it patches its own code.
        let line = format!(
            "{} -accel tcg -smp 1 -m 1500 -nodefaults -display none -serial stdio -no-reboot -kernel {}/vmlinuz \
             -drive file=disk,format=raw,if=virtio,cache=unsafe -initrd initrd -append 'console={} quiet panic=-1'",
            architecture.qemu,
            unpacked.display(),
            architecture.console
        );
        let mut command = sandbox.command(&line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut qemu = Running(command.spawn().unwrap());
        let mut console = BufReader::new(qemu.0.stdout.take().unwrap());
        let (sender, replies) = channel();
        std::thread::spawn(move || {
            while let Some(reply) = read_reply(&mut console) {
                if sender.send(reply).is_err() {
                    break;
                }
            }
        });
        let machine = Self {
            qemu: RefCell::new(qemu),
            replies,
            sandbox,
        };
        machine.reply("the boot");
        machine
    }

    /// Runs one line of shell as root, in /work.
    #[track_caller]
    pub fn run(&self, line: &str) -> Run {
        writeln!(self.qemu.borrow_mut().0.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.reply(line)
    }

    /// Moves a file that is too large for the console to the host, and gives its path there.
    pub fn take_out(&self, file: &str) -> PathBuf {
        self.run("test -e /dev/vda || { xzcat /virtio_blk.ko.xz >/tmp/ko && insmod /tmp/ko; }")
            .ok();
        self.until("test -e /dev/vda");
        let size = self.run(&format!("stat -c %s {file}")).ok();
        self.run(&format!(
            "dd if={file} of=/dev/vda bs=4M oflag=direct conv=sync && rm {file}"
        ))
        .ok();
        self.sandbox.run("cp --sparse=always disk taken").ok();
        self.sandbox.run(&format!("truncate -s {size} taken")).ok();
        self.sandbox.path("taken")
    }

    /// Waits until a shell command succeeds.
    #[track_caller]
    pub fn until(&self, condition: &str) {
        // Each look takes the emulated processor from what is awaited, so the pauses grow.
        let pause = "usleep $((50000 * ++looks))";
        self.run(&format!("until {condition}; do {pause}; done"))
            .ok();
    }

    #[track_caller]
    fn reply(&self, what: &str) -> Run {
        match self.replies.recv_timeout(Duration::from_secs(300)) {
            Ok(run) => run,
            Err(error) => panic!("no reply to {what}: {error}"),
        }
    }
}

/// Adds rattach, setpriv, and the core of this JDK in /jdk, for a machine of the host's
/// architecture.
pub fn add_host_programs(image: &Image, jdk: &Jdk) {
    image.add_program(env!("CARGO_BIN_EXE_rattach"), "/usr/bin/rattach");
    image.add_program("/usr/bin/setpriv", "/usr/bin/setpriv");
    add_jdk(image, &jdk.home);
    image.add_file(jdk.home.join("lib/jvm.cfg"), "/jdk/lib/jvm.cfg");
    image.add_libraries_of(jdk.tool("java"));
    image.add_libraries_of(jdk.libjvm());
}

/// Adds as much of a JDK as the fixtures need, in /jdk.
pub fn add_jdk(image: &Image, home: &Path) {
    for name in ["bin/java", "lib/modules", "lib/server/libjvm.so"] {
        image.add_file(home.join(name), format!("/jdk/{name}"));
    }
    // Not every release has each of these.
    for name in [
        "server/classes.jsa",
        "libextnet.so",
        "libinstrument.so",
        "libjava.so",
        "libjimage.so",
        "libjli.so",
        "jli/libjli.so",
        "libnet.so",
        "libnio.so",
        "libverify.so",
        "libzip.so",
    ] {
        let file = home.join("lib").join(name);
        if file.exists() {
            image.add_file(file, format!("/jdk/lib/{name}"));
        }
    }
}

fn read_reply(console: &mut BufReader<ChildStdout>) -> Option<Run> {
    let header = loop {
        let line = String::from_utf8_lossy(&console.split(b'\n').next()?.ok()?).into_owned();
        match line.strip_prefix("reply ") {
            Some(header) => break header.to_owned(),
            None => println!("console: {line}"),
        }
    };
    let numbers: Vec<usize> = header
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    let mut bytes = vec![0; numbers[1]];
    let mut stderr = vec![0; numbers[2]];
    console.read_exact(&mut bytes).ok()?;
    console.read_exact(&mut stderr).ok()?;
    Some(Run {
        code: numbers[0] as i32,
        bytes,
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}

//! Programs that run the rest of a command line as another user, or in a container.

/// A wrapper that runs a program as this uid and gid.
pub fn user(uid: u32) -> String {
    format!("setpriv --reuid {uid} --regid {uid} --clear-groups")
}

/// Root with the capabilities that Docker grants by default, and `extra`.
pub fn docker_root(extra: &str) -> String {
    let granted = "+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,\
        +net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap";
    format!("setpriv --bounding-set -all,{granted}{extra}")
}

/// A container: its own pids, a read-only root, and whatever `mounts` adds.
pub fn container(mounts: &str) -> String {
    format!("bwrap --unshare-pid --as-pid-1 --ro-bind / / --dev /dev --proc /proc {mounts}")
}

/// The /tmp of a usual container.
pub const TMP: &str = "--perms 1777 --tmpfs /tmp";

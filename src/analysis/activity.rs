//! What a thread is doing, from its stack alone.
//!
//! The JDK's frames on top say how a thread waits. Who called them, and whether a request or a task
//! lies beneath, say whether anyone minds.

use std::fmt;

use foldhash::HashMap;

use super::code::{AppCode, mechanism, roles};
use super::graph::Graph;
use super::known::{
    BORROWING_VERBS, CONNECTION, LISTENING_VERBS, Mechanism, OBJECT, PERMIT, Pooled, Role,
};
use crate::snapshot::{Frame, Lock, Thread, ThreadState};

/// How many frames beneath the JDK's may say what a wait is for.
const CALLERS: usize = 6;
/// How far beneath its wait a leader may have taken the lock.
const LEADER_FRAMES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    /// It is a worker without a task.
    Free,
    /// It waits for a connection, a message or an event.
    Listens,
    /// It sleeps or waits, and nothing shows that it has work to do.
    Rests,
    Runs,
    /// It has work to do, and waits for this.
    Awaits(Awaited),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    Lock,
    /// Something from a pool, such as `a HikariCP connection`.
    Pooled(Pooled),
    /// The result of a task.
    Task,
    /// Another program, such as `PostgreSQL`.
    Peer(&'static str),
    FullQueue,
    Output,
    /// Something of which the stack tells no more.
    Other,
}

/// What a stack says of its thread.
#[derive(Clone, Copy, Debug)]
pub struct Conduct {
    pub activity: Activity,
    pub is_worker: bool,
    pub serves_request: bool,
    /// The database in whose driver it is.
    pub database: Option<&'static str>,
    /// The database or other service in whose client it is.
    pub peer: Option<&'static str>,
    /// The index of the innermost frame of the application.
    pub own_frame: Option<usize>,
    /// Whether the application has several frames, so that it is not in its outermost loop.
    pub is_nested: bool,
}

impl Activity {
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Free | Self::Listens | Self::Rests)
    }
}

impl Conduct {
    /// Whether it may be a loop that waits for work in a way of its own.
    pub fn may_be_idle(&self) -> bool {
        let is_vague = match self.activity {
            Activity::Awaits(Awaited::Other) => true,
            Activity::Awaits(Awaited::Pooled(PERMIT)) => !self.is_nested,
            _ => false,
        };
        self.activity.is_idle() || is_vague && !self.serves_request
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Lock => "a lock",
            Self::Pooled(what) => what.name,
            Self::Peer(name) => name,
            Self::Task => "the result of a task",
            Self::FullQueue => "room in a queue",
            Self::Output => "a write to a file or pipe",
            Self::Other => "something",
        })
    }
}

/// The conduct of each thread. Each distinct stack and method is looked at once.
pub fn of_all(threads: &[Thread], app: &AppCode) -> Vec<Conduct> {
    let mut methods = HashMap::default();
    let mut stacks = HashMap::default();
    let mut all: Vec<Conduct> = Vec::with_capacity(threads.len());
    for thread in threads {
        let wants_lock = thread.state == Some(ThreadState::Blocked)
            || thread.waits_in_vm
            || thread.locks.first().is_some_and(Lock::is_contended);
        let key = (&thread.frames, thread.state, wants_lock);
        let first_alike = *stacks.entry(key).or_insert(all.len());
        if let Some(&known) = all.get(first_alike) {
            all.push(known);
            continue;
        }
        let mut signs = Signs::default();
        for (index, frame) in thread.frames.iter().enumerate() {
            let entry = methods.entry(frame.method());
            let (is_own, roles) = entry.or_insert_with(|| (app.has(frame), telling(frame)));
            signs.add(index, *is_own, roles);
        }
        all.push(signs.conduct(thread, wants_lock));
    }
    all
}

fn telling(frame: &Frame) -> Vec<Role> {
    roles(frame).filter(|&role| role != Role::Library).collect()
}

/// What the known frames of one stack say.
#[derive(Default)]
struct Signs {
    is_worker: bool,
    is_free: bool,
    listens: bool,
    serves_request: bool,
    borrows: Option<Pooled>,
    database: Option<&'static str>,
    peer: Option<&'static str>,
    own_frame: Option<usize>,
    own_frames: usize,
}

impl Signs {
    /// Takes the frames innermost first.
    fn add(&mut self, index: usize, is_own: bool, roles: &[Role]) {
        if is_own {
            self.own_frame.get_or_insert(index);
            self.own_frames += 1;
        }
        // A library that has called back into the application is not what the thread waits in.
        let is_called = self.own_frame.is_none_or(|own| own == index);
        for &role in roles {
            match role {
                Role::Worker => self.is_worker = true,
                Role::Request => self.serves_request = true,
                Role::Free if is_called => self.is_free = true,
                Role::Listens if is_called => self.listens = true,
                // A pool may itself talk to the database, to open or test a connection.
                Role::Borrows(what) if self.database.is_none() => {
                    self.borrows.get_or_insert(what);
                }
                Role::Database(name) => {
                    self.database.get_or_insert(name);
                    self.peer.get_or_insert(name);
                }
                Role::Client(name) if is_called => {
                    self.peer.get_or_insert(name);
                }
                _ => {}
            }
        }
    }

    fn conduct(&self, thread: &Thread, wants_lock: bool) -> Conduct {
        Conduct {
            activity: self.activity(thread, wants_lock),
            is_worker: self.is_worker,
            serves_request: self.serves_request,
            database: self.database,
            peer: self.peer,
            own_frame: self.own_frame,
            is_nested: self.own_frames > 1,
        }
    }

    fn activity(&self, thread: &Thread, wants_lock: bool) -> Activity {
        let Some(top) = thread.frames.first() else {
            return Activity::Rests;
        };
        if self.is_free && !self.serves_request {
            return Activity::Free;
        }
        if self.listens && !self.serves_request {
            return Activity::Listens;
        }
        let jdk_frames = thread.frames.iter().take_while(|frame| frame.is_jdk());
        let (call, callers) = thread.frames.split_at(jdk_frames.count());
        let how = mechanism(call);
        let is_runnable = thread
            .state
            .is_none_or(|state| state == ThreadState::Runnable);
        let is_stopped = !is_runnable || is_jdk_wait(top, how);
        let callers = &callers[..callers.len().min(CALLERS)];

        // The threads that share a queue or a server socket wait at its lock in turn.
        if wants_lock && (how != Some(Mechanism::Arrival) || self.serves_request) {
            return Activity::Awaits(Awaited::Lock);
        }
        if !is_stopped && !top.is_native() {
            return Activity::Runs;
        }
        let waits_for_threads = !matches!(
            how,
            Some(Mechanism::SocketRead | Mechanism::SocketWrite | Mechanism::FileWrite)
        );
        if is_stopped
            && waits_for_threads
            && let Some(what) = self.pooled(callers)
        {
            return Activity::Awaits(Awaited::Pooled(what));
        }
        let awaited = match (how, self.peer) {
            (Some(Mechanism::FileWrite), _) => return Activity::Awaits(Awaited::Output),
            (Some(Mechanism::FullQueue), _) => return Activity::Awaits(Awaited::FullQueue),
            (None, _) if !is_stopped => return self.in_native_code(),
            (_, Some(peer)) => Awaited::Peer(peer),
            (Some(Mechanism::SocketWrite), _) => {
                return Activity::Awaits(Awaited::Peer("the network"));
            }
            (Some(Mechanism::SocketRead), _) if self.serves_request => Awaited::Peer("the network"),
            (Some(Mechanism::Future), _) => Awaited::Task,
            (Some(Mechanism::Permit), _) => Awaited::Pooled(PERMIT),
            _ => Awaited::Other,
        };
        if self.serves_request {
            return Activity::Awaits(awaited);
        }
        self.outside_a_request(awaited, how, callers)
    }

    fn outside_a_request(
        &self,
        awaited: Awaited,
        how: Option<Mechanism>,
        callers: &[Frame],
    ) -> Activity {
        let has_work = match awaited {
            // A client's own threads wait for its server all their lives.
            Awaited::Peer(_) if self.own_frames > 0 => true,
            _ if how == Some(Mechanism::Arrival) || callers.iter().any(is_listening) => {
                return Activity::Listens;
            }
            Awaited::Task => self.is_worker,
            Awaited::Pooled(_) => self.own_frames > 0,
            // A task that waits in its outermost method is a loop that has a worker to itself.
            _ => self.is_worker && self.own_frames > 1,
        };
        if has_work {
            Activity::Awaits(awaited)
        } else {
            Activity::Rests
        }
    }

    /// A native method that is not known may compute or wait.
    fn in_native_code(&self) -> Activity {
        if self.serves_request || self.database.is_some() {
            Activity::Runs
        } else {
            Activity::Rests
        }
    }

    /// What the thread waits to take from a pool.
    fn pooled(&self, callers: &[Frame]) -> Option<Pooled> {
        if self.borrows.is_some() || self.database.is_some() {
            return self.borrows;
        }
        let borrower = callers.iter().find(|frame| is_borrowing(frame))?;
        let method = borrower.method();
        Some(
            if method.contains("Conn") || method.contains("DataSource") {
                CONNECTION
            } else {
                OBJECT
            },
        )
    }
}

/// Some dumps give no state, and a thread that has been woken is runnable before it leaves.
fn is_jdk_wait(top: &Frame, how: Option<Mechanism>) -> bool {
    how.is_some() && (top.is_native() || top.method().starts_with("java.lang.VirtualThread.park"))
}

fn is_listening(frame: &Frame) -> bool {
    begins_with_verb(frame.method_name(), LISTENING_VERBS)
}

fn is_borrowing(frame: &Frame) -> bool {
    let class = frame.class().rsplit('.').next().unwrap_or_default();
    let lends =
        class.contains("Pool") && !class.contains("ThreadPool") || class.contains("DataSource");
    let name = frame.method_name();
    // Other pools take their next task with such a method.
    let takes_connection =
        class.contains("Conn") && begins_with_verb(name, &["take", "get", "obtain"]);
    lends && (takes_connection || begins_with_verb(name, BORROWING_VERBS))
}

fn begins_with_verb(name: &str, verbs: &[&str]) -> bool {
    verbs.iter().any(|verb| name.starts_with(verb))
}

/// Calls those threads idle that wait for their turn to wait for work, as the acceptors of one
/// socket do.
pub fn excuse_followers(threads: &[Thread], graph: &Graph, conduct: &mut [Conduct]) {
    for (index, thread) in threads.iter().enumerate() {
        let Some(owner) = graph.owner(index) else {
            continue;
        };
        let is_leader = matches!(conduct[owner].activity, Activity::Free | Activity::Listens);
        if !is_leader || conduct[index].serves_request || graph.is_in_cycle(index) {
            continue;
        }
        let caller = thread.own_frame().map(Frame::method);
        let mut leader = threads[owner].frames.iter().take(LEADER_FRAMES);
        if leader.any(|frame| Some(frame.method()) == caller) {
            conduct[index].activity = Activity::Listens;
        }
    }
}

/// A thread that sleeps with a lock that others wait for has work to finish, and is not idle.
pub fn charge_lock_holders(graph: &Graph, conduct: &mut [Conduct]) {
    for waiter in 0..conduct.len() {
        if let Some(owner) = graph.owner(waiter)
            && conduct[owner].activity == Activity::Rests
            && !conduct[waiter].activity.is_idle()
        {
            conduct[owner].activity = Activity::Awaits(Awaited::Other);
        }
    }
}

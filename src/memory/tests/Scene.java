import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** Threads with every kind of lock and frame. Methods named compiled... are compiled. */
public class Scene {
    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final CountDownLatch BOTH_LOCKED = new CountDownLatch(2);
    static volatile long turns;

    interface Task {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        Thread blocked = start("lock-then-monitor", Scene::lockThenMonitor);
        Thread parked = start("monitor-then-lock", Scene::compiledMonitorThenLock);
        Thread waiting = start("waiter", () -> compiledWait(new Object()));
        start("spinner", Scene::compiledSpin);
        while (blocked.getState() != Thread.State.BLOCKED
                || !LOCK.hasQueuedThread(parked)
                || parked.getState() != Thread.State.WAITING
                || waiting.getState() != Thread.State.WAITING
                || turns == 0) {
            Thread.sleep(10);
        }
        System.out.println("ready");
        synchronized (Scene.class) {
            System.in.read();
        }
    }

    static Thread start(String name, Task task) {
        Thread thread = new Thread(() -> {
            try {
                task.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void lockThenMonitor() throws Exception {
        LOCK.lock();
        meet();
        synchronized (MONITOR) {
            turns++;
        }
    }

    static void compiledMonitorThenLock() throws Exception {
        synchronized (MONITOR) {
            meet();
            LOCK.lock();
        }
    }

    static void meet() throws Exception {
        BOTH_LOCKED.countDown();
        BOTH_LOCKED.await();
    }

    static void compiledWait(Object monitor) throws Exception {
        synchronized (monitor) {
            monitor.wait();
        }
    }

    static void compiledSpin() {
        while (true) {
            turns++;
        }
    }
}

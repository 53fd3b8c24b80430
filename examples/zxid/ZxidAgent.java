import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import javax.management.MBeanServer;
import javax.management.ObjectName;

/**
 * Reports how close a running ZooKeeper server is to rolling over its transaction id.
 *
 * <p>A zxid has the leader's epoch in its high 32 bits and a counter in its low 32. When the counter runs out, the
 * leader forces an election. The report becomes the system property "zxid.report", and goes to the file named in the
 * agent's options if there is one.
 */
public final class ZxidAgent {
    private static final long COUNTER_MAX = 0xffff_ffffL;

    private ZxidAgent() {}

    public static void agentmain(String file) throws Exception {
        long zxid = lastZxid();
        long counter = zxid & COUNTER_MAX;
        String report = String.format(
                "zxid=0x%x epoch=%s counter=%s writes_left=%s", zxid, zxid >>> 32, counter, COUNTER_MAX - counter);
        System.setProperty("zxid.report", report);
        if (file != null && !file.isEmpty()) {
            Files.write(Paths.get(file), (report + "\n").getBytes(StandardCharsets.UTF_8));
        }
    }

    /** Asks the server's own MBean, which has a different parent in a standalone server, a leader and a follower. */
    private static long lastZxid() throws Exception {
        MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
        for (ObjectName name : beans.queryNames(new ObjectName("org.apache.ZooKeeperService:*"), null)) {
            if (name.getKeyPropertyList().containsValue("InMemoryDataTree")) {
                return Long.parseUnsignedLong(beans.getAttribute(name, "LastZxid").toString().substring(2), 16);
            }
        }
        throw new IllegalStateException("no ZooKeeper server is serving in this JVM");
    }
}

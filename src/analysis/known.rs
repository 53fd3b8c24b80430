//! All that the analysis knows of particular libraries, the JDK among them.
//!
//! An entry matches a frame whose class and method contain it, so that a shaded copy of a library
//! is known too. A package of one word matches only at the start.

/// What a frame tells of the thread that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is not the application's own code.
    Library,
    /// The thread is a worker of a pool.
    Worker,
    /// The worker is free for the pool's next task.
    Free,
    /// The thread waits for whatever comes next, as it does all its life.
    Listens,
    /// The thread serves a request, so someone waits for it.
    Request,
    /// The thread takes this from a pool.
    Borrows(Pooled),
    /// The thread uses a connection to this database.
    Database(&'static str),
    /// The thread calls this other service.
    Client(&'static str),
}

/// What a pool lends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pooled {
    pub name: &'static str,
    pub used_by: User,
}

/// The code in which a thread is seen to use what it has borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum User {
    /// The driver of any database.
    Driver,
    Client(&'static str),
    Unknown,
}

pub const CONNECTION: Pooled = pooled("a pooled connection", User::Driver);
pub const OBJECT: Pooled = pooled("an object from a pool", User::Unknown);
pub const PERMIT: Pooled = pooled("a permit of a Semaphore", User::Unknown);
const HTTP: &str = "an HTTP call";

const fn pooled(name: &'static str, used_by: User) -> Pooled {
    Pooled { name, used_by }
}

const fn jdbc(name: &'static str) -> Role {
    Role::Borrows(pooled(name, User::Driver))
}

const fn client_pool(name: &'static str, client: &'static str) -> Role {
    Role::Borrows(pooled(name, User::Client(client)))
}

#[rustfmt::skip]
pub const KNOWN: &[(Role, &[&str])] = &[
    (Role::Worker, &[
        "ThreadPoolExecutor.runWorker", "ThreadPoolExecutor$Worker.run", "ForkJoinWorkerThread.run",
        "QueuedThreadPool$", "EnhancedQueueExecutor$ThreadBody.run", "SingleThreadEventExecutor$",
        "AbstractThreadPool$Worker.run", "weblogic.work.ExecuteThread.run",
        "util.ThreadPool$Worker.run", "SimpleThreadPool$WorkerThread.run",
        "CoroutineScheduler$Worker.run", "hadoop.ipc.Server$Handler.run", "KafkaRequestHandler.run",
    ]),
    (Role::Free, &[
        "ThreadPoolExecutor.getTask", "ForkJoinPool.awaitWork", ".idleJobPoll",
        "ReservedThread.waitForTask", "ReservedThread.reservedWait", "PoolThreadNode.park",
        "ExecuteThread.waitForRequest", "CoroutineScheduler$Worker.park", "NioEventLoop.select",
        "NioIoHandler.select", "epoll.Native.epollWait", "EventExecutor.takeTask",
        "CallQueueManager.take", "RequestChannel.receiveRequest",
    ]),
    (Role::Listens, &[
        "java.lang.ref.Reference", "java.lang.ProcessHandleImpl", "UNIXProcess.waitForProcessExit",
        "WatchService.", "Http2Reader.nextFrame", "JedisPubSub", "processNotifies",
        "DefaultServerMonitor", "jndi.ldap.Connection.run", "BinaryLogClient.listen",
        "MessageConsumer.receive", "KafkaConsumer.poll", "disruptor.ProcessingSequenceBarrier",
        "Jedis.blpop", "Jedis.brpop", "SqsClient.receiveMessage", "SQSClient.receiveMessage",
    ]),
    (Role::Request, &[
        "HttpServlet.service", "CoyoteAdapter.service", "jetty.server.Server.handle",
        "Connectors.executeRootHandler", "ChannelHandlerContext.invokeChannelRead",
        "ChannelHandlerContext.fireChannelRead", "httpserver.Filter$Chain.doFilter",
        "ServerCallListener.onHalfClose", "thrift.ProcessFunction.process", ".onMessage",
        "UnicastServerRef.dispatch", "HttpHandler.doHandle", "HttpRouting.route",
        "hadoop.ipc.RPC$Server.call", "KafkaApis.handle", "JobRunShell.run",
        "h2.command.Command.execute",
    ]),

    (jdbc("a HikariCP connection"), &["ConcurrentBag.borrow"]),
    (jdbc("a Tomcat JDBC connection"), &["jdbc.pool.ConnectionPool.borrowConnection"]),
    (jdbc("a DBCP connection"), &["PoolingDataSource.getConnection"]),
    (jdbc("a c3p0 connection"), &["BasicResourcePool.awaitAvailable"]),
    (jdbc("a Druid connection"), &["DruidDataSource.takeLast", "DruidDataSource.pollLast"]),
    (jdbc("an Agroal connection"), &["ConnectionPool.handlerFromSharedCache"]),
    (client_pool("a Jedis connection", "Redis"), &["JedisPool.getResource", "util.Pool.getResource"]),
    (client_pool("a MongoDB connection", "MongoDB"), &["connection.ConcurrentPool.get"]),
    (client_pool("an HttpClient connection", HTTP), &[
        "AbstractConnPool.getPoolEntryBlocking", "ConnPoolByRoute.getEntryBlocking",
        "StrictConnPool$", "LaxConnPool$", "HttpConnectionManager.doGetConnection",
    ]),
    (Role::Borrows(CONNECTION), &["ResourcePoolImpl.reserveResource", "FreePool.queueRequest"]),

    (Role::Database("PostgreSQL"), &["org.postgresql."]),
    (Role::Database("MySQL"), &["com.mysql."]),
    (Role::Database("MariaDB"), &["org.mariadb."]),
    (Role::Database("Oracle"), &["oracle.jdbc.", "oracle.net."]),
    (Role::Database("SQL Server"), &["com.microsoft.sqlserver.", "net.sourceforge.jtds."]),
    (Role::Database("Db2"), &["com.ibm.db2."]),
    (Role::Database("H2"), &["org.h2.jdbc.", "org.h2.command."]),
    (Role::Database("HSQLDB"), &["org.hsqldb.jdbc."]),
    (Role::Database("Derby"), &["org.apache.derby.impl.jdbc.", "org.apache.derby.client."]),
    (Role::Database("SQLite"), &["org.sqlite."]),
    (Role::Database("the database"), &[
        "hikari.pool.Proxy", "DelegatingPreparedStatement.", "DelegatingStatement.",
        "c3p0.impl.NewProxy", "DruidPooledPreparedStatement.", "jdbc.Wrapped",
    ]),
    (Role::Client("Redis"), &["redis.clients.", "io.lettuce.", "org.redisson."]),
    (Role::Client("MongoDB"), &["com.mongodb."]),
    (Role::Client("Cassandra"), &["com.datastax."]),
    (Role::Client("Kafka"), &["kafka.clients.producer.KafkaProducer", "FutureRecordMetadata.get"]),
    (Role::Client("ZooKeeper"), &["ClientCnxn.submitRequest"]),
    (Role::Client("LDAP"), &["jndi.ldap.LdapClient"]),
    (Role::Client("a message broker"), &["ResponseCorrelator.request", "BlockingRpcContinuation"]),
    (Role::Client("a gRPC call"), &["ClientCalls.blocking"]),
    (Role::Client("an RMI call"), &["UnicastRef.invoke"]),
    (Role::Client("DNS"), &["InetAddress.getAllByName", "AddressImpl.lookupAllHostAddr"]),
    (Role::Client(HTTP), &[
        "HttpClientImpl.send", "www.http.HttpClient.", "http.HttpURLConnection.", "RealCall.execute",
        "http.impl.execchain.", "http.impl.client.", "client5.http.impl.classic.",
        "httpclient.HttpMethodBase.", "jetty.client.HttpRequest.send",
    ]),

    (Role::Library, &[
        "akka.", "clojure.", "feign.", "groovy.", "jakarta.", "kafka.", "kotlin.", "kotlinx.",
        "okhttp3.", "okio.", "oracle.", "py4j.", "reactor.", "retrofit2.", "rx.", "scala.",
        "weblogic.", "ch.qos.logback.", "com.alibaba.druid.", "com.amazonaws.", "com.azure.",
        "com.codahale.", "com.fasterxml.", "com.github.benmanes.", "com.google.", "com.hazelcast.",
        "com.ibm.", "com.intellij.rt.", "com.lmax.", "com.mchange.", "com.netflix.",
        "com.newrelic.", "com.rabbitmq.", "com.squareup.", "com.zaxxer.", "datadog.",
        "io.agroal.", "io.dropwizard.", "io.github.resilience4j.", "io.grpc.", "io.helidon.",
        "io.micrometer.", "io.micronaut.", "io.netty.", "io.opentelemetry.", "io.prometheus.",
        "io.quarkus.", "io.reactivex.", "io.smallrye.", "io.undertow.", "io.vertx.",
        "net.bytebuddy.", "net.sf.", "org.apache.", "org.aspectj.", "org.bouncycastle.",
        "org.codehaus.", "org.eclipse.", "org.ehcache.", "org.elasticsearch.", "org.glassfish.",
        "org.gradle.", "org.h2.", "org.hibernate.", "org.hsqldb.", "org.infinispan.", "org.jboss.",
        "org.jdbi.", "org.jgroups.", "org.jooq.", "org.jruby.", "org.junit.", "org.mybatis.",
        "org.opensearch.", "org.quartz.", "org.slf4j.", "org.springframework.", "org.wildfly.",
        "org.xnio.", "redis.clients.", "software.amazon.",
        // These classes are generated, and have no source to look at.
        "$$Lambda", "$Proxy", "CGLIB$$", "$HibernateProxy$",
    ]),
];

/// How a thread is held up, by the JDK's frames on top of its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// It waits for a connection, an event or an element of a queue.
    Arrival,
    /// It waits for room in a queue.
    FullQueue,
    Permit,
    Future,
    SocketRead,
    /// It connects or writes to a socket.
    SocketWrite,
    FileRead,
    FileWrite,
    /// It sleeps, or waits for a signal that any thread may give.
    Signal,
}

/// The first entry that matches any of the frames counts.
#[rustfmt::skip]
pub const MECHANISMS: &[(Mechanism, &[&str])] = &[
    (Mechanism::Arrival, &[
        "ServerSocket.accept", "ServerSocketChannelImpl.accept", "Net.accept", "socketAccept",
        "SelectorImpl.", "EPoll.wait", "Queue.take", "Queue.poll", "Deque.take", "Deque.poll",
        "DatagramSocket.receive", "DatagramChannelImpl.receive",
    ]),
    (Mechanism::FullQueue, &["Queue.put", "Queue.offer", "Deque.put", "Deque.offer"]),
    (Mechanism::Permit, &["Semaphore.acquire", "Semaphore.tryAcquire"]),
    (Mechanism::Future, &[
        "FutureTask.get", "CompletableFuture.get", "CompletableFuture.join", "ForkJoinTask.get",
        "ForkJoinTask.join", "ForkJoinTask.invoke", "AwaitDone", ".awaitDone",
    ]),
    (Mechanism::SocketRead, &[
        "SocketInputStream.", "NioSocketImpl.read", "SocketDispatcher.read", "SocketChannelImpl.read",
        "SocketChannelImpl.blockingRead",
    ]),
    (Mechanism::SocketWrite, &[
        "SocketOutputStream.", "SocketDispatcher.write", "SocketChannelImpl.write", "Socket.connect",
        "SocketChannelImpl.connect", "InetAddress.",
    ]),
    (Mechanism::FileRead, &["FileInputStream.read"]),
    (Mechanism::FileWrite, &["FileOutputStream.write"]),
    (Mechanism::Signal, &["Unsafe.park", "VirtualThread.park", "Object.wait", "Thread.sleep"]),
];

/// How the names of methods begin that wait for something to do.
#[rustfmt::skip]
pub const LISTENING_VERBS: &[&str] = &[
    "receive", "dequeue", "take", "poll", "peek", "consume", "listen", "accept", "idle", "loop",
    "mainLoop", "runLoop", "readLoop", "nextMessage", "nextTask", "nextEvent", "nextJob",
    "readCommand", "readMessage", "readRequest", "awaitWork", "awaitTermination", "waitForWork",
    "waitForTask", "waitForCommand", "waitForMessage", "waitForEvent",
];

/// How the names of methods begin that take something from a class that is called a pool.
#[rustfmt::skip]
pub const BORROWING_VERBS: &[&str] = &[
    "getConnection", "borrow", "acquire", "lease", "checkout", "checkOut", "getResource",
];

"""A Kafka cluster beside the stack's, whose brokers come and go."""

import subprocess
import uuid
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from support.deployment import Deployment
from support.stack import Stack, eventually, free_port

JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
POLICY = Path(__file__).with_name("RefusingPolicy.java")


class Cluster:
    """Broker 1 is also the controller and the groups' coordinator, so it has to stay up."""

    def __init__(self, stack: Stack, directory: Path) -> None:
        self.directory = directory
        self.id = "c" + uuid.uuid4().hex[:20] + "A"
        self.controller = f"127.0.0.1:{free_port()}"
        self.addresses = {node: f"127.0.0.1:{free_port()}" for node in (1, 2, 3)}
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        arguments = Path(f"/proc/{stack.pid('kafka')}/cmdline").read_text().split("\0")
        self.class_path = f"{arguments[arguments.index('-cp') + 1]}:{directory}"
        # Debian's runtime has the compiler's module, though not the javac command.
        javac = [*JAVA, "--module", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
        jars = Path(self.class_path.partition(":")[0]).parent
        client = next(jars.glob("kafka-clients-*.jar"))
        subprocess.run([*javac, "-cp", client, "-d", directory, POLICY], check=True)
        self.admin = self._new_admin()

    def open(self) -> None:
        self.start(1)
        # The first question about a group places the topic of offsets, here on broker 1.
        consumer = Consumer({"bootstrap.servers": self.addresses[1], "group.id": "any"})

        def has_coordinator() -> bool:
            try:
                return bool(consumer.committed([TopicPartition("any", 0)], timeout=60))
            except KafkaException:
                return False

        eventually(has_coordinator, "a group coordinator")
        consumer.close()

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def start(self, *nodes: int) -> None:
        for node in nodes:
            self._launch(node)
        eventually(self._lists_running_brokers, f"brokers {nodes}", timeout=180)
        # A client that has seen a broker leave can fail to reach it once it is back.
        self.admin = self._new_admin()

    def stop(self, *nodes: int) -> None:
        for node in nodes:
            self.processes[node].terminate()
        for node in nodes:
            self.processes[node].wait(timeout=120)
            del self.processes[node]
        eventually(self._lists_running_brokers, f"the end of brokers {nodes}")

    def kill(self, node: int) -> None:
        process = self.processes.pop(node)
        process.kill()
        process.wait()

    def create(self, topic: str, replicas: list[list[int]], **settings: str) -> None:
        """With the replicas of each partition, its leader first."""
        settings["min.insync.replicas"] = "2"
        new = NewTopic(topic, len(replicas), replica_assignment=replicas, config=settings)
        self.admin.create_topics([new])[topic].result()

    def prepare(self, d: Deployment, journal_leader: int) -> None:
        """Creates the deployment's topics, on all three brokers."""
        order = sorted((1, 2, 3), key=lambda node: (node != journal_leader, node == 1))
        self.create(d.journal, [order], **{"retention.ms": "-1", "retention.bytes": "-1"})
        self.create(d.topic, [[1, 2, 3], [2, 3, 1], [3, 1, 2]])

    def is_in_sync(self) -> bool:
        topics = self.admin.list_topics(timeout=60).topics.values()
        return all(
            len(partition.isrs) == len(partition.replicas)
            for topic in topics
            for partition in topic.partitions.values()
        )

    def stop_all_but_the_first(self) -> None:
        self.stop(*(self.processes.keys() - {1}))

    def _new_admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.addresses[1], "log_level": 0})

    def _lists_running_brokers(self) -> bool:
        for node, process in self.processes.items():
            log = (self.directory / f"{node}.log").read_text()
            if process.poll() is not None:
                raise AssertionError(f"broker {node} has exited:\n{log[-3000:]}")
            if "Kafka Server started" not in log:
                return False
        return self.admin.list_topics(timeout=60).brokers.keys() == self.processes.keys()

    def _launch(self, node: int) -> None:
        java = [*JAVA, "-cp", self.class_path]
        properties = self.directory / f"{node}.properties"
        with (self.directory / f"{node}.log").open("w") as log:
            if not properties.exists():
                properties.write_text(self._properties(node))
                storage = ["kafka.tools.StorageTool", "format", "--cluster-id", self.id]
                subprocess.run(
                    [*java, *storage, "--config", properties], stdout=log, stderr=log, check=True
                )
            self.processes[node] = subprocess.Popen(
                [*java, "kafka.Kafka", properties], stdout=log, stderr=log
            )

    def _properties(self, node: int) -> str:
        listener = f"PLAINTEXT://{self.addresses[node]}"
        settings = {
            "node.id": node,
            "process.roles": "broker,controller" if node == 1 else "broker",
            "listeners": f"{listener},CONTROLLER://{self.controller}" if node == 1 else listener,
            "advertised.listeners": listener,
            "controller.quorum.voters": f"1@{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": self.directory / f"data{node}",
            "create.topic.policy.class.name": POLICY.stem,
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.heartbeat.interval.ms": 200,
            "log.cleaner.enable": "false",
        }
        return "".join(f"{name}={value}\n" for name, value in settings.items())

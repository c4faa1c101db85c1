// What the Java peers share: reading increments from Kafka, and writing scores to PostgreSQL.
// Their arguments are BROKERS TOPIC JDBC_URL CELL_URL... They take commands on standard input:
//   apply EVENTS BATCH   applies that many events, merging each batch, and prints "done" once
//                        PostgreSQL has them
//   holds PLAYER SCORE   prints whether the cache has that score, in the row and in the ranking

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

abstract class Leaderboard {
  private static final ObjectMapper JSON = new ObjectMapper();

  abstract CompletableFuture<?> add(Map<Long, Long> amounts);

  abstract void awaitPostgres() throws InterruptedException;

  abstract boolean holds(long player, long score);

  static Connection connect(String jdbcUrl) throws SQLException {
    Connection database = DriverManager.getConnection(jdbcUrl);
    database.createStatement().execute("SET enable_hashjoin = off; SET enable_mergejoin = off");
    return database;
  }

  static void store(Connection database, Map<Long, Long> scores) {
    var sorted = new TreeMap<>(scores);
    // Scores only rise, so a write that arrives late does no harm.
    String sql =
        "UPDATE player t SET score = greatest(t.score, v.score)"
            + " FROM unnest(?::int[], ?::bigint[]) v(id, score) WHERE t.id = v.id";
    synchronized (database) {
      try (PreparedStatement update = database.prepareStatement(sql)) {
        update.setArray(1, database.createArrayOf("bigint", sorted.keySet().toArray(Long[]::new)));
        update.setArray(2, database.createArrayOf("bigint", sorted.values().toArray(Long[]::new)));
        update.executeUpdate();
      } catch (SQLException error) {
        error.printStackTrace();
        System.exit(1);
      }
    }
  }

  void serve(String brokers, String topic) throws IOException, InterruptedException {
    var consumer =
        new KafkaConsumer<>(
            Map.<String, Object>of(
                "bootstrap.servers", brokers,
                "auto.offset.reset", "earliest",
                "max.poll.records", 2000),
            new ByteArrayDeserializer(),
            new ByteArrayDeserializer());
    consumer.assign(
        consumer.partitionsFor(topic).stream()
            .map(partition -> new TopicPartition(topic, partition.partition()))
            .toList());
    System.out.println("ready");
    for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
      if (input.next().equals("holds")) {
        System.out.println(holds(input.nextLong(), input.nextLong()));
      } else {
        apply(consumer, input.nextLong(), input.nextLong());
        System.out.println("done");
      }
    }
    System.exit(0);
  }

  // Each batch is read while the one before is applied.
  private void apply(KafkaConsumer<byte[], byte[]> consumer, long left, long batch)
      throws IOException, InterruptedException {
    CompletableFuture<?> applying = CompletableFuture.completedFuture(null);
    while (left > 0) {
      Map<Long, Long> amounts = new HashMap<>();
      long leftAfterBatch = Math.max(left - batch, 0);
      while (left > leftAfterBatch) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          JsonNode event = JSON.readTree(record.value());
          long amount = event.get("incr").get("score").asLong();
          amounts.merge(event.get("key").asLong(), amount, Long::sum);
          left--;
        }
      }
      applying.join();
      applying = add(amounts);
    }
    applying.join();
    awaitPostgres();
  }
}

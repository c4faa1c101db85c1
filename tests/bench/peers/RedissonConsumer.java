// The leaderboard on Redisson's write-behind map.
// Arguments: BROKERS TOPIC JDBC_URL CELL_URL... For each line "EVENTS BATCH" on standard input it
// applies that many events, merging each batch, waits until PostgreSQL has them, and prints "done".

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.redisson.Redisson;
import org.redisson.api.RMap;
import org.redisson.api.RScoredSortedSet;
import org.redisson.api.RedissonClient;
import org.redisson.api.map.MapWriter;
import org.redisson.api.map.WriteMode;
import org.redisson.api.options.MapOptions;
import org.redisson.client.codec.LongCodec;
import org.redisson.config.Config;

public class RedissonConsumer {
  // The scores that PostgreSQL does not have yet, by which the end of a run is known.
  static final Map<Long, Long> unwritten = new ConcurrentHashMap<>();

  record JdbcWriter(Connection database) implements MapWriter<Long, Long> {
    public synchronized void write(Map<Long, Long> scores) {
      var sorted = new TreeMap<>(scores);
      // Scores only rise, so a write that arrives late does no harm.
      String sql =
          "UPDATE player t SET score = greatest(t.score, v.score)"
              + " FROM unnest(?::int[], ?::bigint[]) v(id, score) WHERE t.id = v.id";
      try (PreparedStatement update = database.prepareStatement(sql)) {
        update.setArray(1, database.createArrayOf("bigint", sorted.keySet().toArray(Long[]::new)));
        update.setArray(2, database.createArrayOf("bigint", sorted.values().toArray(Long[]::new)));
        update.executeUpdate();
      } catch (SQLException error) {
        error.printStackTrace();
        System.exit(1);
      }
      sorted.forEach(unwritten::remove);
    }

    public void delete(Collection<Long> ids) {
      throw new UnsupportedOperationException("the leaderboard deletes nothing");
    }
  }

  record Cell(RMap<Long, Long> scores, RScoredSortedSet<Long> ranking) {
    static Cell open(String url, String jdbcUrl) throws SQLException {
      Config config = new Config();
      config.useSingleServer().setAddress(url).setTimeout(60_000);
      RedissonClient client = Redisson.create(config);
      Connection database = DriverManager.getConnection(jdbcUrl);
      database.createStatement().execute("SET enable_hashjoin = off; SET enable_mergejoin = off");
      var options =
          MapOptions.<Long, Long>name("redisson:scores")
              .codec(LongCodec.INSTANCE)
              .writer(new JdbcWriter(database))
              .writeMode(WriteMode.WRITE_BEHIND)
              .writeBehindBatchSize(20_000)
              .writeBehindDelay(250);
      return new Cell(
          client.getMap(options), client.getScoredSortedSet("redisson:ranking", LongCodec.INSTANCE));
    }

    // Three calls for a batch, where addAndGetAsync would take two for each player. This is the only
    // writer, so nothing is lost between the read and the write.
    CompletableFuture<?> add(Map<Long, Long> amounts) {
      if (amounts.isEmpty()) return CompletableFuture.completedFuture(null);
      return scores
          .getAllAsync(amounts.keySet())
          .toCompletableFuture()
          .thenCompose(
              before -> {
                Map<Long, Long> after = new HashMap<>(amounts);
                before.forEach((id, score) -> after.merge(id, score, Long::sum));
                Map<Long, Double> ranks = new HashMap<>();
                after.forEach((id, score) -> ranks.put(id, score.doubleValue()));
                unwritten.putAll(after);
                return CompletableFuture.allOf(
                    scores.putAllAsync(after).toCompletableFuture(),
                    ranking.addAllAsync(ranks).toCompletableFuture());
              });
    }
  }

  public static void main(String[] arguments) throws Exception {
    List<Cell> cells = new ArrayList<>();
    for (int i = 3; i < arguments.length; i++) cells.add(Cell.open(arguments[i], arguments[2]));
    var consumer =
        new KafkaConsumer<>(
            Map.<String, Object>of(
                "bootstrap.servers", arguments[0],
                "auto.offset.reset", "earliest",
                "max.poll.records", 2000),
            new ByteArrayDeserializer(),
            new ByteArrayDeserializer());
    consumer.assign(
        consumer.partitionsFor(arguments[1]).stream()
            .map(partition -> new TopicPartition(arguments[1], partition.partition()))
            .toList());
    ObjectMapper json = new ObjectMapper();
    System.out.println("ready");
    for (Scanner input = new Scanner(System.in); input.hasNextLong(); ) {
      CompletableFuture<?> applying = CompletableFuture.completedFuture(null);
      long left = input.nextLong();
      long batch = input.nextLong();
      while (left > 0) {
        List<Map<Long, Long>> amounts = new ArrayList<>();
        cells.forEach(cell -> amounts.add(new HashMap<>()));
        long leftAfterBatch = Math.max(left - batch, 0);
        while (left > leftAfterBatch) {
          for (var record : consumer.poll(Duration.ofMillis(100))) {
            JsonNode event = json.readTree(record.value());
            long id = event.get("key").asLong();
            long amount = event.get("incr").get("score").asLong();
            amounts.get((int) (id % cells.size())).merge(id, amount, Long::sum);
            left--;
          }
        }
        applying.join();
        var calls = new CompletableFuture<?>[cells.size()];
        for (int i = 0; i < calls.length; i++) calls[i] = cells.get(i).add(amounts.get(i));
        applying = CompletableFuture.allOf(calls);
      }
      applying.join();
      while (!unwritten.isEmpty()) Thread.sleep(5);
      System.out.println("done");
    }
    System.exit(0);
  }
}

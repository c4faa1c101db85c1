// The leaderboard on Redisson's write-behind map.

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.redisson.Redisson;
import org.redisson.api.RMap;
import org.redisson.api.RScoredSortedSet;
import org.redisson.api.RedissonClient;
import org.redisson.api.map.MapWriter;
import org.redisson.api.map.WriteMode;
import org.redisson.api.options.MapOptions;
import org.redisson.client.codec.LongCodec;
import org.redisson.config.Config;

public class RedissonConsumer extends Leaderboard {
  // The scores that PostgreSQL does not have yet, by which the end of a run is known.
  static final Map<Long, Long> unwritten = new ConcurrentHashMap<>();

  private final List<Cell> cells = new ArrayList<>();

  record JdbcWriter(Connection database) implements MapWriter<Long, Long> {
    public void write(Map<Long, Long> scores) {
      store(database, scores);
      scores.forEach(unwritten::remove);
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
      var options =
          MapOptions.<Long, Long>name("redisson:scores")
              .codec(LongCodec.INSTANCE)
              .writer(new JdbcWriter(connect(jdbcUrl)))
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

  private int cellOf(long player) {
    return (int) (player % cells.size());
  }

  CompletableFuture<?> add(Map<Long, Long> amounts) {
    List<Map<Long, Long>> shares = new ArrayList<>();
    cells.forEach(cell -> shares.add(new HashMap<>()));
    amounts.forEach((player, amount) -> shares.get(cellOf(player)).put(player, amount));
    var calls = new CompletableFuture<?>[cells.size()];
    for (int i = 0; i < calls.length; i++) calls[i] = cells.get(i).add(shares.get(i));
    return CompletableFuture.allOf(calls);
  }

  void awaitPostgres() throws InterruptedException {
    while (!unwritten.isEmpty()) Thread.sleep(5);
  }

  boolean holds(long player, long score) {
    Cell cell = cells.get(cellOf(player));
    return cell.scores.get(player) == score && cell.ranking.getScore(player) == score;
  }

  public static void main(String[] arguments) throws Exception {
    var board = new RedissonConsumer();
    for (int i = 3; i < arguments.length; i++) board.cells.add(Cell.open(arguments[i], arguments[2]));
    board.serve(arguments[0], arguments[1]);
  }
}

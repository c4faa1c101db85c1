// The leaderboard on Hazelcast's write-behind map, with entry processors and a sorted index.
// The one member is embedded in the consumer, so no event crosses a network to reach it.

import com.hazelcast.config.Config;
import com.hazelcast.config.InMemoryFormat;
import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import com.hazelcast.map.MapStoreAdapter;
import com.hazelcast.query.Predicates;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

public class HazelcastConsumer extends Leaderboard {
  private final IMap<Long, Long> scores;

  static class JdbcStore extends MapStoreAdapter<Long, Long> {
    private final Connection database;

    JdbcStore(Connection database) {
      this.database = database;
    }

    public void store(Long player, Long score) {
      storeAll(Map.of(player, score));
    }

    public void storeAll(Map<Long, Long> scores) {
      Leaderboard.store(database, scores);
    }
  }

  static class Increment implements EntryProcessor<Long, Long, Void> {
    private final Map<Long, Long> amounts;

    Increment(Map<Long, Long> amounts) {
      this.amounts = amounts;
    }

    public Void process(Map.Entry<Long, Long> entry) {
      entry.setValue(entry.getValue() + amounts.get(entry.getKey()));
      return null;
    }

    public EntryProcessor<Long, Long, Void> getBackupProcessor() {
      return null;
    }
  }

  // It listens on loopback, looks for no other member, and reports to nobody.
  static Config loneMember() {
    Config config = new Config();
    config.setProperty("hazelcast.phone.home.enabled", "false");
    config.setProperty("hazelcast.socket.bind.any", "false");
    config.setProperty("hazelcast.logging.type", "none");
    config.getNetworkConfig().getInterfaces().setEnabled(true).addInterface("127.0.0.1");
    var join = config.getNetworkConfig().getJoin();
    join.getAutoDetectionConfig().setEnabled(false);
    join.getMulticastConfig().setEnabled(false);
    config.getMetricsConfig().setEnabled(false);
    return config;
  }

  static MapConfig tunedMap(Connection database) {
    var writeBehind =
        new MapStoreConfig()
            .setImplementation(new JdbcStore(database))
            .setWriteDelaySeconds(1)
            .setWriteBatchSize(20_000)
            .setWriteCoalescing(true)
            // Nothing is ever loaded, so no operation needs another thread.
            .setOffload(false);
    return new MapConfig("scores")
        .setInMemoryFormat(InMemoryFormat.OBJECT)
        .setBackupCount(0)
        .setStatisticsEnabled(false)
        .addIndexConfig(new IndexConfig(IndexType.SORTED, "this"))
        .setMapStoreConfig(writeBehind);
  }

  HazelcastConsumer(String jdbcUrl) throws SQLException {
    Connection database = connect(jdbcUrl);
    Map<Long, Long> stored = new HashMap<>();
    try (ResultSet rows = database.createStatement().executeQuery("SELECT id, score FROM player")) {
      while (rows.next()) stored.put(rows.getLong(1), rows.getLong(2));
    }
    Config config = loneMember().addMapConfig(tunedMap(database));
    scores = Hazelcast.newHazelcastInstance(config).getMap("scores");
    scores.setAll(stored);
    scores.flush();
  }

  CompletableFuture<?> add(Map<Long, Long> amounts) {
    return scores.submitToKeys(amounts.keySet(), new Increment(amounts)).toCompletableFuture();
  }

  void awaitPostgres() {
    scores.flush();
  }

  boolean holds(long player, long score) {
    return scores.get(player) == score && scores.keySet(Predicates.equal("this", score)).contains(player);
  }

  public static void main(String[] arguments) throws Exception {
    new HazelcastConsumer(arguments[2]).serve(arguments[0], arguments[1]);
  }
}

# The realm example with all its servers, for trying cellsync. Only loopback ports are published.
name: cellsync-realm

x-cellsync: &cellsync
  build: .
  environment:
    CELLSYNC_CONFIG: /usr/share/cellsync/examples/realm/cellsync.toml
    CELLSYNC_KAFKA: kafka:9092
    CELLSYNC_POSTGRES: postgresql://postgres@postgres/realm
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-only-for-trying}
    CELLSYNC_COMMON: redis://common
    CELLSYNC_FINDER: redis://finder
    CELLSYNC_CELL1: redis://cell1
    CELLSYNC_CELL2: redis://cell2
    GAME_TOKEN: ${GAME_TOKEN:-only-for-trying-the-realm}

x-redis: &redis
  image: redis:7.2
  command: [redis-server, --save, "", --maxmemory-policy, noeviction]
  healthcheck:
    test: [CMD, redis-cli, ping]
    interval: 2s

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9092"]
      interval: 10s
      retries: 12

  postgres:
    image: postgres:17
    environment:
      POSTGRES_DB: realm
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./config/examples/realm/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro
      - ./config/examples/realm/functions.sql:/docker-entrypoint-initdb.d/2-functions.sql:ro
    healthcheck:
      # Over TCP, which the image opens only once the schema is loaded.
      test: [CMD, pg_isready, -h, localhost, -U, postgres]
      interval: 2s
      retries: 30

  common: *redis
  finder: *redis
  cell1: *redis
  cell2: *redis

  migrate:
    <<: *cellsync
    command: [migrate]
    depends_on:
      kafka: &healthy { condition: service_healthy }
      postgres: *healthy
      common: *healthy
      finder: *healthy
      cell1: *healthy
      cell2: *healthy

  cellsync:
    <<: *cellsync
    command: [run, --listen, "0.0.0.0:9464"]
    deploy: { replicas: 2 }
    restart: on-failure
    stop_grace_period: 90s
    depends_on:
      migrate: { condition: service_completed_successfully }

  serve:
    <<: *cellsync
    command: [serve, --listen, "0.0.0.0:8080"]
    restart: on-failure
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      migrate: { condition: service_completed_successfully }

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./config/monitoring:/etc/prometheus:ro]
    ports: ["127.0.0.1:9090:9090"]

volumes:
  kafka:
  postgres:

# Tidegate and its servers on one machine. See docs/how-to/deployment.md.
#
# Every port is on loopback until compose/.env sets DEVICE_ADDRESS or AMQP_ADDRESS. Those open only
# ports with TLS, and the service `prepare` then replaces the public default passwords.

name: tidegate

x-settings: &settings
  # It has the URLs of Postgres and RabbitMQ, with their passwords.
  TIDEGATE_CONFIG: /secrets/tidegate.toml
  TIDEGATE_KAFKA_BOOTSTRAP: kafka:9092
  TIDEGATE_KAFKA_PARTITIONS: ${KAFKA_PARTITIONS:-8}
  TIDEGATE_API_HOST: 0.0.0.0
  TIDEGATE_API_PORT: "8080"
  # Metrics need no token on port 9100, so no service publishes it.
  TIDEGATE_API_MONITOR_PORT: "9100"
  TIDEGATE_MONITOR_HOST: 0.0.0.0
  TIDEGATE_MONITOR_PORT: "9100"

x-service: &service
  restart: unless-stopped
  logging:
    driver: local
  # Docker's default is as low as 1,024, and RabbitMQ needs one for each connected device.
  ulimits:
    nofile: {soft: 65536, hard: 65536}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

x-prepared: &prepared {condition: service_completed_successfully, restart: true}

# Compose starts a container anew when its labels change, and it then reads /secrets again.
x-labels: &labels
  tidegate.opened: ${DEVICE_ADDRESS:-} ${DEVICE_HOST:-} ${AMQP_ADDRESS:-}

x-role: &role
  <<: *service
  labels: *labels
  volumes: ["secrets:/secrets:ro"]
  build:
    context: ..
    dockerfile: compose/Dockerfile
    target: tidegate
  environment: *settings
  init: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  depends_on:
    prepare: *prepared
    migrate: {condition: service_completed_successfully}
    rabbitmq: {condition: service_healthy}
  healthcheck:
    <<: *probe
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:9100/readyz')"]

services:
  postgres:
    <<: *service
    image: postgres:18
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB, -c, max_wal_size=4GB,
              -c, shared_preload_libraries=pg_stat_statements,
              -c, idle_in_transaction_session_timeout=10min]
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_ADMIN_PASSWORD:-postgres}
    volumes:
      - postgres:/var/lib/postgresql
      - ./postgres.sql:/docker-entrypoint-initdb.d/tidegate.sql:ro
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *probe
      # Over TCP, since the server that runs postgres.sql answers on the socket too early.
      test: [CMD, pg_isready, --dbname=postgresql://tidegate@localhost:5432/tidegate]

  kafka:
    <<: *service
    image: apache/kafka:4.2.0
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      # Kafka tells a client where to connect next, so clients on the host need their own listener.
      KAFKA_LISTENERS: PLAINTEXT://:9092,HOST://:9094,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9094:9094"]
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": > /dev/tcp/localhost/9092"]

  rabbitmq:
    <<: *service
    image: rabbitmq:4.2.5-management
    # The node's data is filed under its host name.
    hostname: rabbitmq
    labels: *labels
    depends_on:
      prepare: *prepared
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - secrets:/secrets:ro
      - ./rabbitmq.conf:/etc/rabbitmq/conf.d/20-tidegate.conf:ro
      - ./rabbitmq-tls.conf:/etc/rabbitmq/conf.d/30-tidegate-tls.conf:ro
      - ./enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
    ports:
      - "${DEVICE_ADDRESS:-127.0.0.1}:8883:8883"
      - "${AMQP_ADDRESS:-127.0.0.1}:5671:5671"
      - "127.0.0.1:1883:1883"
      - "127.0.0.1:5672:5672"
      - "127.0.0.1:15672:15672"
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": > /dev/tcp/localhost/1883"]

  prepare:
    <<: *role
    command: [python, /etc/tidegate/prepare.py, /private, /secrets]
    restart: "no"
    environment:
      DEVICE_ADDRESS: ${DEVICE_ADDRESS:-}
      DEVICE_HOST: ${DEVICE_HOST:-}
      AMQP_ADDRESS: ${AMQP_ADDRESS:-}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      POSTGRES_ADMIN_PASSWORD: ${POSTGRES_ADMIN_PASSWORD:-}
      BROKER_PASSWORD: ${BROKER_PASSWORD:-}
      POSTGRES_AT: postgres:5432
      MQTT_AT: rabbitmq:1883
      AMQP_AT: rabbitmq:5672
      BROKER_ADMIN_AT: rabbitmq:15672
    volumes:
      - private:/private
      - secrets:/secrets
      - ./prepare.py:/etc/tidegate/prepare.py:ro
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck: {disable: true}

  migrate:
    <<: *role
    command: [tidegate, migrate]
    restart: "no"
    depends_on:
      prepare: *prepared
      kafka: {condition: service_healthy}
    healthcheck: {disable: true}

  api:
    <<: *role
    command: [tidegate, run, api]
    ports: ["127.0.0.1:8080:8080"]

  # The same API over HTTPS, for units that enrol.
  enrol:
    <<: *role
    command: [tidegate, run, api]
    environment:
      <<: *settings
      TIDEGATE_API_PORT: "8443"
      TIDEGATE_API_CERT_FILE: /secrets/server.pem
      TIDEGATE_API_KEY_FILE: /secrets/server.pem
    ports: ["${DEVICE_ADDRESS:-127.0.0.1}:8443:8443"]

  connector:
    <<: *role
    command: [tidegate, run, connector]
    deploy:
      replicas: ${CONNECTORS:-1}

  worker:
    <<: *role
    command: [tidegate, run, worker]
    deploy:
      replicas: ${WORKERS:-2}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://localhost:9090/-/ready"]

  # docker compose --profile tests run --rm tests
  tests:
    profiles: [tests]
    build:
      context: ..
      dockerfile: compose/Dockerfile
      target: tests
    command:
      - sh
      - -ac
      - . /private/urls; TIDEGATE_API_TOKEN=$$(tidegate bootstrap-token) python -m pytest tests/pipeline
    volumes: ["private:/private:ro"]
    environment:
      TIDEGATE_KAFKA_BOOTSTRAP: kafka:9092
      TIDEGATE_KAFKA_PARTITIONS: ${KAFKA_PARTITIONS:-8}
      TIDEGATE_TEST_EXTERNAL: "1"
      TIDEGATE_API_URL: http://api:8080
    depends_on:
      api: {condition: service_healthy}
      connector: {condition: service_healthy}
      worker: {condition: service_healthy}

volumes:
  postgres:
  kafka:
  rabbitmq:
  prometheus:
  # The passwords and the authority's key, and the part of them that the roles and the broker need.
  private:
  secrets:

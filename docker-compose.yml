# Kafka, a worker, a drifting producer, Prometheus and Grafana, for one machine.
# After `docker compose up`, open http://localhost:3000.
name: granulo

x-granulo: &granulo
  build: .
  restart: unless-stopped
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    # Setting any KAFKA_ variable discards all the image's defaults, so everything is given.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTROLLER://:9093,CONTAINERS://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,CONTAINERS:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data  # the default is under /tmp, and the models are in here
      KAFKA_LOG_RETENTION_HOURS: 24  # the producer never stops
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  worker:
    <<: *granulo
    command: [worker, --broker, "kafka:19092", --metrics-port, "9108", --metrics-host, 0.0.0.0]
    stop_grace_period: 60s  # for the last checkpoint
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/healthz')"]
      interval: 15s
      start_period: 30s

  serve:
    <<: *granulo
    profiles: [serve]  # it needs a token
    command: [serve, --broker, "kafka:19092", --host, 0.0.0.0]
    environment:
      GRANULO_SERVE__TOKEN: ${GRANULO_SERVE__TOKEN:-}
    ports:
      - 127.0.0.1:8180:8180

  producer:
    <<: *granulo
    command:
      - produce
      - synthetic:rotating-gaussians,change_at=3000,quarter_turn=6000
      - --loop
      - --rate=100
      - --delay-labels=20
      - --plant-outliers=0.005
      - --stream=rotating-gaussians
      - --broker=kafka:19092

  prometheus:
    image: prom/prometheus:v3.13.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./grafana/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:13.2.1
    restart: unless-stopped
    depends_on:
      - prometheus
    ports:
      - 127.0.0.1:3000:3000
    environment:
      # Anyone on this machine may look. There is no account, and so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # Run the plugins that the image has, and download none.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/granulo-quality.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  prometheus:

# The whole desk in containers: `make stack`. That also writes the passwords, to .env.
name: tickdesk

x-environment: &environment
  TICKDESK_BROKER: mqtt://mosquitto:1883

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 2m

x-tickdesk: &tickdesk
  image: tickdesk:local
  pull_policy: never
  init: true
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}
  depends_on:
    mosquitto: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100')"]

services:
  mosquitto:
    image: eclipse-mosquitto:2.0.22
    user: mosquitto
    command: sh /mosquitto/config/start.sh
    restart: on-failure
    logging: {driver: local}
    environment:
      # Each account is a user of its name. `guest` is for an agent that joins from the host.
      USERS: >-
        market:${MARKET_PASSWORD:?}
        execution:${EXECUTION_PASSWORD:?}
        monitor:${MONITOR_PASSWORD:?}
        q-learning:${Q_LEARNING_PASSWORD:?}
        dqn:${DQN_PASSWORD:?}
        ppo:${PPO_PASSWORD:?}
        sac:${SAC_PASSWORD:?}
        momentum:${MOMENTUM_PASSWORD:?}
        buy-and-hold:${BUY_AND_HOLD_PASSWORD:?}
        join-best:${JOIN_BEST_PASSWORD:?}
        guest:${GUEST_PASSWORD:?}
      PROBE_PASSWORD: ${MONITOR_PASSWORD:?}
    volumes: ["./mosquitto:/mosquitto/config:ro"]
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1:${BROKER_PORT:-1883}:1883"]
    healthcheck:
      <<: *health
      test: mosquitto_sub -h 127.0.0.1 -p 1883 -u monitor -P "$$PROBE_PASSWORD" -t probe -E

  execution:
    <<: *tickdesk
    # The one build of the image that every service of the desk runs.
    build: {context: .., dockerfile: deploy/Dockerfile, args: [TORCH_INDEX]}
    command: >-
      serve execution --run /data/run --config /etc/tickdesk/desk.toml
      --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${EXECUTION_PASSWORD:?}"}
    volumes: ["run:/data", "./desk.toml:/etc/tickdesk/desk.toml:ro"]

  market:
    <<: *tickdesk
    command: serve market --run /data/run --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${MARKET_PASSWORD:?}"}
    # A live market keeps its log in the run.
    volumes: ["run:/data"]

  monitor:
    <<: *tickdesk
    command: serve monitor --port 8400 --allow-host monitor --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${MONITOR_PASSWORD:?}"}
    volumes: ["run:/data:ro"]
    ports: ["127.0.0.1:${MONITOR_PORT:-8400}:8400"]

  q-learning:
    <<: *tickdesk
    command: join q-learning --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${Q_LEARNING_PASSWORD:?}"}
    volumes: ["q-learning:/data"]

  dqn:
    <<: *tickdesk
    command: join dqn --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${DQN_PASSWORD:?}"}
    volumes: ["dqn:/data"]

  ppo:
    <<: *tickdesk
    command: join ppo --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${PPO_PASSWORD:?}"}
    volumes: ["ppo:/data"]

  sac:
    <<: *tickdesk
    command: join sac --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${SAC_PASSWORD:?}"}
    volumes: ["sac:/data"]

  momentum:
    <<: *tickdesk
    command: join momentum --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${MOMENTUM_PASSWORD:?}"}
    volumes: ["momentum:/data"]

  buy-and-hold:
    <<: *tickdesk
    command: join buy-and-hold --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${BUY_AND_HOLD_PASSWORD:?}"}
    volumes: ["buy-and-hold:/data"]

  join-best:
    <<: *tickdesk
    command: join join-best --desk main --state /data/state --bind 0.0.0.0 --metrics-port 9100
    environment: {<<: *environment, TICKDESK_PASSWORD: "${JOIN_BEST_PASSWORD:?}"}
    volumes: ["join-best:/data"]

  prometheus:
    extends: {file: compose.base.yaml, service: prometheus}
    restart: on-failure
    volumes: ["prometheus:/prometheus"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    extends: {file: compose.base.yaml, service: grafana}
    restart: on-failure
    volumes: ["grafana:/var/lib/grafana"]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  run:
  q-learning:
  dqn:
  ppo:
  sac:
  momentum:
  buy-and-hold:
  join-best:
  prometheus:
  grafana:

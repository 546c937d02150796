# Scorers and a correlator in place of the one daemon. See docs/scaling.md.
#   docker compose -f compose.yaml -f compose.scale.yaml up --scale scorer=4
services:
  kafka:
    environment:
      KAFKA_NUM_PARTITIONS: 6 # For new topics. A scorer past the input's count has no work.

  flowweir:
    command: [run, --config, /etc/flowweir/flowweir.toml, --role, correlate]

  scorer:
    extends: { file: compose.yaml, service: flowweir }
    command: [run, --config, /etc/flowweir/flowweir.toml, --role, score]
    ports: !reset []
    scale: 3

global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # The rules and the dashboard find daemons by this job name.
  - job_name: flowweir
    static_configs:
      - targets: ["flowweir:9471"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

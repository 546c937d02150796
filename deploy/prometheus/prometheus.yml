global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # The rules and the dashboard find daemons by this job name.
  - job_name: flowweir
    static_configs:
      - targets: ["flowweir:9471"]

  # With compose.scale.yaml, this name has an address for each scorer. Without it the job has no target.
  - job_name: flowweir-scorer
    dns_sd_configs:
      - { names: [scorer], type: A, port: 9471, refresh_interval: 15s }

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

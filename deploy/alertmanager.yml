route:
  receiver: default
  group_by: [alertname, instance]

receivers:
  # Alerts show on Alertmanager's own page. Add email_configs, slack_configs or webhook_configs to send them on.
  - name: default

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: feedmix
    static_configs:
      - targets: [service:8000]
    # If the service has a key:
    # authorization: { credentials_file: /run/secrets/feedmix_key }

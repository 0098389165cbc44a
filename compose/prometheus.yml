global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Compose gives a service's name one address for each replica, so scaling needs no change here.
scrape_configs:
  - job_name: tidegate-api
    dns_sd_configs: [{names: [api], type: A, port: 9100}]
  - job_name: tidegate-connector
    dns_sd_configs: [{names: [connector], type: A, port: 9100}]
  - job_name: tidegate-worker
    dns_sd_configs: [{names: [worker], type: A, port: 9100}]

global:
  scrape_interval: 5s  # the data source's timeInterval must equal it
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: granulo
    # Compose gives the name an address for each worker, so `--scale worker=2` is found.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9108
        refresh_interval: 5s

  - job_name: granulo-serve  # it has no targets unless Compose runs with `--profile serve`
    dns_sd_configs:
      - names: [serve]
        type: A
        port: 8180
        refresh_interval: 30s

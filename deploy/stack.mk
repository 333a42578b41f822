COMPOSE := docker compose --file deploy/compose.yaml

.PHONY: stack down

stack: ## Run the whole desk in containers, with Mosquitto, Prometheus and Grafana
	@docker info >/dev/null 2>&1 || { echo "No Docker engine answers. Start one, or use make up." >&2; exit 2; }
	@sh deploy/passwords.sh
	@# The containers' users must read these, whatever the umask of the clone was.
	@chmod -R a+rX deploy/desk.toml deploy/grafana deploy/mosquitto deploy/prometheus
	$(COMPOSE) build
	$(COMPOSE) up --detach --wait
	@echo "Live page: http://$$($(COMPOSE) port monitor 8400)"
	@echo "Grafana: http://$$($(COMPOSE) port grafana 3000)"

down: ## Stop a desk of either kind. Its run is kept
	@if [ -x .venv/bin/python ]; then .venv/bin/python deploy/down.py; fi
	@if [ -f deploy/.env ] && docker info >/dev/null 2>&1; then sh deploy/passwords.sh && $(COMPOSE) down --remove-orphans; fi

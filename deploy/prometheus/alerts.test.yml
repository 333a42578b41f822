# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5s

tests:
  - name: a restart is no alert, and a lasting silence is
    interval: 5s
    input_series:
      - {series: 'up{job="tickdesk", service="market"}', values: 1 1 0 0 1+0x20}
      - {series: 'up{job="tickdesk", service="dqn"}', values: 1 1 0+0x22}
    alert_rule_test:
      - {eval_time: 20s, alertname: ServiceDown}
      - eval_time: 1m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tickdesk, service: dqn}
            exp_annotations: {summary: dqn does not answer}
      - {eval_time: 90s, alertname: DeskNotFound}

  - name: no targets at all
    interval: 5s
    input_series:
      - {series: 'up{job="other"}', values: 1+0x20}
    alert_rule_test:
      - eval_time: 90s
        alertname: DeskNotFound
        exp_alerts:
          - exp_labels: {severity: critical, job: tickdesk}
            exp_annotations: {summary: The monitor has named no service to scrape}

  - name: ticks run for two minutes and stop
    interval: 5s
    input_series:
      - {series: 'tickdesk_ticks_total{service="execution"}', values: 0+50x24 1200+0x30}
      - {series: 'tickdesk_ticks_total{service="monitor"}', values: 0+0x55}
    alert_rule_test:
      - {eval_time: 2m, alertname: TicksStalled}
      - eval_time: 4m
        alertname: TicksStalled
        exp_alerts:
          - exp_labels: {severity: critical, service: execution}
            exp_annotations: {summary: Execution is settling no ticks}

  - name: a budget drains, and one of zero is no alert
    interval: 5s
    input_series:
      - {series: 'tickdesk_account_budget{agent="dqn"}', values: 100+0x20}
      - {series: 'tickdesk_account_budget_left{agent="dqn"}', values: 100-5x20}
      - {series: 'tickdesk_account_budget{agent="flat"}', values: 0+0x20}
      - {series: 'tickdesk_account_budget_left{agent="flat"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 90s, alertname: BudgetNearlySpent}
      - eval_time: 95s
        alertname: BudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, agent: dqn}
            exp_annotations: {summary: dqn has 5% of its budget left}

  - name: a halt, then a resume
    interval: 5s
    input_series:
      - {series: 'tickdesk_account_halted{agent="sac"}', values: 0 0 1 1 0 0}
    alert_rule_test:
      - eval_time: 15s
        alertname: AccountHalted
        exp_alerts:
          - exp_labels: {severity: critical, agent: sac}
            exp_annotations: {summary: sac is halted until `tickdesk resume`}
      - {eval_time: 25s, alertname: AccountHalted}

  - name: late on a fifth of ticks, against a fiftieth
    interval: 5s
    input_series:
      - {series: 'tickdesk_ticks_total{service="execution"}', values: 0+50x30}
      - {series: 'tickdesk_orders_refused_total{agent="slow", reason="late"}', values: 0+10x30}
      - {series: 'tickdesk_orders_refused_total{agent="fine", reason="late"}', values: 0+1x30}
      - {series: 'tickdesk_orders_refused_total{agent="fine", reason="halted"}', values: 0+50x30}
    alert_rule_test:
      - eval_time: 2m
        alertname: LateOrders
        exp_alerts:
          - exp_labels: {severity: warning, agent: slow}
            exp_annotations: {summary: slow is late on 20% of ticks}

  - name: a feed stumbles for a moment, and later for good
    interval: 5s
    input_series:
      - {series: 'tickdesk_feed_stale_instruments{service="market"}', values: 1+0x5 0+0x17 2+0x20}
      - {series: 'tickdesk_feed_lag_seconds{service="market"}', values: 9+0x5 0.1+0x17 4+0x20}
      - {series: 'tickdesk_feed_gaps_total{service="market"}', values: 0 1+0x43}
      - {series: 'tickdesk_feed_reconnects_total{service="market"}', values: 0 1+0x22 2+1x20}
    alert_rule_test:
      - {eval_time: 70s, alertname: FeedStale}
      - {eval_time: 70s, alertname: FeedLagging}
      - {eval_time: 70s, alertname: FeedUnsteady}
      - eval_time: 200s
        alertname: FeedStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The feed has no fresh data for 2 of the instruments}
      - eval_time: 200s
        alertname: FeedLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The feed is 4s behind}
      - eval_time: 200s
        alertname: FeedUnsteady
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The feed has had over five gaps, or over five reconnects, in ten minutes

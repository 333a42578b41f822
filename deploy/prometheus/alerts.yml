groups:
  - name: tickdesk
    rules:
      - alert: ServiceDown
        expr: up{job="tickdesk"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} does not answer"

      - alert: DeskNotFound
        expr: absent(up{job="tickdesk"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The monitor has named no service to scrape

      - alert: TicksStalled
        expr: rate(tickdesk_ticks_total{service="execution"}[30s]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Execution is settling no ticks

      - alert: BudgetNearlySpent
        expr: max by (agent) (tickdesk_account_budget_left / tickdesk_account_budget) < 0.1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has {{ $value | humanizePercentage }} of its budget left"

      - alert: AccountHalted
        expr: max by (agent) (tickdesk_account_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} is halted until `tickdesk resume`"

      - alert: LateOrders
        expr: >-
          sum by (agent) (rate(tickdesk_orders_refused_total{reason="late"}[1m]))
          / scalar(sum(rate(tickdesk_ticks_total{service="execution"}[1m]))) > 0.05
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} is late on {{ $value | humanizePercentage }} of ticks"

      - alert: FeedStale
        expr: max(tickdesk_feed_stale_instruments) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The feed has no fresh data for {{ $value }} of the instruments"

      - alert: FeedLagging
        expr: max(tickdesk_feed_lag_seconds) > 2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The feed is {{ $value | humanizeDuration }} behind"

      - alert: FeedUnsteady
        expr: >-
          sum(increase(tickdesk_feed_gaps_total[10m])) > 5
          or sum(increase(tickdesk_feed_reconnects_total[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The feed has had over five gaps, or over five reconnects, in ten minutes

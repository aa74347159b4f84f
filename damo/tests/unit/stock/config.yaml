kdamonds:
- refresh_ms: 0
  contexts:
  - ops: fvaddr
    addr_unit: 1 B
    targets:
    - pid: 1
      obsolete: false
      regions:
      - start: 4,096
        end: 1,048,576
    intervals:
      sample_us: 5 ms
      aggr_us: 100 ms
      ops_update_us: 1 s
      intervals_goal:
        access_bp: 0 %
        aggrs: '0'
        min_sample_us: 0 ns
        max_sample_us: 0 ns
    nr_regions:
      min: '3'
      max: '4'
    probes: []
    sample_control:
      primitives_enabled:
        page_table: true
        page_fault: false
      sample_filters: []
    pause: false
    schemes:
    - action: migrate_hot
      dests: []
      target_nid: 0
      access_pattern:
        sz_bytes:
          min: 0 B
          max: max
        nr_accesses:
          min: 5 %
          max: 18,446,744,073,709,551,615 %
        age:
          min: 0 ns
          max: max
      apply_interval_us: 0 ns
      quotas:
        time_ms: 10 ms
        sz_bytes: 1024.000 MiB
        reset_interval_ms: 1 s
        fail_charge_num: '0'
        fail_charge_denom: '0'
        goals: []
        goal_tuner: consist
        effective_sz_bytes: 0 B
        weights:
          sz_permil: 0 %
          nr_accesses_permil: 0 %
          age_permil: 0 %
      watermarks:
        metric: none
        interval_us: 0 ns
        high_permil: 0 %
        mid_permil: 0 %
        low_permil: 0 %
      filters:
      - filter_type: young
        matching: true
        allow: true
        memcg_path: null
        address_range: null
        damon_target_idx: null
        hugepage_size: null
        probe_hits_wsum_range: null


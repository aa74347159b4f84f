kdamonds:
- refresh_ms: 0
  contexts:
  - ops: fvaddr
    addr_unit: 1 B
    targets:
    - pid: 1
      obsolete: false
      regions:
      - start: 1,073,741,824
        end: 1,090,519,040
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
      max: '5'
    probes: []
    perf_events:
      events:
      - type: 40
        config: '0x1'
        config1: '0x0'
        config2: '0x0'
        freq: true
        sample_period: 0
        sample_freq: 1000
        precise_ip: 0
        exclude_kernel: true
        exclude_hv: true
        may_be_quiet: true
        page_size: true
        address: data
        access: loads
        cpus: 0-1
        pmu: memsim
      - type: 1
        config: '0x2'
        config1: '0x0'
        config2: '0x0'
        freq: false
        sample_period: 2
        sample_freq: 0
        precise_ip: 0
        exclude_kernel: false
        exclude_hv: false
        may_be_quiet: false
        page_size: false
        address: data
        access: all
        cpus: ''
      check_page_tables: true
      budget_bp: 200
      interrupt_ns: 900
    sample_control:
      primitives_enabled:
        page_table: true
        page_fault: false
      sample_filters: []
    pause: false
    schemes:
    - action: collapse
      dests: []
      access_pattern:
        sz_bytes:
          min: 0 B
          max: max
        nr_accesses:
          min: 5 %
          max: 100 %
        age:
          min: 0 ns
          max: max
      apply_interval_us: 0 ns
      quotas:
        time_ms: 0 ns
        sz_bytes: 0 B
        reset_interval_ms: max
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
      - filter_type: hugepage_density
        matching: true
        allow: true
        memcg_path: null
        address_range: null
        damon_target_idx: null
        hugepage_size: null
        probe_hits_wsum_range: null
        hugepage_density_bp:
        - 5000
        - 10000


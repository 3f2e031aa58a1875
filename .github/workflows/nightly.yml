# The logic is in make nightly. This file only spreads its parts over machines.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

env:
  ABILAB_MIRROR: ${{ vars.ABILAB_MIRROR }}
  ABILAB_ACCEL: tcg
  TONIGHT: abilab-results/nightly/tonight
  PREVIOUS: abilab-results/nightly/previous

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      parts: ${{ steps.list.outputs.parts }}
    steps:
      - uses: actions/checkout@v6
      - name: Require a mirror
        if: env.ABILAB_MIRROR == ''
        run: |
          echo "::error::Set the repository variable ABILAB_MIRROR to the URL of a Debian mirror."
          exit 1
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: List the parts
        id: list
        run: |
          parts=$(make -s nightly PART=list)
          echo "parts=$parts" >> "$GITHUB_OUTPUT"

  part:
    needs: plan
    name: ${{ matrix.part }}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.plan.outputs.parts) }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # A saved cache never changes, so each night saves a new one and starts from the latest.
      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: ~/.cache/abilab
          key: abilab-${{ matrix.part }}-at-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: abilab-${{ matrix.part }}-at-
      - name: Install the host packages that this part needs
        if: contains(fromJSON('["system-files", "patches", "formats"]'), matrix.part)
        run: sudo apt-get update && sudo apt-get install -y bc bison dietlibc-dev flex lcov libelf-dev openssh-server
      - name: Install the software that abilab tls watches
        if: matrix.part == 'tls-model'
        run: >-
          sudo apt-get update && sudo apt-get install -y
          musl-tools python3-numpy default-jdk-headless libjemalloc2 libegl1 libegl-mesa0 redis-server
      - name: Run the part
        run: make nightly PART="$PART"
        env:
          PART: ${{ matrix.part }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: part-${{ matrix.part }}
          path: ${{ env.TONIGHT }}/parts
          if-no-files-found: error
          overwrite: true
          retention-days: 7
      - name: Drop the packages that were superseded
        if: ${{ !cancelled() }}
        run: .bin/abilab cache prune --days 2
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/abilab
          key: ${{ steps.cache.outputs.cache-primary-key }}

  # This job runs even if parts failed. It has the full list of parts, and fails if one is missing.
  report:
    needs: part
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # The baseline is saved again for this run, or a second attempt would compare with the first.
      - uses: actions/cache/restore@v5
        id: previous
        with:
          path: ${{ env.PREVIOUS }}
          key: before-${{ github.run_id }}
          restore-keys: night-
      - uses: actions/cache/save@v5
        if: startsWith(steps.previous.outputs.cache-matched-key, 'night-')
        with:
          path: ${{ env.PREVIOUS }}
          key: before-${{ github.run_id }}
      - uses: actions/download-artifact@v7
        with:
          pattern: part-*
          merge-multiple: true
          path: ${{ env.TONIGHT }}/parts
      - name: Merge, and compare with the previous night
        run: make nightly PART=report
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat "$TONIGHT/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ env.TONIGHT }}
          overwrite: true
      - name: Keep the baseline for tomorrow
        id: keep
        if: ${{ !cancelled() }}
        run: install -D -m 644 "$TONIGHT/baseline.json" "$PREVIOUS/baseline.json"
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        with:
          path: ${{ env.PREVIOUS }}
          key: night-${{ github.run_id }}-${{ github.run_attempt }}

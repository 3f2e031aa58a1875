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
          echo "::error::Set the repository variable ABILAB_MIRROR to the URLs of one or more Debian mirrors."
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
      # A saved cache never changes, so each night saves a new one and starts from the latest. All parts share 10 GB,
      # so the unpacked packages, snapshots and source builds are left out.
      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: |
            ~/.cache/abilab/builds
            ~/.cache/abilab/downloads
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
          path: |
            ~/.cache/abilab/builds
            ~/.cache/abilab/downloads
          key: ${{ steps.cache.outputs.cache-primary-key }}

  # This job runs even if parts failed. It has the full list of parts, and fails if one is missing.
  report:
    needs: part
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      actions: read # to download an earlier run's baseline
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # Take only an earlier run's, or a second attempt would compare with the first. A fork's could contain anything.
      - name: Find the latest baseline
        id: previous
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          artifacts=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=baseline&per_page=100")
          run=$(jq --argjson this "$GITHUB_RUN_ID" --arg branch "$GITHUB_REF_NAME" '
            [.artifacts[] | select(.expired | not) | .workflow_run
              | select(.id < $this and .head_branch == $branch and .head_repository_id == .repository_id) | .id]
            | max // empty' <<< "$artifacts")
          echo "run=$run" >> "$GITHUB_OUTPUT"
      - uses: actions/download-artifact@v7
        if: steps.previous.outputs.run != ''
        with:
          name: baseline
          path: ${{ env.PREVIOUS }}
          run-id: ${{ steps.previous.outputs.run }}
          github-token: ${{ github.token }}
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
        uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: baseline
          path: ${{ env.TONIGHT }}/baseline.json
          overwrite: true

name: Bisector check
description: Fail a pull request whose new pins make the training worse, and name the pin.

inputs:
  working-directory:
    description: The folder of the project.
    default: .
  args:
    description: More options of `bisector check`, quoted as in a shell. Most belong under [tool.bisector].
    default: ""
  comment:
    description: Keep one comment on the pull request up to date.
    default: "true"
  cache:
    description: Keep environments and runs in GitHub's cache. It holds the values of the `env` option too.
    default: "true"
  token:
    description: For the comment. The repro never sees it.
    default: ${{ github.token }}

outputs:
  status:
    description: passed, regressed or unknown.
    value: ${{ steps.check.outputs.status }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v8.3.2
      with:
        enable-cache: false

    - id: install
      name: Install Bisector
      shell: bash
      run: |
        # From outside the project, whose own settings of uv are not meant for this.
        cd "$RUNNER_TEMP"
        uv venv --quiet --clear --no-project --python '>=3.11' bisector-tool
        uv pip install --quiet --python bisector-tool -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - id: pins
      name: See whether any pin moved
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      # What goes wrong here is told by the check itself.
      run: xargs "$RUNNER_TEMP/bisector-tool/bin/bisector" check --dry-run --json <<< "$ARGS" > /dev/null || true

    - name: Set up the sandbox
      if: steps.pins.outputs.moved > 0
      shell: bash
      run: |
        works() { bwrap --unshare-all --ro-bind / / true 2> /dev/null; }
        works || { sudo -n apt-get update -qq && sudo -n apt-get install -qq -y bubblewrap; } || true
        # Ubuntu 24.04 lets only programs with a profile make user namespaces.
        profile='abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }'
        works || sudo -n apparmor_parser --replace <<< "$profile" || true
        works || echo "::warning::bubblewrap does not work on this runner, so trials get a weaker sandbox."

    - if: steps.pins.outputs.moved > 0 && inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/bisector-home
        key: bisector-${{ runner.arch }}-${{ inputs.working-directory }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: bisector-${{ runner.arch }}-${{ inputs.working-directory }}-

    - id: check
      name: Check the lock
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
        BISECTOR_HOME: ${{ runner.temp }}/bisector-home
      run: |
        # GitHub keeps 10 GB of caches for a repository.
        export BISECTOR_CACHE_GB="${BISECTOR_CACHE_GB:-8}"
        report="$RUNNER_TEMP/bisector-report.md"
        : > "$report"
        GITHUB_STEP_SUMMARY="$report" xargs "$RUNNER_TEMP/bisector-tool/bin/bisector" check <<< "$ARGS" || true
        [ -s "$report" ] || echo "The Bisector check did not finish. See the job's log." > "$report"
        cat "$report" >> "$GITHUB_STEP_SUMMARY"

    - name: Comment on the pull request
      if: inputs.comment == 'true' && github.event_name == 'pull_request'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        KEY: ${{ inputs.working-directory }} ${{ inputs.args }}
        STATUS: ${{ steps.check.outputs.status }}
        MOVED: ${{ steps.check.outputs.moved }}
      run: |
        options=(--key "$KEY")
        if [ "$STATUS" = passed ] && [ "$MOVED" = 0 ]; then options+=(--only-update); fi
        "$RUNNER_TEMP/bisector-tool/bin/bisector" comment "$RUNNER_TEMP/bisector-report.md" "${options[@]}"

    - if: steps.pins.outputs.moved > 0 && inputs.cache == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/bisector-home
        key: bisector-${{ runner.arch }}-${{ inputs.working-directory }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Fail unless it passed
      shell: bash
      env:
        STATUS: ${{ steps.check.outputs.status }}
      run: |
        [ "$STATUS" = passed ] || { echo "::error::Bisector: ${STATUS:-unknown}. The job's summary says why."; exit 1; }

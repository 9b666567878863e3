# For GitHub Actions. Copy it to .github/workflows/, and correct the paths and the install line.
name: Agent gate
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install . pytest
      - id: gate
        run: python -m pytest examples/gate
      - name: Say what changed
        id: compare
        if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
        # Exit code 1 is a regression, which the step above has already reported.
        run: |
          otel-attribution compare examples/gate/baseline.json.gz examples/gate/latest.json.gz \
            --markdown > changes.md || [ $? = 1 ]
          cat changes.md >> "$GITHUB_STEP_SUMMARY"
      - name: Comment on the pull request
        # A fork's token cannot write comments.
        if: ${{ !cancelled() && steps.compare.outcome == 'success' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file changes.md --edit-last --create-if-none

name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      # uv knows where torch's CPU build is, which spares gigabytes of CUDA. test.sh then keeps this environment.
      - run: python -m venv .venv
      - run: pipx run uv pip install --python .venv --torch-backend cpu "$(grep '^torch==' requirements.txt)"
      # The runner's own Chromium serves the page tests.
      - run: ./test.sh
      - run: scripts/check_wheel.sh
      - run: scripts/check_lowest.sh

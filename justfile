set positional-arguments
set shell := ["bash", "-euo", "pipefail", "-c"]

# Back ends to build in: cuda, gguf or wgpu, with commas between.
features := "--features=" + env("UNLOOP_FEATURES", "")
unloop := "cargo run --quiet --release " + features + " --"
vllm := quote(cache_directory() / "unloop/vllm")

[private]
default:
    @just --list --unsorted

# Run experiments/NAME.toml into reports/NAME
run name *options:
    @{{ unloop }} run "experiments/$1.toml" "${@:2}"

# Run the experiments behind docs/findings.md and docs/small-models.md, or only those named
study *names:
    @scripts/study "$@"

# Score and report run folders again, or compare several
report +arguments:
    @{{ unloop }} report "$@"

# Submit experiments/NAME.toml to Slurm as N shards and a report job
slurm name shards *sbatch_options:
    @scripts/slurm-submit "$@"

# Add a strategy: one file, and one line in the list
new-strategy name:
    @scripts/new strategy "$1"

# Add a cut, which says where a rewind goes back to
new-cut name:
    @scripts/new cut "$1"

# Add a repair, which says what changes there
new-repair name:
    @scripts/new repair "$1"

# Add a search, which grows several branches and keeps one
new-search name:
    @scripts/new search "$1"

# Add a metric: one file, and one line in the list
new-metric name:
    @scripts/new metric "$1"

# Run the tests that need no network
test *filter:
    cargo test --release "$@"

# Run the tests that need models from the Hub, LaTeX or pandas
test-outside *filter:
    cargo test --release "$@" -- --ignored --skip servers

# Test against llama-server, which must be on the PATH, and against vLLM's front end, which this installs
test-servers:
    tests/servers/install-vllm {{ vllm }}
    VLLM_PYTHON={{ vllm }}/bin/python cargo test --release servers -- --ignored

# Test the report's page in Chromium, with Node.js
test-page:
    npm ci --silent
    npm test

# Test the GPU path under wgpu; Mesa's software Vulkan will do
test-gpu:
    cargo test --release --all-features -- --include-ignored gpu

# Test the same on an NVIDIA GPU, under CUDA
test-cuda:
    cargo test --release --features cuda -- --include-ignored gpu

# Compile the CUDA kernels for three generations of GPU, and count a step's launches; it needs no GPU
test-nvrtc:
    python3 tests/cuda/check.py "$(UNLOOP_FEATURES=cuda,gguf,wgpu scripts/binary)"

# Test the CPU's kernels on ARM, under qemu-user; it needs Rust's target and gcc for aarch64
test-arm:
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
    cargo test --release --target aarch64-unknown-linux-gnu -p unloop-kernels --lib

# Test the GGUF back end
test-gguf:
    cargo test --release --all-features gguf

# Build the Python package's wheel into dist/
wheel:
    maturin build {{ features }} --out dist

# Install that wheel in the current Python environment, and test it
test-python *options:
    rm -rf dist
    just wheel
    uv pip install --quiet --python python3 --reinstall-package unloop-lm dist/*.whl
    pytest "$@"

# Run an experiment through a private one-node Slurm (as root)
test-slurm:
    scripts/slurm-node tests/slurm

# Install the committed tree from its packages and from git, and try both
test-install:
    tests/install

# Write the manual's generated parts again: the list of strategies, and the tables of figures
docs:
    scripts/figures.py
    UPDATE_DOCS=1 just test-outside page_of_strategies

# Build the reference of the Rust interface
api *options:
    RUSTDOCFLAGS="--deny warnings" cargo doc --release --workspace --all-features --no-deps --lib "$@"

# Check formatting, lints, doc comments and the manual's figures
lint:
    cargo fmt --check
    cargo clippy --release --workspace --all-targets --all-features -- --deny warnings
    just api
    npm ci --silent
    npm run --silent lint
    ruff check .
    ruff format --check .
    mypy
    scripts/figures.py --check

# Time the engine beside a llama.cpp server
bench *options:
    @python3 benches/engine.py "$(scripts/binary)" "$@"

# Time runs through a llama.cpp server, beside the same server's own speed
bench-server *options:
    @python3 benches/server.py "$(scripts/binary)" "$@"

# Time the strategies alone, beside llama.cpp's sampler chain
bench-sampling *options:
    @benches/sampling "$@"

# Time every strategy on texts of up to 300,000 tokens
bench-lengths *options:
    @python3 benches/lengths.py "$(scripts/binary)" "$@"

# Measure how far int8, and any GGUF files, are from a checkpoint in f32
bench-divergence text checkpoint *gguf_files:
    @cargo bench --quiet {{ features }} --bench divergence -- "$@"

# Time the searches beside transformers, which must be installed
bench-searches *options:
    @python3 benches/searches.py "$(scripts/binary)" "$@"

# Time the Python package's hooks, and `transformers:` beside generate()
bench-python *options:
    @python3 benches/python.py "$@"

# Time scoring and reporting 100,000 generations
bench-report:
    @python3 benches/report.py "$(scripts/binary)"

# Score the rules for finding loops on a file of labelled texts
bench-detection file:
    @python3 benches/detection.py "$(scripts/binary)" "$1"
